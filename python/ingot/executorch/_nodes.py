"""Questions about single nodes of an exported graph."""

import operator
import os
import re
from typing import Any

import torch
from executorch.exir.passes.executorch_prim_ops_registry import _PYTHON_SYM_OPS_TO_EXECUTORCH_SYM_OPS
from torch.fx import Node

# ExecuTorch removes these before it writes a program.
_ASSERTIONS = {
    "aten::_assert_async",
    "aten::_assert_scalar",
    "aten::_assert_tensor_metadata",
    "aten::sym_constrain_range",
    "aten::sym_constrain_range_for_size",
}
_MOVES = {
    "aten::alias_copy",
    "aten::as_strided_copy",
    "aten::cat",
    "aten::clone",
    "aten::detach_copy",
    "aten::expand_copy",
    "aten::lift_fresh_copy",
    "aten::permute_copy",
    "aten::select_copy",
    "aten::slice_copy",
    "aten::split_copy",
    "aten::split_with_sizes_copy",
    "aten::squeeze_copy",
    "aten::t_copy",
    "aten::transpose_copy",
    "aten::unbind_copy",
    "aten::unsqueeze_copy",
    "aten::view_copy",
    "dim_order_ops::_clone_dim_order",
}
_CONVERSIONS = {"aten::_to_copy", "dim_order_ops::_to_dim_order_copy"}
_PRODUCTS = {"aten::mul", "aten::div"}
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


def wraps_mutation(node: Node) -> bool:
    """Whether it calls a custom operator that changes its arguments, on copies that it then returns."""
    wrappers = torch.ops.higher_order
    return node.target is wrappers.auto_functionalized or node.target is wrappers.auto_functionalized_v2


def schema_of(node: Node) -> Any:
    """None unless the node calls an operator. Python's arithmetic on sizes counts as ExecuTorch's."""
    if node.op != "call_function":
        return None
    target: Any = node.args[0] if wraps_mutation(node) else node.target
    return getattr(_PYTHON_SYM_OPS_TO_EXECUTORCH_SYM_OPS.get(target, target), "_schema", None)


def operator_name(node: Node) -> str:
    """Without the overload: "aten::add"."""
    schema = schema_of(node)
    return str(schema.name if schema else getattr(node.target, "__name__", node.target))


def is_getitem(node: Node) -> bool:
    return node.target is operator.getitem


def is_complex(node: Node) -> bool:
    value = node.meta.get("val")
    return node.op != "output" and isinstance(value, torch.Tensor) and value.is_complex()


def is_call(node: Node) -> bool:
    return node.op == "call_function" and not is_getitem(node)


def is_assertion(node: Node) -> bool:
    return operator_name(node) in _ASSERTIONS


def moves_data(node: Node) -> bool:
    if operator_name(node) in _CONVERSIONS:
        return bool(node.meta["val"].dtype == node.all_input_nodes[0].meta["val"].dtype)
    return operator_name(node) in _MOVES


def unrounded(operand: Any, call: Node) -> Any:
    """The 0-dim operand that ExecuTorch converted to half precision for this call, which PyTorch does not."""
    if not isinstance(operand, Node) or operator_name(operand) not in _CONVERSIONS:
        return operand
    value = operand.meta["val"]
    is_rounded = value.dim() == 0 and value.dtype in (torch.float16, torch.bfloat16)
    # The conversion was given the call's own metadata.
    is_added = all(operand.meta.get(key) == call.meta.get(key) for key in ("torch_fn", "stack_trace"))
    return operand.args[0] if is_rounded and is_added and operator_name(call) in _PRODUCTS else operand


def is_fresh_copy(node: Node) -> bool:
    """Whether it moves data into memory of its own, which no pass of ExecuTorch undoes."""
    return operator_name(node) in ("aten::cat", "aten::clone", "dim_order_ops::_clone_dim_order")


def computes(node: Node) -> bool:
    """Whether the node makes new values in a tensor, as opposed to moving them or working out sizes."""
    gives_tensors = isinstance(node.meta.get("val"), torch.Tensor | list | tuple)
    return is_call(node) and gives_tensors and not moves_data(node)


def typical(number: Any) -> Any:
    """The value of a symbolic number in the example, or else one within its range."""
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    symbolic: Any = number.node
    if symbolic.hint is not None:
        return symbolic.hint
    if not isinstance(number, torch.SymInt):
        return True if isinstance(number, torch.SymBool) else 1.0
    # It may be made of sizes that do have a value in the example, and must then agree with those.
    known, ranges = symbolic.shape_env.backed_var_to_val, symbolic.shape_env.var_to_range
    choices = {
        symbol: known.get(symbol, min(max(ranges[symbol].lower, 1), ranges[symbol].upper))
        for symbol in symbolic.expr.free_symbols
    }
    return int(symbolic.expr.subs(choices))


def source_line(node: Node) -> str:
    """The innermost line outside PyTorch that led to the node, as "file:line"."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return ":".join(frames[-1]) if frames else ""


def module_path(node: Node) -> str:
    """The innermost module that made the call, such as "layer1.0.conv2"."""
    stack = node.meta.get("nn_module_stack")
    return str(next(reversed(stack.values()))[0]) if stack else ""


def attribute_of(node: Node) -> Any:
    """The tensor or module that a get_attr node fetches."""
    return operator.attrgetter(str(node.target))(node.graph.owning_module)
