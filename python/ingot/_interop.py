"""Views other libraries' tensors as Ingot's, and hands results back in the caller's kind."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingot import _core
from ingot._core import Tensor

_DLPACK_VERSION = (1, 0)
_DLPACK_CPU = (1, 0)
_DLPACK_CUDA = 2
# The CPU's memory, and what CUDA or ROCm has pinned of it.
_DLPACK_ON_HOST = (1, 3, 11)
# DLPack and the CUDA driver both call the legacy default stream 1.
_DEFAULT_STREAM = 1


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


@functools.cache
def _opens(device: str) -> bool:
    return _core.can_open(device)


def reaches_torch_gpu(device: str) -> bool:
    """Whether Ingot can use the memory of what PyTorch calls "cuda:N". In a ROCm build that is an AMD GPU."""
    return not sys.modules["torch"].version.hip and _opens(device)


def _is_within_reach(tensor: Any) -> bool:
    return bool(tensor.is_cpu or (tensor.is_cuda and reaches_torch_gpu(str(tensor.device))))


def _view_torch(tensor: Any) -> Tensor:
    tensor = tensor.detach().resolve_neg()
    if not _is_within_reach(tensor):
        tensor = tensor.cpu()
    # Unlike __dlpack__, this leaves the streams alone: the call is ordered by `stream_for`.
    return _core.view_array(sys.modules["torch"].utils.dlpack.to_dlpack(tensor))


def _view_numpy(array: Any) -> Tensor:
    if array.dtype.kind not in "biufc":
        raise TypeError(f"an array of dtype {array.dtype} is not a tensor of numbers")
    return _core.view_array(np.require(array, array.dtype.newbyteorder("="), ["C", "A"]))


def _capsule_of(value: Any, stream: int) -> Any:
    kind, number = value.__dlpack_device__()
    on_cuda = kind == _DLPACK_CUDA and _opens(f"cuda:{number}")
    options = {"stream": stream} if on_cuda else {}
    # Memory that Ingot cannot reach, such as ROCm's or Metal's, is copied to the host by its own library.
    placement = {} if on_cuda or kind in _DLPACK_ON_HOST else {"dl_device": _DLPACK_CPU}
    try:
        # Only a versioned capsule can say that it is read-only, so such tensors give no other.
        return value.__dlpack__(max_version=_DLPACK_VERSION, **options, **placement)
    except TypeError:
        return value.__dlpack__(**options)  # a library from before DLPack 1.0


def view(value: Any, stream: int = _DEFAULT_STREAM) -> Tensor:
    """`value` as a tensor whose content is ready for later work on the CUDA `stream`."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _view_numpy(value)
    if _is_torch(value):
        return _view_torch(value)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(
            f"expected a NumPy array, a torch tensor or a DLPack tensor, not {type(value).__name__}"
        )
    return _core.view_array(_capsule_of(value, stream))


def view_finished(value: Any) -> Tensor:
    """Like `view`, for a tensor that will be read outside the order of any stream."""
    if _is_torch(value) and value.is_cuda and _is_within_reach(value):
        sys.modules["torch"].cuda.current_stream(value.device).synchronize()
    return view(value)


def stream_for(values: Sequence[Any], device: str) -> int:
    """The CUDA stream that a call on `device` must follow. Tensors on other GPUs are waited for here."""
    stream = _DEFAULT_STREAM
    for value in values:
        if _is_torch(value) and value.is_cuda and _is_within_reach(value):
            current = sys.modules["torch"].cuda.current_stream(value.device)
            if str(value.device) == device:
                stream = current.cuda_stream or _DEFAULT_STREAM
            else:
                current.synchronize()
    return stream


def is_torch_on(value: Any, device: str) -> bool:
    """Whether it is a torch tensor on this CUDA device, whose current stream then orders a call."""
    return _is_torch(value) and value.is_cuda and str(value.device) == device and _is_within_reach(value)


def is_capturing(values: Sequence[Any], device: str) -> bool:
    on_device = any(is_torch_on(value, device) for value in values)
    return on_device and sys.modules["torch"].cuda.is_current_stream_capturing()


def as_torch_on_stream(tensor: Tensor) -> Any:
    """For a tensor that work on PyTorch's current stream will write."""
    return sys.modules["torch"].from_dlpack(_core.capsule_without_waiting(tensor))


def converter_like(values: Sequence[Any]) -> Callable[[Tensor], Any]:
    """Makes results of the same kind, and on the same device, as the first tensor among `values`."""
    first = next((value for value in values if not isinstance(value, bool | int | float)), None)
    if first is None or isinstance(first, np.ndarray | np.generic):
        return Tensor.numpy
    if not _is_torch(first):
        return lambda tensor: tensor
    from_dlpack = sys.modules["torch"].from_dlpack
    if _is_within_reach(first):
        return lambda tensor: from_dlpack(tensor.to(str(first.device)).__dlpack__())
    return lambda tensor: from_dlpack(tensor.to("cpu").__dlpack__()).to(first.device)
