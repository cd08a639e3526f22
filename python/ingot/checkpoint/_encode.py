"""Flattens Python values into the list that the native writer takes."""

import copyreg
import pickle
import sys
import types
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ingot import _core
from ingot._errors import BadInputError
from ingot.checkpoint._objects import Global, Object

_SEQUENCES = (list, tuple, set, frozenset)
_PLAIN = (type(None), bool, float, str, bytes)


def _global_of(value: Any, name: str) -> Global:
    if "<" in name:
        raise BadInputError(f"{name} cannot be saved, as no import reaches it")
    return Global(pickle.whichmodule(value, name), name)  # type: ignore[attr-defined]


def _recipe_of(value: Any) -> Global | Object:
    """What pickle would write for an instance."""
    if isinstance(value, type | types.FunctionType):
        return _global_of(value, value.__qualname__)
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        steps: Any = reducer(value) if reducer else value.__reduce_ex__(2)
    except TypeError as error:
        raise BadInputError(f"a {type(value).__name__} cannot be saved: {error}") from None
    if isinstance(steps, str):
        return _global_of(value, steps)
    function, arguments = steps[:2]
    state, items, entries = (*steps[2:], None, None, None)[:3]
    uses_new = getattr(function, "__name__", "") == "__newobj__"
    if uses_new:
        function, arguments = arguments[0], arguments[1:]
    return Object(function, arguments, uses_new, state, list(items or ()), dict(entries or ()))


class Encoder:
    def __init__(self) -> None:
        self.values: list[Any] = []
        # Holds each value too, so that its id stays its own.
        self._indices: dict[int, tuple[int, Any]] = {}
        self._buffers: dict[int, _core.Tensor] = {}
        self._torch = None
        if "torch" in sys.modules:
            from ingot.checkpoint._torch import TorchEncoder

            self._torch = TorchEncoder()

    def encode(self, value: Any) -> int:
        """The index of `value` in `values`."""
        if id(value) in self._indices:
            return self._indices[id(value)][0]
        index = len(self.values)
        self._indices[id(value)] = (index, value)
        self.values.append(None)
        self.values[index] = self._describe(value)
        return index

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is int and -(2**63) <= value < 2**63):
            return value
        if kind is int:
            return ("int", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
        if kind in _SEQUENCES:
            return (kind.__name__, self._each(value))
        if kind in (dict, OrderedDict):
            attributes = getattr(value, "__dict__", None)
            return (
                "dict",
                self._pairs(value),
                kind is OrderedDict,
                self.encode(attributes) if attributes else None,
            )
        if kind is Global:
            return ("global", value.module, value.name)
        if kind is Object:
            call = (self.encode(value.callable), self.encode(value.arguments), value.uses_new)
            state = None if value.state is None else self.encode(value.state)
            return ("object", *call, state, self._each(value.items), self._pairs(value.entries))
        if isinstance(value, np.bool_ | np.integer | np.float16 | np.float32 | np.float64):
            return self._describe(value.item())
        return self._tensor(value) or self._describe(_recipe_of(value))

    def _each(self, items: Iterable[Any]) -> list[int]:
        return [self.encode(item) for item in items]

    def _pairs(self, entries: dict[Any, Any]) -> list[tuple[int, int]]:
        return [(self.encode(key), self.encode(item)) for key, item in entries.items()]

    def _tensor(self, value: Any) -> _core.TensorValue | None:
        if isinstance(value, _core.Tensor):
            return _core.TensorValue(value)
        if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufc":
            return _core.TensorValue(self._array(value))
        return self._torch.describe(value, self.encode) if self._torch else None

    def _array(self, array: Any) -> _core.Tensor:
        """Views of one array share a storage, where torch's strides can express them."""
        base = array.base if isinstance(array.base, np.ndarray) else array
        steps = (array.ctypes.data - base.ctypes.data, *array.strides)
        expressible = array.dtype.isnative and all(step >= 0 and step % array.itemsize == 0 for step in steps)
        if not (expressible and base.flags.c_contiguous and base.size > 0):
            base = array = np.array(array, array.dtype.newbyteorder("="), order="C")
            steps = (0, *array.strides)
            content = _core.view_array(base.reshape(-1).view(np.uint8))
        elif (known := self._buffers.get(id(base))) is None:
            content = self._buffers[id(base)] = _core.view_array(base.reshape(-1).view(np.uint8))
        else:
            content = known
        offset, *strides = (step // array.itemsize for step in steps)
        return _core.view_storage(content, array.dtype.name, array.shape, strides, offset)
