"""Asks the C++ operator table whether Ingot can run a node."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from ingot import _core
from ingot._errors import UnsupportedError
from ingot.executorch import _nodes
from ingot.executorch._translate import EXPANSIONS, FunctionBuilder, dtype_name

_CONTROL_FLOW = (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop)


def _stand_in(builder: FunctionBuilder, example: Any) -> Any:
    """An input of one fixed shape, as the operator meets it in each plan."""
    if isinstance(example, torch.Tensor):
        builder.declare(example)  # refuses what cannot be declared
        shape = [int(_nodes.typical(size)) for size in example.shape]
        return builder.function.add_variable(_core.Kind.Tensor, dtype_name(example.dtype), shape, False, "")
    if isinstance(example, list | tuple):
        return [_stand_in(builder, item) for item in example]
    return builder.argument(_nodes.typical(example))


def _why_part_unsupported(node: Node) -> str | None:
    for source in node.all_input_nodes:
        if source.op == "get_attr" and isinstance(part := _nodes.attribute_of(source), GraphModule):
            for inner in part.graph.nodes:
                if _nodes.is_call(inner) and (reason := why_unsupported(inner)):
                    return f"it contains {_nodes.operator_name(inner)}: {reason}"
    return None


def why_unsupported(node: Node) -> str | None:
    """What keeps a call with these dtypes, shapes and attributes out of the delegate, if anything."""
    if _nodes.is_assertion(node):
        return None
    if node.target in _CONTROL_FLOW:
        return _why_part_unsupported(node)
    builder = FunctionBuilder()
    try:
        for source in node.all_input_nodes:
            example = _nodes.attribute_of(source) if source.op == "get_attr" else source.meta.get("val")
            # Calls are judged one by one, so those of an expansion see each other's results at their bounds.
            is_expanded = _nodes.operator_name(node) in EXPANSIONS
            builder.values[source] = builder.declare(example) if is_expanded else _stand_in(builder, example)
        calls = builder.translate([node])
    except UnsupportedError as error:
        return str(error)
    return next(filter(None, map(builder.function.why_unsupported, calls)), None)
