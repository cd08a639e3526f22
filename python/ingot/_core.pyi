"""The native module; its sources are in python/src. Only Tensor and show_progress are public."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, TypeAlias

from numpy.typing import NDArray

version: str

def show_progress(enabled: bool = True) -> None: ...
def set_package_folders(folders: Sequence[str], /) -> None: ...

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
def capsule_without_waiting(tensor: Tensor, /) -> Any: ...
def can_open(device: str, /) -> bool: ...
def devices() -> list[tuple[str, bool, str]]: ...

# program.cpp

class TensorSpec:
    dtype: str
    shape: list[int]
    dynamic: bool
    is_number: bool
    name: str

class CallingConvention:
    input_tree: str
    output_tree: str
    parameters: list[str]
    fixed_inputs: list[int]
    fixed_values: str
    absent_outputs: list[int]
    changed_inputs: dict[int, int]

class MethodStats:
    kernels: int
    device_bytes: int

class Event:
    def is_done(self) -> bool: ...
    def wait(self) -> None: ...
    def cancel(self) -> None: ...

class Method:
    name: str
    device: str
    def inputs(self) -> list[TensorSpec]: ...
    def outputs(self) -> list[TensorSpec]: ...
    def calling_convention(self) -> CallingConvention: ...
    def run(self, inputs: Sequence[Tensor], stream: int, /) -> list[Tensor]: ...
    def start(self, inputs: Sequence[Tensor], stream: int, /) -> tuple[Event, list[Tensor]]: ...
    def reset_state(self) -> None: ...
    def stats(self) -> MethodStats: ...

class LoadOptions: ...

default_max_trips: int

def load_options(
    device: str,
    precision: str,
    data_files: Sequence[str],
    weights: Mapping[str, Tensor],
    max_trips: int,
    seed: int | None,
    /,
) -> LoadOptions: ...
def set_cache_dir(folder: str, /) -> None: ...

class Program:
    device: str
    @staticmethod
    def from_file(path: str, options: LoadOptions, /) -> Program: ...
    @staticmethod
    def from_bytes(content: Tensor, options: LoadOptions, /) -> Program: ...
    def method_names(self) -> list[str]: ...
    def prepare(self) -> int: ...
    def method(self, name: str, /) -> Method: ...
    def method_sharing_state(self, name: str, peer: Method, /) -> Method: ...

# language_model.cpp

class Tokenizer:
    @staticmethod
    def load(path: str, /) -> Tokenizer: ...
    def encode(self, text: str, add_special_tokens: bool, /) -> list[int]: ...
    def decode(self, ids: Sequence[int], skip_special_tokens: bool, /) -> str: ...

class GenerateOptions: ...

class Generation:
    def next(self) -> str | None: ...
    def cancel(self) -> None: ...
    def text(self) -> str: ...
    def prompt_ids(self) -> list[int]: ...
    def ids(self) -> list[int]: ...
    def stop_reason(self) -> str: ...
    def cached_tokens(self) -> int: ...
    def first_token_ms(self) -> float: ...
    def tokens_per_second(self) -> float: ...

class Chat:
    def send(self, message: str, options: GenerateOptions, /) -> Generation: ...

class LanguageModel:
    device: str
    context_length: int
    has_chat_format: bool
    @staticmethod
    def load(path: str, options: LoadOptions, tokenizer: Tokenizer | None, /) -> LanguageModel: ...
    def tokenizer(self) -> Tokenizer: ...
    def generate(self, prompt: str, options: GenerateOptions, /) -> Generation: ...
    def continue_ids(self, ids: Sequence[int], options: GenerateOptions, /) -> Generation: ...
    def chat(self, system: str | None, /) -> Chat: ...
    def prepare(self) -> int: ...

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

class TermKind(Enum):
    Number = 0
    Symbol = 1
    Add = 2
    Subtract = 3
    Multiply = 4
    FloorDivide = 5
    Modulo = 6
    Divide = 7
    Power = 8
    Min = 9
    Max = 10
    Equal = 11
    NotEqual = 12
    Less = 13
    LessEqual = 14
    And = 15
    Or = 16
    Not = 17
    Floor = 18
    Ceil = 19
    Trunc = 20
    Round = 21

class SizeTerm:
    def __init__(self, kind: TermKind, symbol: int = 0, number: float = 0.0) -> None: ...

class Symbol:
    def __init__(
        self, name: str, min: int, max: int, input: int, dim: int, scale: int, offset: int, /
    ) -> None: ...

class InputSizes:
    def __init__(self, name: str, dims: Sequence[Sequence[SizeTerm]], /) -> None: ...

class DeclaredSizes:
    def __init__(
        self, symbols: Sequence[Symbol], inputs: Sequence[InputSizes], guards: Sequence[Sequence[SizeTerm]], /
    ) -> None: ...
    def to_bytes(self) -> bytes: ...

most_size_terms: int

class Function:
    variables: list[Variable]
    inputs: list[VariableId]
    states: list[VariableId]
    sizes: DeclaredSizes
    body: list[Call]
    outputs: list[Argument]
    def add_variable(
        self, kind: Kind, dtype: str, shape: Sequence[int], dynamic: bool, name: str, /
    ) -> VariableId: ...
    def share_state(self, state: VariableId, key: str, /) -> None: ...
    def set_bounds(self, variable: int, bounds: Sequence[int], /) -> None: ...
    def set_weight(self, variable: VariableId, value: Tensor, /) -> None: ...
    def copy(self) -> Function: ...
    def mark_packed(self, weight: VariableId, /) -> None: ...
    def why_unsupported(self, call: Call, /) -> str | None: ...
    def to_blob(self, keys: Sequence[str], precision: str, /) -> bytes: ...

def is_computable(dtype: str, /) -> bool: ...
def digest(content: bytes, /) -> str: ...

# recovery.cpp

def read_method(path: str, method: str, data_files: Sequence[str], /) -> Function: ...
def stored_value(variable: Variable, /) -> Tensor | None: ...

# checkpoint.cpp

class TensorKind(Enum):
    Tensor = 0
    Parameter = 1
    Storage = 2

class TensorValue:
    tensor: Tensor
    strides: list[int]
    offset: int
    storage: Tensor
    storage_id: int
    location: str
    kind: TensorKind
    requires_grad: bool
    negated: bool
    conjugated: bool
    subclass: int | None
    attributes: int | None
    quantizer: int | None
    def __init__(self, tensor: Tensor, /) -> None: ...

class Checkpoint:
    format: str
    @staticmethod
    def open(path: str, /) -> Checkpoint: ...
    def tensors(self) -> list[tuple[str, str, list[int], str]]: ...
    def load(self, device_of: Callable[[str], str], mmap: bool, verify: bool, /) -> tuple[list[Any], int]: ...
    def load_tensor(
        self, name: str, device_of: Callable[[str], str], mmap: bool, verify: bool, /
    ) -> Tensor: ...

def view_storage(
    content: Tensor, dtype: str, shape: Sequence[int], strides: Sequence[int], offset: int, /
) -> Tensor: ...
def save_checkpoint(values: list[Any], root: int, path: str, /) -> list[str]: ...

# torch_device.cpp

class torch_device:
    @staticmethod
    def install_allocator(set_allocator: int, /) -> None: ...
    @staticmethod
    def name() -> str: ...
    @staticmethod
    def has_float64() -> bool: ...
    @staticmethod
    def adopt(content: Tensor, /) -> None: ...
    @staticmethod
    def view(address: int, size: int, /) -> Tensor: ...
    @staticmethod
    def move(target: int, target_on_host: bool, source: int, source_on_host: bool, size: int, /) -> None: ...
    @staticmethod
    def finish() -> None: ...
    @staticmethod
    def allocated_bytes() -> int: ...
    @staticmethod
    def peak_bytes() -> int: ...
    @staticmethod
    def reset_peak() -> None: ...
    @staticmethod
    def reserved_bytes() -> int: ...
    @staticmethod
    def empty_cache() -> None: ...

class TorchFunction:
    def __init__(self, function: Function, device: str, /) -> None: ...
    def at(
        self, inputs: Sequence[Sequence[int]], on_host: Sequence[bool], outputs: Sequence[Sequence[int]], /
    ) -> TorchKernel: ...

class TorchKernel:
    def run(self, inputs: Sequence[int], outputs: Sequence[int], stream: int, /) -> None: ...

class EagerFunction:
    def __init__(self, function: Function, /) -> None: ...
    def at(
        self, inputs: Sequence[tuple[str, Sequence[int]]], on_host: Sequence[bool], new_outputs: int, /
    ) -> EagerKernel: ...

class EagerKernel:
    @property
    def output_shapes(self) -> list[list[int]]: ...
    def run(self, inputs: Sequence[int], outputs: Sequence[int], /) -> None: ...

class TorchShim:
    def __init__(self, table: int, /) -> None: ...
    def register_device(self) -> None: ...
    def intercept(self, name: str, /) -> None: ...
    def borrow_cpu_kernel(self, name: str, /) -> None: ...
    def forget(self) -> None: ...
    def remember(
        self,
        kernel: EagerKernel,
        made: Sequence[tuple[Sequence[int], Sequence[int], int]],
        written: Sequence[int],
        results: Sequence[int],
        varying: Sequence[int],
        /,
    ) -> None: ...

def is_known_operator(name: str, overload: str, /) -> bool: ...

# operators.cpp

def operator_names() -> list[str]: ...
def run_function(function: Function, inputs: Sequence[Tensor], device: str, /) -> list[Tensor]:
    """Compiles and runs it once, on a device or on "interpreter"."""
