"""Recognises static data and state, and gives each to the partition that uses it.

ExecuTorch moves a tagged placeholder into its delegate, and first makes a copy of the node for each user
with another tag. Untagged data stays outside and is passed at run time, which is always correct.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from executorch.exir import lowered_backend_module
from executorch.exir.backend.canonical_partitioners import duplicate_constant_node_pass
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.passes.utils.fuser_utils import topo_sort

TAG = "delegation_tag"
STATIC_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)

# What the oldest supported releases of ExecuTorch cannot do.
_COPIES_REACH_INTO_LISTS = hasattr(duplicate_constant_node_pass, "duplicate_constant_nodes")
_SORTS_OUTPUTS = hasattr(lowered_backend_module, "arrange_graph_outputs")


@dataclass(frozen=True)
class State:
    """A buffer that this method changes, or that it reads and another changes."""

    name: str
    buffer: Node
    new_value: Node | None

    @property
    def nodes(self) -> set[Node]:
        """What must share a partition for the buffer to live there."""
        if self.new_value is None:
            return set(self.buffer.users)
        readers = [user for user in self.new_value.users if user.op != "output"]
        return {*self.buffer.users, self.new_value, *readers}


def find_states(program: ExportedProgram, shared: Collection[str]) -> list[State]:
    signature = program.graph_signature
    nodes = {node.name: node for node in program.graph.nodes}
    new_values = {target: nodes[name] for name, target in signature.buffers_to_mutate.items()}
    return [
        State(target, nodes[name], new_values.get(target))
        for name, target in signature.inputs_to_buffers.items()
        if target in new_values or (target in shared and nodes[name].users)
    ]


def find_constants(program: ExportedProgram, shared: Collection[str]) -> list[Node]:
    """Parameters, buffers, lifted tensors and get_attr values that no call changes."""
    signature = program.graph_signature
    mutated = {spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT}
    names = {
        spec.arg.name
        for spec in signature.input_specs
        if spec.kind in STATIC_KINDS and spec.target not in mutated and spec.target not in shared
    }
    return [node for node in program.graph.nodes if node.name in names or node.op == "get_attr"]


def _tags(nodes: Iterable[Node]) -> list[str | None]:
    return list(dict.fromkeys(node.meta.get(TAG) for node in nodes))


def _prepare_for_copying(constant: Node) -> bool:
    """Old releases leave the original with its first user, and with every user that has it in a list."""
    if _COPIES_REACH_INTO_LISTS:
        return True
    in_lists = [user for user in constant.users if constant not in (*user.args, *user.kwargs.values())]
    constant.users = dict.fromkeys([*in_lists, *constant.users])
    return len(_tags(in_lists)) <= 1


def tag_constant(constant: Node, any_tag: str) -> None:
    tags = _tags(constant.users)
    delegates = [tag for tag in tags if tag is not None]
    if not tags and constant.op == "placeholder":
        # ExecuTorch would write an unused tensor to the file; a delegate does not.
        constant.meta[TAG] = any_tag
    elif delegates and (len(tags) == 1 or (constant.op == "placeholder" and _prepare_for_copying(constant))):
        constant.meta[TAG] = delegates[0]


def _can_live_in(state: State, tag: str) -> bool:
    output = state.buffer.graph.output_node()
    returned: tuple[object, ...] = tuple(output.args[0])  # type: ignore[arg-type]
    if not state.buffer.users or _tags(state.nodes) != [tag]:
        return False
    return state.new_value is None or (
        state.new_value.op == "call_function" and returned.count(state.new_value) == 1
    )


def tag_states(states: list[State], partition: list[Node], tag: str) -> None:
    """Gives `partition` the states that only it reads and writes."""
    states = [state for state in states if _can_live_in(state, tag)]
    updates = {state.new_value for state in states if state.new_value is not None}
    outputs = [node for node in partition if _tags(node.users) not in ([tag], [])]
    # A delegate left with no output would be removed as dead code, and its updates with it.
    if updates.issuperset(outputs):
        return
    for state in states:
        state.buffer.meta[TAG] = tag
    if not _SORTS_OUTPUTS:
        tagged = [node for node in partition[0].graph.nodes if node.meta.get(TAG) == tag]
        leading = [node for node in topo_sort(tagged) if node in outputs][: len(updates)]
        if not updates.issuperset(leading):
            for state in states:
                del state.buffer.meta[TAG]
