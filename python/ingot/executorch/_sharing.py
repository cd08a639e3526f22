"""Finds the buffers that the methods of a module have in common, for `ingot.export`."""

from collections import Counter
from collections.abc import Mapping

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, TensorArgument


def find_shared_buffers(programs: Mapping[str, ExportedProgram]) -> set[str]:
    """Those that one method changes and another uses."""
    changed: set[str] = set()
    users: Counter[str] = Counter()
    for program in programs.values():
        signature = program.graph_signature
        names = signature.inputs_to_buffers
        placeholders = program.graph.find_nodes(op="placeholder")
        read = {names[node.name] for node in placeholders if node.users and node.name in names}
        changed.update(signature.buffers_to_mutate.values())
        users.update(read.union(signature.buffers_to_mutate.values()))
    return {name for name in changed if users[name] > 1}


def tie_updates_to_buffers(program: ExportedProgram) -> None:
    """Makes each new value the result of a call that reads the buffer and serves nothing else.

    ExecuTorch hands a delegate no buffer that is only overwritten, and none whose new value is an input or
    another output too. The call added is `where(True, new, old)`, which Ingot drops when it compiles.
    """
    graph, signature = program.graph, program.graph_signature
    placeholders = {node.name: node for node in graph.find_nodes(op="placeholder")}
    buffers = {target: placeholders[name] for name, target in signature.inputs_to_buffers.items()}
    output = graph.output_node()
    returned = list(output.args[0])
    for position, spec in enumerate(signature.output_specs):
        if spec.kind != OutputKind.BUFFER_MUTATION:
            continue
        old, new = buffers[spec.target], returned[position]
        if old.users and new.op == "call_function" and returned.count(new) == 1:
            continue
        with graph.inserting_before(output), old.meta["val"].fake_mode:
            always = graph.call_function(torch.ops.aten.full.default, ([], True), {"dtype": torch.bool})
            tied = graph.call_function(torch.ops.aten.where.self, (always, new, old))
            always.meta = new.meta | {"val": torch.full([], True)}
            tied.meta = new.meta | {"val": torch.empty_like(old.meta["val"])}
        returned[position], spec.arg = tied, TensorArgument(tied.name)
    output.args = (tuple(returned),)
    program.graph_module.recompile()
