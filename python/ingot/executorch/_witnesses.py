"""Brings every dynamic input to the first delegate, which can then check them all under any runtime.

A delegate is passed only what its calls read, and the trace reads all sizes that are meant to be equal from
one input. So each dynamic input gets an assertion that always holds. It costs nothing: Ingot drops it inside
a delegate, and ExecuTorch outside.
"""

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node

from ingot import _core
from ingot.executorch import _nodes, _sizes
from ingot.executorch._editing import Inserter
from ingot.executorch._translate import dtype_name

aten = torch.ops.aten
_MESSAGE = "Ingot checks the sizes of this input"


def find(graph: Graph) -> list[Node]:
    """The assertions, and the calls that serve only them."""
    found: dict[Node, None] = {}
    for node in reversed(graph.nodes):
        serves_them = _nodes.is_call(node) and bool(node.users) and all(user in found for user in node.users)
        if serves_them or (_nodes.is_assertion(node) and node.args[-1] == _MESSAGE):
            found[node] = None
    return list(reversed(found))


def add(program: ExportedProgram) -> None:
    if find(program.graph):
        return
    first_call = next(node for node in program.graph.nodes if node.op != "placeholder")
    for node in filter(_sizes.is_dynamic, _sizes.user_inputs(program)):
        value = node.meta["val"]
        if isinstance(value, torch.Tensor) and _core.is_computable(dtype_name(value.dtype)):
            insert = Inserter(first_call)
            nothing = insert.call(aten.full_like.default, node, False, dtype=torch.bool)
            always = insert.call(aten.logical_not.default, insert.call(aten.any.default, nothing))
            insert.call(aten._assert_async.msg, always, _MESSAGE)
