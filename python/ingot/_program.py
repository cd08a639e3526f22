"""Loading and running programs."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ingot import _core, _interop
from ingot._errors import BadInputError, UnsupportedError
from ingot._event import Event
from ingot._module import ModuleCall

Path = str | os.PathLike[str]
Precision = Literal["default", "fp32", "tf32", "fp16", "bf16", "int8"]


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    available: bool
    description: str
    """The hardware, or why it is not available."""


def devices() -> list[DeviceInfo]:
    """The devices that were found and, for each kind that was not, why."""
    return [DeviceInfo(*fields) for fields in _core.devices()]


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a method."""

    dtype: str
    shape: tuple[int, ...]
    dynamic: bool
    """The extents are upper bounds."""
    is_number: bool
    """It is a Python int, float or bool."""
    name: str = field(default="", compare=False)
    """As the model has it, such as "x" or "hidden.0". Empty where the file does not say."""


def _specs(specs: list[_core.TensorSpec]) -> tuple[TensorSpec, ...]:
    return tuple(
        TensorSpec(spec.dtype, tuple(spec.shape), spec.dynamic, spec.is_number, spec.name) for spec in specs
    )


class Method:
    """A method and its state. It is compiled at the first call in each range of input shapes."""

    def __init__(self, native: _core.Method) -> None:
        self._native = native
        self.name = native.name
        self.device = native.device
        self.inputs = _specs(native.inputs())
        self.outputs = _specs(native.outputs())
        self._gives_numbers = any(spec.is_number for spec in self.outputs)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """Runs the method, without the GIL, and returns its outputs as a flat tuple.

        Inputs are NumPy arrays, torch tensors, other DLPack tensors or numbers. Outputs take the kind and
        device of the first tensor among them; another DLPack tensor gives `Tensor` on the method's device.
        """
        stream = _interop.stream_for(inputs, self.device)
        tensors = self._view(inputs, stream)
        if self._gives_numbers and _interop.is_capturing(inputs, self.device):
            raise UnsupportedError(f"method {self.name} returns a number, which a graph cannot; use `start`")
        return _as_results(self._native.run(tensors, stream), self.outputs, _interop.converter_like(inputs))

    def start(self, *inputs: Any) -> Event:
        """Begins a call and does not wait for it. The inputs must not change until it is done.

        With torch tensors on the method's CUDA device, the call is work on PyTorch's current stream.
        """
        stream = _interop.stream_for(inputs, self.device)
        is_on_stream = any(_interop.is_torch_on(value, self.device) for value in inputs)
        native, tensors = self._native.start(self._view(inputs, stream), stream if is_on_stream else 0)
        convert = _interop.converter_like(inputs)
        outputs = tuple(map(_interop.as_torch_on_stream, tensors) if is_on_stream else tensors)
        return Event(native, outputs, lambda: _as_results(tensors, self.outputs, convert))

    def _view(self, inputs: Sequence[Any], stream: int) -> list[_core.Tensor]:
        if len(inputs) != len(self.inputs):
            raise BadInputError(f"method {self.name} takes {len(self.inputs)} inputs, not {len(inputs)}")
        return [
            _interop.view(_number_as_array(value, spec), stream)
            for value, spec in zip(inputs, self.inputs, strict=True)
        ]

    def reset_state(self) -> None:
        """Gives each of its mutable buffers, shared or not, its first value again."""
        self._native.reset_state()

    @property
    def kernels(self) -> int:
        """How many kernels the last call ran."""
        return self._native.stats().kernels

    @property
    def device_bytes(self) -> int:
        """The device memory of the last call: weights, state and activations."""
        return self._native.stats().device_bytes

    def __repr__(self) -> str:
        return f"<ingot.Method {self.name} on {self.device}>"


def _as_results(
    tensors: Sequence[_core.Tensor], specs: Sequence[TensorSpec], convert: Callable[[_core.Tensor], Any]
) -> tuple[Any, ...]:
    return tuple(
        tensor.numpy().item() if spec.is_number else convert(tensor)
        for tensor, spec in zip(tensors, specs, strict=True)
    )


def _number_as_array(value: Any, spec: TensorSpec) -> Any:
    if not isinstance(value, bool | int | float):
        return value
    return np.asarray(float(value) if spec.dtype == "float64" else value)


