"""The native module; its sources are in python/src. Only Tensor is public."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, TypeAlias

from numpy.typing import NDArray

version: str

# tensor.cpp

class Tensor:
    """A tensor on one of Ingot's devices, which other libraries take by DLPack."""

    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def device(self) -> str: ...
    def to(self, device: str) -> Tensor:
        """A row-major tensor on `device`: these bytes if they already are that, else a copy."""

    def numpy(self) -> NDArray[Any]:
        """Shares the bytes if they are on the CPU, and copies them otherwise."""

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

def view_array(array: object) -> Tensor: ...
def devices() -> list[tuple[str, bool, str]]: ...

# program.cpp

class TensorSpec:
    dtype: str
    shape: list[int]
    dynamic: bool
    is_number: bool

class MethodStats:
    kernels: int
    device_bytes: int

class Method:
    name: str
    device: str
    def inputs(self) -> list[TensorSpec]: ...
    def outputs(self) -> list[TensorSpec]: ...
    def run(self, inputs: Sequence[Tensor], stream: int, /) -> list[Tensor]: ...
    def reset_state(self) -> None: ...
    def stats(self) -> MethodStats: ...

class LoadOptions: ...

def load_options(
    device: str, precision: str, data_files: Sequence[str], weights: Mapping[str, Tensor], /
) -> LoadOptions: ...

class Program:
    device: str
    @staticmethod
    def from_file(path: str, options: LoadOptions, /) -> Program: ...
    @staticmethod
    def from_bytes(content: Tensor, options: LoadOptions, /) -> Program: ...
    def method_names(self) -> list[str]: ...
    def method(self, name: str, /) -> Method: ...

# function.cpp

class Kind(Enum):
    Tensor = 0
    Int = 1
    Double = 2
    Bool = 3

class VariableId:
    index: int

Argument: TypeAlias = bool | int | float | str | VariableId | Sequence[Argument] | None

class Variable:
    kind: Kind
    dtype: str
    shape: list[int]
    dynamic: bool
    name: str

class Call:
    name: str
    overload: str
    arguments: list[Argument]
    results: list[VariableId]
    blocks: list[list[Call]]
    def __init__(
        self,
        name: str,
        overload: str,
        arguments: list[Argument],
        results: Sequence[VariableId],
        blocks: Sequence[Sequence[Call]] = (),
        origin: str = "",
    ) -> None: ...

class Function:
    variables: list[Variable]
    inputs: list[VariableId]
    states: list[VariableId]
    body: list[Call]
    outputs: list[Argument]
    def add_variable(
        self, kind: Kind, dtype: str, shape: Sequence[int], dynamic: bool, name: str, /
    ) -> VariableId: ...
    def why_unsupported(self, call: Call, /) -> str | None: ...
    def to_blob(self, keys: Sequence[str], precision: str, /) -> bytes: ...

def is_computable(dtype: str, /) -> bool: ...
def digest(content: bytes, /) -> str: ...

# recovery.cpp

def read_method(path: str, method: str, data_files: Sequence[str], /) -> Function: ...
def stored_value(variable: Variable, /) -> Tensor | None: ...
