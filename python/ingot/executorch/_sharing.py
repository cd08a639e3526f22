"""Finds the buffers that the methods of a module have in common, for `ingot.export`."""

from collections import Counter
from collections.abc import Mapping

from torch.export import ExportedProgram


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
