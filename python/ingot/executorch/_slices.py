"""Slices whose length depends on data, such as `kept[:100]`, at which ExecuTorch's passes would stop."""

from typing import TYPE_CHECKING, Any

import torch
from torch._decomp.decompositions import slice_forward
from torch.export import ExportedProgram
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, free_unbacked_symbols

from ingot._core import Call
from ingot.executorch import _editing, _nodes

if TYPE_CHECKING:
    from ingot.executorch._translate import FunctionBuilder

aten = torch.ops.aten
torch.library.define(
    "ingot::slice", "(Tensor x, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor"
)
torch.library.register_fake(
    "ingot::slice", lambda x, *bounds: x.new_empty(aten.slice.Tensor(x, *bounds).shape)
)


def _stops_passes(node: Node) -> bool:
    arguments: Any = map_arg(node.args, lambda source: source.meta["val"])
    if not free_unbacked_symbols(node.meta["val"].shape) or node.meta.get("unbacked_bindings"):
        return False
    try:
        with arguments[0].fake_mode, _editing.without_guards():
            slice_forward(*arguments)
    except GuardOnDataDependentSymNode:
        return True
    return False


def hide_from_passes(program: ExportedProgram) -> None:
    """For a functional program, since the stand-in is no view."""
    for graph in _editing.graphs_of(program):
        for node in filter(_stops_passes, graph.find_nodes(op="call_function", target=aten.slice.Tensor)):
            node.target = torch.ops.ingot.slice.default


def expand_slice(builder: "FunctionBuilder", node: Node) -> list[Call]:
    given = (*node.args, *(None, 0, None, None, 1)[len(node.args) :])
    arguments = list(map(builder.argument, given))
    return [
        Call(
            "aten::slice_copy",
            "Tensor",
            arguments,
            builder.declare_results(node),
            origin=_nodes.module_path(node),
        )
    ]
