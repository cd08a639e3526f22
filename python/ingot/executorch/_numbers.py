"""Keeps a Python number beside a tensor from losing precision, or changing the result's dtype.

ExecuTorch makes each such number a float32 or int64 tensor, and converts that to the dtype of the result.
PyTorch computes with the number as it is: 0.1 * 1e5 is finite in float16, and 1e5 itself is not.
"""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from ingot.executorch._editing import Inserter, graphs_of

aten = torch.ops.aten
_WITH_A_NUMBER = {
    aten.add.Tensor: aten.add.Scalar,
    aten.sub.Tensor: aten.sub.Scalar,
    aten.mul.Tensor: aten.mul.Scalar,
    aten.div.Tensor: aten.div.Scalar,
    aten.div.Tensor_mode: aten.div.Scalar_mode,
    aten.remainder.Tensor: aten.remainder.Scalar,
    aten.fmod.Tensor: aten.fmod.Scalar,
}


def _is_number(value: Any) -> bool:
    value = value.meta.get("val") if isinstance(value, Node) else value
    return isinstance(value, int | float | torch.SymInt | torch.SymFloat)


def _is_at_risk(result: Any) -> bool:
    """A tensor with dims decides the dtype. One without gives way to a float32 or int64 of its own kind."""
    if not isinstance(result, torch.Tensor) or result.dtype in (torch.float32, torch.int64, torch.bool):
        return False
    return result.is_floating_point() or result.dim() == 0


def keep_as_numbers(module: GraphModule) -> None:
    for node in [node for graph in graphs_of(module) for node in graph.nodes]:
        schema = getattr(node.target, "_schema", None)
        if schema is None or not _is_at_risk(node.meta.get("val")):
            continue
        for index, (value, parameter) in enumerate(zip(node.args, schema.arguments, strict=False)):
            if not _is_number(value) or not isinstance(parameter.type, torch.TensorType):
                continue
            if index == 1 and node.target in _WITH_A_NUMBER:
                node.target = _WITH_A_NUMBER[node.target]
            elif node.meta["val"].dim() == 0 or node.meta["val"].dtype == torch.float64:
                dtype = node.meta["val"].dtype
                node.update_arg(index, Inserter(node).call(aten.scalar_tensor.default, value, dtype=dtype))


def make_complex_numbers_tensors(module: GraphModule) -> None:
    """ExecuTorch has no constant for a complex number that stands in a tensor's place."""
    for node in [node for graph in graphs_of(module) for node in graph.nodes]:
        parameters = getattr(getattr(node.target, "_schema", None), "arguments", ())
        for index, (value, parameter) in enumerate(zip(node.args, parameters, strict=False)):
            if isinstance(value, complex) and isinstance(parameter.type, torch.TensorType):
                inserter, dtype = Inserter(node), node.meta["val"].dtype.to_real()
                parts = (
                    inserter.call(aten.scalar_tensor.default, x, dtype=dtype)
                    for x in (value.real, value.imag)
                )
                node.update_arg(index, inserter.call(aten.complex.default, *parts))