class Program:
    """A loaded ExecuTorch program. Calling it runs "forward" or, if there is none, the first method."""

    def __init__(self, native: _core.Program) -> None:
        self._native = native
        self._instances: dict[str, Method] = {}
        self._first: list[Method] = []
        self.device = native.device
        self.method_names = tuple(native.method_names())

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        return self.method()(*inputs)

    def start(self, *inputs: Any) -> Event:
        return self.method().start(*inputs)

    def method(self, name: str | None = None) -> Method:
        """The program's own instance of a method: the same one, with the same state, each time.

        These instances have the buffers that the file marks as shared, such as a key-value cache, in common.
        """
        if name is None:
            name = "forward" if "forward" in self.method_names else next(iter(self.method_names), "")
        return self._instances.get(name) or self._instances.setdefault(name, self._new_peer(name))

    def module(self, name: str | None = None) -> Callable[..., Any]:
        """`method(name)`, called like the module that it was exported from.

        It takes keywords in any order, returns the module's own structure, and changes in place the inputs
        that the module changes.
        """
        method = self.method(name)
        return ModuleCall(method, method._native.calling_convention())

    def _new_peer(self, name: str) -> Method:
        # Without a lock, which a fork could find held. Of threads that race here, the first to append wins.
        if not self._first:
            self._first.append(self.new_method(name))
        first = self._first[0]
        return first if first.name == name else Method(self._native.method_sharing_state(name, first._native))

    def new_method(self, name: str | None = None) -> Method:
        """A further instance with a fresh state. All instances share the weights and the compiled plans."""
        return Method(self._native.method(name or ""))

    def new_instance(self) -> "Program":
        """The same program, with the same weights on the device and a fresh state for its methods."""
        return Program(self._native)

    def prepare(self) -> int:
        """Compiles and fully tunes every method for every range of its shapes, so that no later call does.

        The kernels also go into the cache folder (see `set_cache_dir`). Returns the number of plans.
        """
        return self._native.prepare()

    def reset_state(self) -> None:
        """Resets the state of every method that `method` has given."""
        for method in list(self._instances.values()):
            method.reset_state()

    def __repr__(self) -> str:
        return f"<ingot.Program on {self.device}: {', '.join(self.method_names)}>"


def as_paths(paths: Path | Iterable[Path]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def set_cache_dir(folder: Path | None) -> None:
    """Keeps compiled kernels in `folder`, which may be read-only. None goes back to the default."""
    _core.set_cache_dir("" if folder is None else os.fspath(folder))


def load_options(
    device: object,
    precision: Precision,
    data: Path | Iterable[Path],
    weights: Mapping[str, Any] | None,
    max_trips: int = _core.default_max_trips,
    seed: int | None = None,
) -> _core.LoadOptions:
    if seed is not None and not 0 <= seed < 2**64:
        raise BadInputError(f"the seed must be from 0 to 2**64 - 1, not {seed}")
    if weights is not None and not weights:
        warnings.warn("`weights` is empty, so the program keeps its own", stacklevel=3)
    views = {name: _interop.view_finished(tensor) for name, tensor in (weights or {}).items()}
    return _core.load_options(str(device), precision, as_paths(data), views, max_trips, seed)


def load(
    source: Path | bytes,
    device: object = "auto",
    *,
    precision: Precision = "default",
    data: Path | Iterable[Path] = (),
    weights: Mapping[str, Any] | None = None,
    max_trips: int = _core.default_max_trips,
    seed: int | None = None,
) -> Program:
    """Opens a .pte file, plain or bundled, or its bytes.

    Args:
        source: A file is mapped, and must not be overwritten in place while the program lives.
        device: "auto", "cpu", "cuda[:N]", "metal", "vulkan[:N]" or a torch.device.
        precision: How the float32 operands of matrix products, convolutions and attention are rounded.
        data: The .ptd files that hold the program's external weights.
        weights: Tensors by fully qualified name, such as a state dict, used in place of the stored ones. They
            are not copied, and must not change while the program lives. Names that only they or only the
            program has are listed on standard error; if none is in both, they are refused.
        max_trips: A call fails once its loops have run this often in all.
        seed: Chooses the sequence of random numbers, which each instance of a method draws from its start.
    """
    options = load_options(device, precision, data, weights, max_trips, seed)
    if isinstance(source, bytes):
        return Program(_core.Program.from_bytes(_core.view_array(np.frombuffer(source, np.uint8)), options))
    return Program(_core.Program.from_file(os.fspath(source), options))
