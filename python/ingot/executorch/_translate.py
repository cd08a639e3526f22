"""Turns the nodes of an exported graph into the calls of a Function (include/ingot_internal/function.h)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from executorch.exir.sym_util import eval_upper_bound
from executorch.exir.tensor import scalar_type_enum
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node

from ingot import _core
from ingot._core import Call, VariableId
from ingot._errors import UnsupportedError
from ingot.executorch import _detection, _nodes, _recurrent, _sizes, _slices

_NUMBER_KINDS = (
    ((bool, torch.SymBool), _core.Kind.Bool, "bool"),
    ((int, torch.SymInt), _core.Kind.Int, "int64"),
    ((float, torch.SymFloat), _core.Kind.Double, "float64"),
)
# The operators that stand in for other calls, such as a loop, until the blob is written.
EXPANSIONS = {
    "ingot::nms": _detection.expand_nms,
    "ingot::recurrent_layer": _recurrent.expand_layer,
    "ingot::slice": _slices.expand_slice,
}
_MEMORY_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _is_dynamic(size: int | torch.SymInt) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _upper_bound(size: int | torch.SymInt) -> int:
    try:
        bound = _sizes.upper_bound(size) or eval_upper_bound(size)
    except RuntimeError:
        bound = None
    if not isinstance(bound, int):
        raise UnsupportedError(f"the size {size} has no upper bound; give it one with torch._check")
    return bound


def _literal(value: Any) -> _core.Argument:
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise UnsupportedError(f"the number {value} does not fit in int64")
        return value
    if isinstance(value, torch.dtype):
        return int(scalar_type_enum(value))
    if isinstance(value, torch.memory_format):
        return _MEMORY_FORMATS.index(value)
    # The file is the same for every device, and holds only dense tensors.
    if isinstance(value, torch.device) or value is torch.strided:
        return None
    raise UnsupportedError(f"an argument is a {type(value).__name__}, which a delegate cannot hold")


def _mutated_tensors(node: Node, schema: Any) -> tuple[Sequence[Any], dict[str, int]]:
    """The tensors that the operator changes, and for each parameter that it writes, which of them it is."""
    names = [parameter.name for parameter in schema.arguments if parameter.is_write]
    given: Any = node.kwargs
    if "_all_bases" not in given:
        tensors, positions = [given.get(name) for name in names], {name: i for i, name in enumerate(names)}
    else:
        tensors, positions = given["_all_bases"], {name: given.get(f"_{name}_base_index") for name in names}
    is_part = any(f"_{name}_{field}" in given for name in names for field in ("size", "slice_dim"))
    if is_part or None in positions.values() or not all(isinstance(tensor, Node) for tensor in tensors):
        raise UnsupportedError("what it changes in place is not a whole tensor")
    return tensors, positions


class FunctionBuilder:
    """Keeps the variable that stands for each node. Subclasses say what becomes of constants."""

    def __init__(self) -> None:
        self.function = _core.Function()
        self.values: dict[Node, Any] = {}
        # That of the complex numbers in the present call. Not every device has float64.
        self._complex_dtype = torch.complex64

    def declare(self, example: Any, name: str = "") -> VariableId:
        """A variable for values like `example`, which comes from a node's metadata."""
        if isinstance(example, torch.Tensor):
            if example.layout != torch.strided:
                raise UnsupportedError(f"Ingot does not compute with tensors of layout {example.layout}")
            return self._declare_tensor(example.dtype, example.shape, name)
        for types, kind, dtype in _NUMBER_KINDS:
            if isinstance(example, types):
                return self.function.add_variable(kind, dtype, [], False, name)
        raise UnsupportedError(f"a value is a {type(example).__name__}, which a delegate cannot hold")

    def declare_like(
        self, example: torch.Tensor, shape: Sequence[Any] | None = None, dtype: torch.dtype | None = None
    ) -> VariableId:
        return self._declare_tensor(dtype or example.dtype, example.shape if shape is None else shape)

    def _declare_tensor(
        self, dtype: torch.dtype, shape: Sequence[Any], name: str = "", grows: bool = False
    ) -> VariableId:
        if not _core.is_computable(dtype_name(dtype)) and dtype not in (torch.complex64, torch.complex128):
            raise UnsupportedError(f"Ingot does not compute with {dtype_name(dtype)}")
        bounds = [_upper_bound(size) for size in shape]
        dynamic = grows or any(_is_dynamic(size) for size in shape)
        return self.function.add_variable(_core.Kind.Tensor, dtype_name(dtype), bounds, dynamic, name)

    def constant(self, tensor: torch.Tensor) -> VariableId:
        return self.declare(tensor)

    def argument(self, value: Any) -> _core.Argument:
        if isinstance(value, Node):
            return self.values[value]  # type: ignore[no-any-return]
        if isinstance(value, list | tuple):
            return [self.argument(item) for item in value]
        if isinstance(value, complex):
            with unset_fake_temporarily():
                return self.constant(torch.tensor(value, dtype=self._complex_dtype))
        return _literal(value)

    def translate(self, nodes: Sequence[Node]) -> list[Call]:
        """The calls for `nodes`, whose inputs from elsewhere must be in `values` already."""
        calls: list[Call] = []
        for node in nodes:
            if node.op == "get_attr":
                attribute = _nodes.attribute_of(node)
                self.values[node] = (
                    self.constant(attribute) if isinstance(attribute, torch.Tensor) else attribute
                )
            elif _nodes.is_getitem(node):
                self.values[node] = self.values[node.all_input_nodes[0]][node.args[1]]
            elif node.target is torch.ops.higher_order.cond:
                calls.append(self._cond(node))
            elif node.target is torch.ops.higher_order.while_loop:
                calls += self._while_loop(node)
            elif node.op == "call_function" and (expand := EXPANSIONS.get(_nodes.operator_name(node))):
                calls += expand(self, node)
            elif _nodes.wraps_mutation(node):
                calls += self._mutation(node)
            elif node.op == "call_function" and not _nodes.is_assertion(node):
                calls.append(self._operator(node))
        return calls

    def declare_results(self, node: Node, growing: int | None = None) -> list[VariableId]:
        """The result in position `growing` gets its rows one at a time."""
        example = node.meta.get("val")
        if isinstance(example, list | tuple):
            results = [self.declare(torch.empty(0) if item is None else item) for item in example]
            if growing is not None:
                results[growing] = self._declare_tensor(
                    example[growing].dtype, example[growing].shape, grows=True
                )
            self.values[node] = results
            return results
        self.values[node] = self.declare(example)
        return [self.values[node]]

    def _operator(self, node: Node) -> Call:
        schema = _nodes.schema_of(node)
        if schema is None:
            raise UnsupportedError("it is not an operator that a delegate can hold")
        if schema.name == "aten::as_strided_copy" and not node.all_input_nodes[0].meta["val"].is_contiguous():
            raise UnsupportedError("its strides refer to an input that is not contiguous")
        is_double = getattr(node.meta.get("val"), "dtype", None) == torch.complex128
        self._complex_dtype = torch.complex128 if is_double else torch.complex64
        arguments = []
        for index, parameter in enumerate(schema.arguments):
            given = node.args[index] if index < len(node.args) else parameter.default_value
            given = node.kwargs.get(parameter.name, given)
            source = _nodes.unrounded(given, node)
            arguments.append(
                self.argument(source if source is not given and source in self.values else given)
            )
        results = self.declare_results(node)
        return Call(schema.name, schema.overload_name, arguments, results, origin=_nodes.module_path(node))

    def _mutation(self, node: Node) -> list[Call]:
        """The node's results are the operator's, followed by the changed copies."""
        schema = _nodes.schema_of(node)
        if schema is None:
            raise UnsupportedError("it is not an operator that a delegate can hold")
        originals, positions = _mutated_tensors(node, schema)
        results = self.declare_results(node)
        copies = results[len(results) - len(originals) :]
        arguments = [
            copies[positions[parameter.name]]
            if parameter.name in positions
            else self.argument(node.kwargs.get(parameter.name, parameter.default_value))
            for parameter in schema.arguments
        ]
        returned = results[: len(schema.returns)]
        call = Call(schema.name, schema.overload_name, arguments, returned, origin=_nodes.module_path(node))
        return [*assign(copies, [self.argument(original) for original in originals]), call]

    def _inline(self, module: Any, arguments: Sequence[Any]) -> tuple[list[Call], list[_core.Argument]]:
        """The calls of a branch or a loop's part, and what it returns."""
        graph = _nodes.attribute_of(module).graph
        self.values.update(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        calls = self.translate(list(graph.nodes))
        returned = graph.output_node().args[0]
        return calls, [
            self.argument(item) for item in (returned if isinstance(returned, list | tuple) else [returned])
        ]

    def _cond(self, node: Node) -> Call:
        predicate, *branches, operands = node.args
        arguments: Any = self.argument(operands)
        results = self.declare_results(node)
        blocks = []
        for branch in branches:
            calls, returned = self._inline(branch, arguments)
            blocks.append(calls + assign(results, returned))
        return Call("ingot::if", "", [self.argument(predicate)], [], blocks)

    def _while_loop(self, node: Node) -> list[Call]:
        condition, body = node.args[:2]
        first: Any = self.argument(node.args[2])
        captured: Any = self.argument(node.args[3])
        # Results pass through `following`, because one may be another's old value.
        following = self.declare_results(node)
        carried = self.declare_results(node)
        test_first, (flag_first,) = self._inline(condition, carried + captured)
        step, returned = self._inline(body, carried + captured)
        test_again, (flag_again,) = self._inline(condition, carried + captured)
        block = step + assign(following, returned) + assign(carried, following) + test_again
        loop = Call("ingot::do_while", "", [flag_again], [], [block])
        return [*assign(carried, first), *test_first, Call("ingot::if", "", [flag_first], [], [[loop], []])]


def assign(targets: Sequence[VariableId], sources: Sequence[_core.Argument]) -> list[Call]:
    return [
        Call("ingot::assign", "", [source], [target]) for target, source in zip(targets, sources, strict=True)
    ]
