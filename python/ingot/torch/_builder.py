"""Appends calls to a Function (include/ingot_internal/function.h), asking the operator table about each."""

from collections.abc import Sequence
from typing import Any

import torch

from ingot import _core
from ingot._core import VariableId
from ingot._torch_dtypes import DTYPE_CODES
from ingot.torch._layout import dense_order, span

_MAX_RANK = 16


class NotRecordableError(Exception):
    """The work cannot be part of a Function."""


def literal(value: Any) -> "_core.Argument":
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, torch.dtype) and value in DTYPE_CODES:
        return DTYPE_CODES[value]
    # Layouts are the business of `Builder.load` and `Builder.store`.
    if isinstance(value, torch.device | torch.memory_format) or value is torch.strided:
        return None
    raise NotRecordableError(f"an argument is {value!r}")


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return (value.index,) if isinstance(value, VariableId) else value


class Builder:
    def __init__(self) -> None:
        self.function = _core.Function()
        self._inputs: list[VariableId] = []
        self._calls: list[_core.Call] = []
        # Of each variable.
        self.shapes: list[tuple[int, ...]] = []
        self._dtypes: list[str] = []
        self._steps: list[Any] = []

    def input_types(self) -> list[tuple[str, tuple[int, ...]]]:
        return [(self._dtypes[variable.index], self.shapes[variable.index]) for variable in self._inputs]

    def outline(self, outputs: Sequence[VariableId]) -> str:
        """All of the function but its extents."""
        ranks = [len(shape) for shape in self.shapes]
        return repr((self._steps, self._dtypes, ranks, _plain(self._inputs), _plain(outputs)))

    def finish(self, outputs: Sequence[VariableId]) -> _core.Function:
        self.function.inputs, self.function.body, self.function.outputs = (
            self._inputs,
            self._calls,
            list(outputs),
        )
        return self.function

    def declare(self, dtype: torch.dtype, shape: Sequence[int]) -> VariableId:
        if dtype not in DTYPE_CODES or len(shape) > _MAX_RANK:
            raise NotRecordableError(f"Ingot does not compute with {dtype} tensors of {len(shape)} dims")
        return self._add_variable(_core.Kind.Tensor, str(dtype).removeprefix("torch."), shape)

    def _add_variable(self, kind: _core.Kind, dtype: str, shape: Sequence[int]) -> VariableId:
        self.shapes.append(tuple(shape))
        self._dtypes.append(dtype)
        return self.function.add_variable(kind, dtype, shape, False, "")

    def append(self, name: str, overload: str, arguments: list[Any], results: Sequence[VariableId]) -> None:
        call = _core.Call(name, overload, arguments, results)
        if reason := self.function.why_unsupported(call):
            raise NotRecordableError(reason)
        self._calls.append(call)
        self._steps.append((name, overload, _plain(arguments), _plain(results)))

    def append_unchecked(
        self, name: str, overload: str, arguments: list[Any], results: Sequence[VariableId]
    ) -> None:
        """For sizes that are not known yet. What the table cannot do then fails when it is compiled."""
        self._calls.append(_core.Call(name, overload, arguments, results))

    def apply(self, name: str, arguments: list[Any], dtype: torch.dtype, shape: Sequence[int]) -> VariableId:
        result = self.declare(dtype, shape)
        self.append(name, "", arguments, [result])
        return result

    def declare_number(self, is_float: bool) -> VariableId:
        kind, dtype = (_core.Kind.Double, "float64") if is_float else (_core.Kind.Int, "int64")
        return self._add_variable(kind, dtype, [])

    def add_input(self, variable: VariableId) -> VariableId:
        self._inputs.append(variable)
        return variable

    def number_input(self, number: float) -> VariableId:
        return self.add_input(self.declare_number(isinstance(number, float)))

    def load(self, like: torch.Tensor) -> tuple[VariableId, VariableId]:
        """Adds an input for the memory of a tensor with this layout. Returns that and the tensor's value."""
        dtype, shape, strides = like.dtype, list(like.shape), list(like.stride())
        stored = [min(size, 1) if stride == 0 else size for size, stride in zip(shape, strides, strict=True)]
        order = dense_order(stored, strides)
        memory = self.declare(
            dtype, [span(shape, strides)] if order is None else [stored[dim] for dim in order]
        )
        self._inputs.append(memory)
        if order is None:
            return memory, self.apply("aten::as_strided_copy", [memory, shape, strides, 0], dtype, shape)
        value = self._permute(memory, sorted(range(len(order)), key=order.__getitem__), dtype, stored)
        if stored == shape:
            return memory, value
        widened = [-1 if size == own else size for size, own in zip(shape, stored, strict=True)]
        return memory, self.apply("aten::expand", [value, widened, False], dtype, shape)

    def store(self, value: VariableId, like: torch.Tensor, memory: VariableId | None = None) -> VariableId:
        """The memory of a tensor with this value and layout. Any gaps are taken from the old `memory`."""
        dtype, shape, strides = like.dtype, list(like.shape), list(like.stride())
        order = dense_order(shape, strides)
        if order is not None:
            return self._permute(value, order, dtype, [shape[dim] for dim in order])
        if memory is None or any(
            size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True)
        ):
            raise NotRecordableError("it writes to a tensor whose elements overlap")
        size = span(shape, strides)
        every = self.apply("aten::arange", [size], torch.int64, [size])
        places = self.apply("aten::as_strided_copy", [every, shape, strides, 0], torch.int64, shape)
        return self.apply("aten::index_put", [memory, [places], value, False], dtype, [size])

    def _permute(
        self, value: VariableId, order: list[int], dtype: torch.dtype, shape: list[int]
    ) -> VariableId:
        return value if order == sorted(order) else self.apply("aten::permute", [value, order], dtype, shape)
