"""Presents loaded tensors as one library's."""

import importlib.util
from typing import Any, Literal, TypeAlias

import numpy as np

from ingot import _core
from ingot._errors import BadInputError, UnsupportedError
from ingot.checkpoint._objects import Global

FrameworkName: TypeAlias = Literal["torch", "numpy", "ingot"]


class Framework:
    """Ingot's own tensors, which can be on any of its devices."""

    def ingot_device(self, device: str) -> str:
        """The Ingot device that holds tensors which the user wants on `device`."""
        return "cpu" if device == "cpu:0" else device

    def tensor(self, value: _core.TensorValue, device: str, quantizer: Any = None) -> Any:
        if value.negated or value.conjugated:
            raise UnsupportedError("an Ingot tensor has no lazy sign; use File.load_tensor, which applies it")
        return value.tensor

    def set_attributes(self, tensor: Any, attributes: Any) -> None:
        """Only torch's tensors have any."""

    def constant(self, name: Global) -> Any:
        """The library's own value for a name, or else the name."""
        return name

    def instance(self, name: Global, arguments: tuple[Any, ...]) -> Any:
        """The library's own value for a call, or None."""
        return None


class NumPy(Framework):
    def __init__(self) -> None:
        self._buffers: dict[int, Any] = {}

    def ingot_device(self, device: str) -> str:
        if super().ingot_device(device) != "cpu":
            raise BadInputError(f'NumPy arrays cannot be on {device}; pass framework="torch" or "ingot"')
        return "cpu"

    def tensor(self, value: _core.TensorValue, device: str, quantizer: Any = None) -> Any:
        name = value.tensor.dtype
        if name not in np.sctypeDict:
            raise UnsupportedError(f'NumPy has no {name}; pass framework="torch" or "ingot"')
        dtype = np.dtype(name)
        if 0 in value.tensor.shape:
            return np.empty(value.tensor.shape, dtype)
        buffer = self._buffers.setdefault(value.storage_id, value.storage.numpy())
        strides = [stride * dtype.itemsize for stride in value.strides]
        array: Any = np.ndarray(value.tensor.shape, dtype, buffer, value.offset * dtype.itemsize, strides)
        array = array.conj() if value.conjugated else array
        return -array if value.negated else array


def framework_named(name: FrameworkName | None) -> Framework:
    if name == "torch" or (name is None and importlib.util.find_spec("torch")):
        from ingot.checkpoint._torch import Torch

        return Torch()
    if name in ("numpy", None):
        return NumPy()
    if name == "ingot":
        return Framework()
    raise BadInputError(f'{name!r} is no framework; choose "torch", "numpy" or "ingot"')
