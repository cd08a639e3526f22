"""Builds Python values from a loaded tree. Only the constructors named here are ever called."""

import contextlib
from collections import Counter, OrderedDict
from typing import Any

import numpy as np

from ingot import _core
from ingot._errors import BadInputError
from ingot.checkpoint._frameworks import Framework
from ingot.checkpoint._locations import Placement
from ingot.checkpoint._objects import Global, Object

_BUILTINS = ("builtins", "__builtin__")
_NUMPY_ARRAYS = tuple(
    f"numpy.{core}.{part}" for core in ("core", "_core") for part in ("multiarray", "numeric")
)


def _numpy_dtype(recipe: Any) -> np.dtype[Any]:
    if recipe.callable != Global("numpy", "dtype") or recipe.arguments[0][0] not in "biufcSU":
        raise ValueError("only dtypes of plain numbers and text are rebuilt")
    dtype: np.dtype[Any] = np.dtype(recipe.state[1] + recipe.arguments[0])
    return dtype


def _numpy_value(function: str, arguments: tuple[Any, ...], state: Any) -> Any:
    if function == "scalar":
        return np.frombuffer(arguments[1], _numpy_dtype(arguments[0]))[0]
    if function == "_frombuffer":
        content, dtype, shape, order = arguments
    elif function == "_reconstruct" and arguments[0] == Global("numpy", "ndarray"):
        _, shape, dtype, is_fortran, content = state
        order = "F" if is_fortran else "C"
    else:
        return None
    return np.frombuffer(content, _numpy_dtype(dtype)).reshape(shape, order=order).copy(order)


def _builtin_value(name: Global, arguments: tuple[Any, ...]) -> Any:
    types = tuple(type(argument) for argument in arguments)
    if name.module in _BUILTINS and name.name == "complex" and types == (float, float):
        return complex(*arguments)
    if name.module in _BUILTINS and name.name == "bytearray" and types in ((), (bytes,)):
        return bytearray(*arguments)
    if name == Global("collections", "Counter") and types == (dict,):
        return Counter(*arguments)
    return None


class Decoder:
    def __init__(self, values: list[Any], framework: Framework, placement: Placement) -> None:
        self._values = values
        self._framework = framework
        self._placement = placement
        self._made: dict[int, Any] = {}

    def decode(self, index: int | None) -> Any:
        if index is None:
            return None
        if index in self._made:
            return self._made[index]
        value = self._values[index]
        if isinstance(value, _core.TensorValue):
            return self._tensor(index, value)
        if not isinstance(value, tuple):
            return value
        kind, *parts = value
        if kind == "int":
            return int.from_bytes(parts[0], "little", signed=True)
        if kind == "global":
            return self._framework.constant(Global(*parts))
        if kind == "dict":
            return self._dict(index, *parts)
        if kind == "object":
            return self._object(index, *parts)
        return self._sequence(index, kind, parts[0])

    def _tensor(self, index: int, value: _core.TensorValue) -> Any:
        device = self._placement.device(value.location)
        tensor = self._made[index] = self._framework.tensor(value, device, self.decode(value.quantizer))
        self._framework.set_attributes(tensor, self.decode(value.attributes))
        return tensor

    def _sequence(self, index: int, kind: str, members: list[int]) -> Any:
        items: list[Any] = []
        if kind == "list":
            self._made[index] = items
        for member in members:
            items.append(self.decode(member))
        if kind == "tuple":
            # A cycle through a mutable member may have made it meanwhile.
            return self._made.setdefault(index, tuple(items))
        if kind != "list":
            self._made.setdefault(index, (set if kind == "set" else frozenset)(map(_hashable, items)))
        return self._made[index]

    def _fill(self, target: dict[Any, Any], entries: list[tuple[int, int]]) -> None:
        for key, item in entries:
            target[_hashable(self.decode(key))] = self.decode(item)

    def _dict(self, index: int, entries: list[tuple[int, int]], ordered: bool, attributes: int | None) -> Any:
        made: dict[Any, Any] = OrderedDict() if ordered else {}
        self._made[index] = made
        self._fill(made, entries)
        if isinstance(state := self.decode(attributes), dict):
            vars(made).update({key: item for key, item in state.items() if not hasattr(made, str(key))})
        return made

    def _object(
        self,
        index: int,
        function: int,
        arguments: int,
        uses_new: bool,
        state: int | None,
        items: list[int],
        entries: list[tuple[int, int]],
    ) -> Any:
        made = self._made[index] = Object(None, uses_new=uses_new)
        made.callable, made.arguments = self.decode(function), self.decode(arguments)
        made.items = [self.decode(item) for item in items]
        self._fill(made.entries, entries)
        made.state = self.decode(state)
        if isinstance(made.callable, Global):
            # Whatever does not fit its constructor stays an Object, and so loses nothing.
            with contextlib.suppress(TypeError, ValueError, LookupError, AttributeError, RuntimeError):
                if (known := self._known_value(made)) is not None:
                    self._made[index] = known
        return self._made[index]

    def _known_value(self, recipe: Object) -> Any:
        if recipe.callable.module in _NUMPY_ARRAYS:
            return _numpy_value(recipe.callable.name, recipe.arguments, recipe.state)
        builtin = _builtin_value(recipe.callable, recipe.arguments)
        return self._framework.instance(recipe.callable, recipe.arguments) if builtin is None else builtin


def _hashable(key: Any) -> Any:
    """Refuses a key that Python cannot hash, or whose shared parts would take for ever to hash."""
    pending, count = [key], 0
    while pending and count < 100_000:
        part = pending.pop()
        count += 1
        if isinstance(part, tuple):
            pending += part
        elif part.__hash__ is None:
            raise BadInputError(f"the checkpoint is damaged: a key holds a {type(part).__name__}")
    if pending:
        raise BadInputError("a key in the checkpoint has more parts than the limit of 100000")
    return key
