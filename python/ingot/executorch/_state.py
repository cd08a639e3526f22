"""Keeps what a method writes in place from changing its meaning in PyTorch's and ExecuTorch's passes."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Node

from ingot._errors import UnsupportedError
from ingot.executorch import _editing, _nodes, _sizes
from ingot.executorch._editing import Inserter, storage_of

aten = torch.ops.aten
_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION, OutputKind.USER_INPUT_MUTATION)


def changed_names(program: ExportedProgram) -> set[str]:
    """Of the parameters, buffers and constants that the method changes, before or after it is functional."""
    written = _editing.written_storages(program)
    names = {spec.target for node, spec in _editing.inputs_of(program) if storage_of(node) in written}
    names |= {spec.target for spec in program.graph_signature.output_specs if spec.kind in _UPDATES[:2]}
    return {name for name in names if name is not None}


def _replace_value(program: ExportedProgram, spec: InputSpec, value: torch.Tensor) -> None:
    """Leaves the tables alone, for the caller's program may have the same ones."""
    if spec.target in program.state_dict:
        program._state_dict = program.state_dict | {str(spec.target): value}
    else:
        program._constants = program.constants | {str(spec.target): value}


def make_buffers(program: ExportedProgram, names: Collection[str]) -> None:
    """ExecuTorch keeps the changes to a buffer, and to nothing else."""
    for node, spec in _editing.inputs_of(program):
        if spec.target in names and spec.kind in (InputKind.PARAMETER, InputKind.CONSTANT_TENSOR):
            spec.kind, spec.persistent = InputKind.BUFFER, spec.kind == InputKind.PARAMETER
            _replace_value(program, spec, _editing.stored_value(program, spec).detach())
            node.meta["val"] = node.meta["val"].detach()
    for output in program.graph_signature.output_specs:
        if output.kind == OutputKind.PARAMETER_MUTATION:
            output.kind = OutputKind.BUFFER_MUTATION


def use_first_name_of_tied_weights(program: ExportedProgram) -> None:
    """PyTorch picks the last of a tied weight's names, but checkpoints that keep one keep the first."""
    first_nodes: dict[int, Node] = {}
    for node, spec in _editing.inputs_of(program):
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
            first = first_nodes.setdefault(id(_editing.stored_value(program, spec)), node)
            if first is not node:
                node.replace_all_uses_with(first, lambda user: user.op != "output")
    program.graph_module.recompile()


