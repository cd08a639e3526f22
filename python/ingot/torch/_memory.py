"""Makes, views and resizes the device's tensors, and moves their bytes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ingot import _core
from ingot._errors import BadInputError
from ingot.torch._layout import span

aten: Any = torch.ops.aten
_CPU_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_acc: Any = torch._C._acc


def is_ours(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "ingot"


def check_index(index: int | None) -> None:
    if index is not None and index > 0:
        raise BadInputError(
            f"there is no device ingot:{index}; INGOT_TORCH_DEVICE chooses what backs ingot:0"
        )


def metadata_kernel(op: Any) -> Callable[..., Any]:
    """PyTorch's CPU kernel, for an operator that never looks at the elements."""
    return lambda *args, **kwargs: op.redispatch(_CPU_KEY, *args, **kwargs)


_set_view = metadata_kernel(aten.set_.source_Storage_storage_offset)


def _row_major(shape: Sequence[int], memory_format: torch.memory_format | None = None) -> Sequence[int]:
    return torch.empty(shape, device="meta", memory_format=memory_format).stride()


def new_tensor(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    storage = torch.UntypedStorage(span(shape, strides) * dtype.itemsize, device="ingot:0")
    tensor: torch.Tensor = _set_view(_acc.create_empty_tensor((0,), dtype), storage, 0, shape, strides)
    return tensor


def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: torch.dtype | None = None, **options: Any
) -> torch.Tensor:
    check_index(getattr(options.get("device"), "index", None))
    like = torch.empty_strided(size, stride, dtype=dtype, device="meta")
    return new_tensor(size, stride, like.dtype)


def empty(
    size: Sequence[int], *, memory_format: torch.memory_format | None = None, **options: Any
) -> torch.Tensor:
    return empty_strided(size, _row_major(size, memory_format), **options)


def _grown(storage: Any, size: int) -> torch.UntypedStorage:
    """A larger copy. PyTorch gives a device that is registered from Python no way to grow a storage."""
    larger = torch.UntypedStorage(size, device="ingot:0")
    _core.torch_device.move(larger.data_ptr(), False, storage.data_ptr(), False, storage.nbytes())
    return larger


def set_view(
    tensor: torch.Tensor, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> torch.Tensor:
    storage = getattr(storage, "_untyped_storage", storage)
    stride = stride or _row_major(size)
    needed = (offset + span(size, stride)) * tensor.itemsize
    if 0 not in size and needed > storage.nbytes() and storage.device == tensor.device:
        storage = _grown(storage, needed)
    _set_view(tensor, storage, offset, size, stride)
    return tensor


def set_storage(tensor: torch.Tensor, storage: Any) -> torch.Tensor:
    storage = getattr(storage, "_untyped_storage", storage)
    return set_view(tensor, storage, 0, [storage.nbytes() // tensor.itemsize])


def set_tensor(tensor: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    return set_view(
        tensor, source.untyped_storage(), int(source.storage_offset()), source.shape, source.stride()
    )


def set_empty(tensor: torch.Tensor) -> torch.Tensor:
    return set_storage(tensor, torch.UntypedStorage(0, device="ingot:0"))


def resize(
    tensor: torch.Tensor, size: Sequence[int], *, memory_format: torch.memory_format | None = None
) -> torch.Tensor:
    if tuple(size) == tensor.shape and memory_format is None:
        return tensor
    offset = int(tensor.storage_offset())
    return set_view(tensor, tensor.untyped_storage(), offset, size, _row_major(size, memory_format))


def can_share_identity(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether one may become the other's `data`. Module.to keeps tied parameters tied only if so."""
    return all(
        tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized or tensor.is_nested)
        for tensor in (first, second)
    ) and _dispatches_in_python(first) == _dispatches_in_python(second)


def _dispatches_in_python(tensor: torch.Tensor) -> bool:
    return torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)


def move_bytes(target: torch.Tensor, source: torch.Tensor) -> None:
    """Copies the whole span of `source`, gaps included, to a tensor with the same layout."""
    size = span(source.shape, source.stride()) * source.itemsize
    _core.torch_device.move(target.data_ptr(), target.is_cpu, source.data_ptr(), source.is_cpu, size)


def with_signs_of(model: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    torch._C._set_neg(tensor, model.is_neg())
    torch._C._set_conj(tensor, model.is_conj())
    return tensor


def to_host(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU copy with the same strides."""
    host = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
    move_bytes(host, tensor)
    return with_signs_of(tensor, host)


def to_device(host: torch.Tensor) -> torch.Tensor:
    tensor = new_tensor(host.shape, host.stride(), host.dtype)
    move_bytes(tensor, host)
    return with_signs_of(host, tensor)
