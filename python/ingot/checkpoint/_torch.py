"""Torch tensors to and from a checkpoint's. Imported only when torch is in use."""

import importlib
import sys
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from ingot import _core, _interop
from ingot._errors import BadInputError, UnsupportedError
from ingot.checkpoint._frameworks import Framework
from ingot.checkpoint._objects import Global

_CONSTANT_TYPES = (torch.dtype, torch.qscheme)
_Kind = _core.TensorKind


def _is_ingot(device: str) -> bool:
    return device in ("ingot", "ingot:0")


def _is_foreign_gpu(device: str) -> bool:
    """Whether PyTorch has this GPU and Ingot does not, so that its tensors go through the host."""
    return device.startswith("cuda") and torch.cuda.is_available() and not _interop.reaches_torch_gpu(device)


class Torch(Framework):
    def __init__(self) -> None:
        self._storages: dict[int, torch.UntypedStorage] = {}

    def ingot_device(self, device: str) -> str:
        if _is_ingot(device):
            importlib.import_module("ingot.torch")
            return _core.torch_device.name()
        if device.partition(":")[0] not in ("cpu", "cuda"):
            raise BadInputError(
                f'torch tensors cannot be loaded onto {device}; choose "cpu", "cuda[:N]" or "ingot", '
                'or pass framework="ingot"'
            )
        if _is_foreign_gpu(device):
            return "cpu"
        if device == "cuda" and torch.cuda.is_initialized():
            return f"cuda:{torch.cuda.current_device()}"
        return super().ingot_device(device)

    def tensor(self, value: _core.TensorValue, device: str, quantizer: Any = None) -> Any:
        storage = self._storage(value, device)
        dtype = getattr(torch, value.tensor.dtype)
        view = (value.offset, value.tensor.shape, value.strides)
        if value.kind == _Kind.Storage and dtype == torch.uint8:
            return storage
        if value.kind == _Kind.Storage or quantizer is not None:
            typed = torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)
            return (
                typed
                if quantizer is None
                else torch._utils._rebuild_qtensor(typed, *view, quantizer, False, {})
            )
        tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, *view)
        torch._C._set_neg(tensor, value.negated)
        torch._C._set_conj(tensor, value.conjugated)
        if value.kind == _Kind.Parameter:
            return torch.nn.Parameter(tensor, value.requires_grad)
        return tensor.requires_grad_(value.requires_grad)

    def set_attributes(self, tensor: Any, attributes: Any) -> None:
        if isinstance(attributes, dict):
            # A file may not hide the tensor's own methods.
            vars(tensor).update(
                {key: item for key, item in attributes.items() if not hasattr(tensor, str(key))}
            )

    def constant(self, name: Global) -> Any:
        value = vars(torch).get(name.name) if name.module == "torch" else None
        return value if isinstance(value, _CONSTANT_TYPES) else name

    def instance(self, name: Global, arguments: tuple[Any, ...]) -> Any:
        if name == Global("torch", "Size"):
            return torch.Size(*arguments)
        return torch.device(*arguments) if name == Global("torch", "device") else None

    def _storage(self, value: _core.TensorValue, device: str) -> torch.UntypedStorage:
        if value.storage_id not in self._storages:
            content = value.storage
            if _is_ingot(device):
                _core.torch_device.adopt(content)
                storage = torch.UntypedStorage(content.shape[0], device=device)
            elif _is_foreign_gpu(device):
                storage = from_dlpack(content.__dlpack__()).to(device).untyped_storage()
            else:
                storage = from_dlpack(content.__dlpack__()).untyped_storage()
            self._storages[value.storage_id] = storage
        return self._storages[value.storage_id]


def _bytes_of(storage: torch.UntypedStorage) -> _core.Tensor:
    if storage.device.type == "ingot" and "ingot.torch" in sys.modules:
        return _core.torch_device.view(storage.data_ptr(), storage.nbytes())
    content = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return _interop.view_finished(content)


def _quantizer_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    if tensor.qscheme() == torch.per_tensor_affine:
        return (torch.per_tensor_affine, tensor.q_scale(), tensor.q_zero_point())
    channels = (
        tensor.q_per_channel_scales(),
        tensor.q_per_channel_zero_points(),
        tensor.q_per_channel_axis(),
    )
    return (torch.per_channel_affine, *channels)


class TorchEncoder:
    """Describes torch's values for saving. The caller keeps them alive until the file is written."""

    def __init__(self) -> None:
        self._storages: dict[int, _core.Tensor] = {}

    def _view(self, storage: torch.UntypedStorage, dtype: torch.dtype, *view: Any) -> _core.TensorValue:
        if storage._cdata not in self._storages:
            self._storages[storage._cdata] = _bytes_of(storage)
        name = str(dtype).removeprefix("torch.")
        return _core.TensorValue(_core.view_storage(self._storages[storage._cdata], name, *view))

    def describe(self, value: Any, encode: Any) -> _core.TensorValue | None:
        """None for what is no dense tensor or storage. `encode` numbers the values inside."""
        if isinstance(value, torch.UntypedStorage | torch.TypedStorage):
            storage: Any = getattr(value, "_untyped_storage", value)
            dtype = getattr(value, "dtype", torch.uint8)
            described = self._view(storage, dtype, [storage.nbytes() // dtype.itemsize], [1], 0)
            described.kind = _Kind.Storage
            return described
        if not isinstance(value, torch.Tensor) or not _has_own_storage(value):
            return None
        view = (value.shape, value.stride(), value.storage_offset())
        described = self._view(value.untyped_storage(), value.dtype, *view)
        described.requires_grad = value.requires_grad
        described.negated, described.conjugated = value.is_neg(), value.is_conj()
        if type(value) is torch.nn.Parameter:
            described.kind = _Kind.Parameter
        elif type(value) is not torch.Tensor:
            described.subclass = encode(type(value))
        if vars(value):
            described.attributes = encode(vars(value))
        if value.is_quantized:
            described.quantizer = encode(_quantizer_of(value))
        return described


def _has_own_storage(tensor: torch.Tensor) -> bool:
    if tensor.dtype in (torch.quint4x2, torch.quint2x4):
        raise UnsupportedError(f"a {tensor.dtype} tensor cannot be saved; use torch.save")
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested or is_wrapper)
