"""Writes a traced graph down as one Function, in which sizes stay symbols and frozen inputs are weights."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from ingot import _core, _interop
from ingot._core import VariableId
from ingot.torch import _schemas
from ingot.torch._builder import Builder, NotRecordableError, literal

# A dim that varies has no bound of its own, and a Function wants one.
_LARGEST_BOUND = 1 << 31
_MOST_ELEMENTS = 1 << 48
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg)
_SIZE_OPERATORS = {
    function: function.__name__
    for function in (*_ARITHMETIC, operator.truediv, torch.sym_min, torch.sym_max, torch.sym_float)
}


def formula_of(size: Any) -> Any:
    """A SymPy expression for a symbolic number. Any other stays as it is."""
    if not isinstance(size, torch.SymInt):
        return size
    return size.node.expr if size.node.expr.free_symbols else int(size.node.expr)


def traced_tensors(*nodes: Node) -> list[torch.Tensor]:
    return [
        leaf for node in nodes for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, torch.Tensor)
    ]


def check_devices(read: Iterable[Node], written: Iterable[Node], device: torch.device) -> None:
    """A single number may be read from the CPU."""
    needed = [tensor for tensor in traced_tensors(*read) if tensor.dim() > 0 or not tensor.is_cpu]
    for tensor in needed + traced_tensors(*written):
        if tensor.device != device:
            raise NotRecordableError(f"it uses {tensor.device}, and the graph runs on {device}")


def _widest_bound(like: torch.Tensor) -> int:
    fixed = [size for size in map(formula_of, like.shape) if isinstance(size, int)]
    room = _MOST_ELEMENTS // max(math.prod(fixed), 1)
    return min(int(room ** (1 / max(like.dim() - len(fixed), 1))) - 1, _LARGEST_BOUND)


class _Writer:
    def __init__(self, input_bound: int) -> None:
        # One for all inputs, since the engine takes equal dims with equal bounds for one symbol.
        self.input_bound = input_bound
        self.builder = Builder()
        self.values: dict[Node, Any] = {}
        # For each symbol, an input and the dim of it that has that size.
        self.dims: dict[Any, tuple[VariableId, int]] = {}

    def declare(
        self, like: torch.Tensor, order: Sequence[int] | None = None, bound: int = _LARGEST_BOUND
    ) -> VariableId:
        sizes = [formula_of(like.shape[dim]) for dim in order or range(like.dim())]
        bounds = [size if isinstance(size, int) else bound for size in sizes]
        variable = self.builder.declare(like.dtype, bounds)
        if bounds != sizes:
            self.builder.function.set_bounds(variable.index, bounds)
        return variable

    def permuted(self, value: VariableId, order: Sequence[int], result: VariableId) -> VariableId:
        self.builder.append_unchecked("aten::permute", "", [value, list(order)], [result])
        return result

    def add_input(self, node: Node, order: Sequence[int]) -> None:
        like = node.meta["val"]
        memory = self.declare(like, order, self.input_bound)
        self.builder.add_input(memory)
        back = sorted(range(len(order)), key=order.__getitem__)
        value = self.values[node] = self.permuted(memory, back, self.declare(like))
        for dim, size in enumerate(like.shape):
            self.dims.setdefault(formula_of(size), (value, dim))

    def add_weight(self, node: Node, tensor: torch.Tensor) -> None:
        self.values[node] = variable = self.builder.declare(tensor.dtype, tensor.shape)
        copy = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        self.builder.function.set_weight(variable, _interop.view(copy))

    def add_call(self, node: Node) -> None:
        op: Any = node.target
        if op is operator.getitem:
            self.values[node] = self.argument(node.args[0])[node.args[1]]
            return
        if (
            not hasattr(op, "_schema")
            or not traced_tensors(node)
            or not _schemas.is_in_table(op)
            or _schemas.is_random(op)
        ):
            raise NotRecordableError(f"{op} cannot be part of it")
        traced = node.meta.get("val")
        results = [self.declare(torch.empty(0) if like is None else like) for like in tree_leaves(traced)]
        arguments = self.argument(list(_schemas.by_name(op, node.args, node.kwargs).values()))
        self.builder.append_unchecked(op._schema.name, op._schema.overload_name, arguments, results)
        self.values[node] = results[0] if isinstance(traced, torch.Tensor) else results

    def argument(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.argument(item) for item in value]
        if not isinstance(value, Node):
            return literal(value)
        if value not in self.values:
            self.values[value] = self._number(value)
        return self.values[value]

    def _number(self, node: Node) -> Any:
        number = formula_of(node.meta["val"])
        if isinstance(number, int | float):
            return number
        op: Any = node.target
        if number in self.dims:
            name, arguments = "aten::sym_size", list(self.dims[number])
        elif op in _SIZE_OPERATORS:
            name, arguments = f"executorch_prim::{_SIZE_OPERATORS[op]}", self.argument(node.args)
        elif op in (torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default):
            name, arguments = op._schema.name, self.argument(node.args)
        else:
            raise NotRecordableError(f"the number {number} does not follow from the shapes of the inputs")
        result = self.builder.declare_number(isinstance(number, torch.SymFloat))
        self.builder.append_unchecked(name, "", arguments, [result])
        return result


def function_of(
    graph: Graph,
    device: torch.device,
    weights: Mapping[Node, torch.Tensor],
    inputs: Mapping[Node, Sequence[int]],
    outputs: Mapping[Node, Sequence[int]],
) -> _core.Function:
    """Each input and output comes with the order in which its dims lie in memory."""
    check_devices(inputs, outputs, device)
    writer = _Writer(min(map(_widest_bound, traced_tensors(*inputs)), default=0))
    for node, order in inputs.items():
        writer.add_input(node, order)
    for node, tensor in weights.items():
        writer.add_weight(node, tensor)
    for node in graph.nodes:
        # Numbers are written when something reads them.
        is_number = isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | int)
        if node.op == "call_function" and not is_number:
            writer.add_call(node)
    return writer.builder.finish(
        [
            writer.permuted(writer.values[node], order, writer.declare(node.meta["val"], order))
            for node, order in outputs.items()
        ]
    )