def _overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    if storage_of(first) != storage_of(second) or first.dtype != second.dtype:
        return storage_of(first) == storage_of(second)
    marks = torch.zeros(first.untyped_storage().nbytes() // first.element_size(), dtype=torch.bool)
    marks.as_strided(first.shape, first.stride(), first.storage_offset()).fill_(True)
    return bool(marks.as_strided(second.shape, second.stride(), second.storage_offset()).any())


def separate_memory(programs: Mapping[str, ExportedProgram]) -> None:
    """In a file each tensor has its own memory. Refuses a model that relies on two having the same."""
    used: dict[str, torch.Tensor] = {}
    written: set[str] = set()
    for program in programs.values():
        changed = changed_names(program)
        for node, spec in _editing.inputs_of(program):
            if node.users and storage_of(value := _editing.stored_value(program, spec)) is not None:
                used[str(spec.target)] = value
                written |= changed & {str(spec.target)}
    for name, other in itertools.product(sorted(written), used):
        if name != other and _overlap(used[name], used[other]):
            raise UnsupportedError(
                f"{name} and {other} overlap in memory, and one of them is changed in place. Keep only the "
                "larger as a buffer, and take the view in the method"
            )
    # PyTorch cannot make a method functional if it writes to memory that two of its inputs have, used or not.
    for program in programs.values():
        changed, specs = changed_names(program), program.graph_signature.input_specs
        owners = Counter(storage_of(_editing.stored_value(program, spec)) for spec in specs)
        for spec in specs:
            if (
                spec.target in changed
                and owners[storage_of(value := _editing.stored_value(program, spec))] > 1
            ):
                _replace_value(program, spec, value.detach().clone())


def _has_type_of(new: Node, old: Node) -> bool:
    first, second = new.meta["val"], old.meta["val"]
    shapes = [[_sizes.expression_of(size) for size in tensor.shape] for tensor in (first, second)]
    return first.dtype == second.dtype and shapes[0] == shapes[1]


def _copies_into_inputs(program: ExportedProgram) -> list[Node]:
    inputs = {storage_of(node) for node, _ in _editing.inputs_of(program)}
    return [
        node
        for graph in _editing.graphs_of(program)
        for node in graph.find_nodes(op="call_function", target=aten.copy_.default)
        if storage_of(node) in inputs and getattr(node.args[1], "target", None) is not aten.copy.default
    ]


def writes_to_inputs(program: ExportedProgram) -> bool:
    """Weights and buffers are inputs too."""
    written = _editing.written_storages(program)
    return bool(_updates(program)) or any(
        storage_of(node) in written for node, _ in _editing.inputs_of(program)
    )


def protect_copies(program: ExportedProgram) -> None:
    """PyTorch puts `x` for `buffer` after `buffer.copy_(x)`, so `x` must have its shape, dtype and layout."""
    for node in _copies_into_inputs(program):
        node.update_arg(1, Inserter(node).call(aten.copy.default, *node.args[:2]))


def _updates(program: ExportedProgram) -> dict[int, Node]:
    """For each position among the outputs that holds a new value, the input that takes it."""
    inputs = {
        (spec.kind == InputKind.USER_INPUT, spec.target or node.name): node
        for node, spec in _editing.inputs_of(program)
    }
    return {
        position: inputs[spec.kind == OutputKind.USER_INPUT_MUTATION, str(spec.target)]
        for position, spec in enumerate(program.graph_signature.output_specs)
        if spec.kind in _UPDATES
    }


def _viewed_input(node: Any) -> Node | None:
    """The input whose memory the value may have, once ExecuTorch has dropped calls that do nothing."""
    while isinstance(node, Node) and node.op == "call_function":
        is_view = getattr(node.target, "is_view", False) or _nodes.is_getitem(node)
        if not is_view and (not _nodes.moves_data(node) or _nodes.is_fresh_copy(node)):
            return None
        node = node.all_input_nodes[0]
    return node if isinstance(node, Node) else None


def lost_conversions(program: ExportedProgram) -> list[str]:
    """Describes the `copy_` calls that PyTorch dropped before `protect_copies` could be applied."""
    returned: Any = program.graph.output_node().args[0]
    return [
        f"PyTorch has dropped the broadcast or cast of a copy_ into {spec.target}, so reading it later in "
        "the same call gives the source instead"
        for position, old in _updates(program).items()
        if not _has_type_of(returned[position], old)
        and (spec := program.graph_signature.output_specs[position])
    ]


def entangled_updates(program: ExportedProgram) -> list[str]:
    """Describes the outputs that `isolate_updates` would have mended."""
    updates, specs = _updates(program), program.graph_signature.output_specs
    returned: Any = program.graph.output_node().args[0]
    return [
        f"{specs[position].target or 'an output'} takes the old value of {source.name}, which ExecuTorch may "
        "have overwritten by then"
        for position, value in enumerate(returned)
        if (source := _viewed_input(value))
        and source in updates.values()
        and updates.get(position) is not source
    ]


def isolate_updates(program: ExportedProgram) -> None:
    """Makes each new value the result of a call that reads the old one and serves no other output.

    ExecuTorch writes the new values back one after another, which spoils any that is just another's old
    value. Nor does it hand a delegate a buffer that is only overwritten, or whose new value is an input or
    another output too. The call added is `where(True, new, old)`, which Ingot drops when it compiles.
    """
    updates, output = _updates(program), program.graph.output_node()
    returned: list[Any] = list(output.args[0])
    for position, new in enumerate(returned):
        if position not in updates:
            if _viewed_input(new) in updates.values():
                returned[position] = Inserter(output, new).call(aten.clone.default, new)
            continue
        old = updates[position]
        is_alone = returned.count(new) == 1 and _viewed_input(new) is None
        if is_alone and old.users and _has_type_of(new, old) and _nodes.computes(new):
            continue
        insert, dtype = Inserter(output, new), old.meta["val"].dtype
        if new.meta["val"].dtype != dtype:
            new = insert.call(aten._to_copy.default, new, dtype=dtype)
        always = insert.call(aten.full.default, [], True, dtype=torch.bool)
        returned[position] = insert.call(aten.where.self, always, new, old)
    output.args = (tuple(returned),)
