"""Views other libraries' tensors as Ingot's, and hands results back in the caller's kind."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingot import _core
from ingot._core import Tensor

_DLPACK_CUDA = 2
# DLPack and the CUDA driver both call the legacy default stream 1.
_DEFAULT_STREAM = 1


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _view_torch(tensor: Any) -> Tensor:
    tensor = tensor.detach().resolve_neg()
    if not (tensor.is_cuda or tensor.is_cpu):
        tensor = tensor.cpu()
    # Unlike __dlpack__, this leaves the streams alone: the call is ordered by `stream_for`.
    return _core.view_array(sys.modules["torch"].utils.dlpack.to_dlpack(tensor))


def _view_numpy(array: Any) -> Tensor:
    if array.dtype.kind not in "biufc":
        raise TypeError(f"an array of dtype {array.dtype} is not a tensor of numbers")
    return _core.view_array(np.require(array, array.dtype.newbyteorder("="), ["C", "A"]))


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
    on_cuda = value.__dlpack_device__()[0] == _DLPACK_CUDA
    return _core.view_array(value.__dlpack__(stream=stream) if on_cuda else value.__dlpack__())


def view_finished(value: Any) -> Tensor:
    """Like `view`, for a tensor that will be read outside the order of any stream."""
    if _is_torch(value) and value.is_cuda:
        sys.modules["torch"].cuda.current_stream(value.device).synchronize()
    return view(value)


def stream_for(values: Sequence[Any], device: str) -> int:
    """The CUDA stream that a call on `device` must follow. Tensors on other GPUs are waited for here."""
    stream = _DEFAULT_STREAM
    for value in values:
        if _is_torch(value) and value.is_cuda:
            current = sys.modules["torch"].cuda.current_stream(value.device)
            if str(value.device) == device:
                stream = current.cuda_stream or _DEFAULT_STREAM
            else:
                current.synchronize()
    return stream


def converter_like(values: Sequence[Any]) -> Callable[[Tensor], Any]:
    """Makes results of the same kind, and on the same device, as the first tensor among `values`."""
    first = next((value for value in values if not isinstance(value, bool | int | float)), None)
    if first is None or isinstance(first, np.ndarray | np.generic):
        return Tensor.numpy
    if not _is_torch(first):
        return lambda tensor: tensor
    from_dlpack = sys.modules["torch"].from_dlpack
    if first.is_cuda or first.is_cpu:
        return lambda tensor: from_dlpack(tensor.to(str(first.device)).__dlpack__())
    return lambda tensor: from_dlpack(tensor.to("cpu").__dlpack__()).to(first.device)
