"""The changes that keep a program's meaning through lowering, at the two points where they can be made."""

from collections.abc import Collection

from torch.export import ExportedProgram

from ingot.executorch import _editing, _numbers, _sizes, _slices, _state, _strides, _witnesses

_REPAIRED = "ingot_repaired"


def before_functional(program: ExportedProgram, state: Collection[str]) -> ExportedProgram:
    """For a program as it was traced, which stays as it is. `state` names what other methods change."""
    _sizes.remember(program)
    is_needed = state or _state.writes_to_inputs(program) or _strides.needs_repair(program)
    if not is_needed or _REPAIRED in program.graph_module.meta:
        return program
    program = _editing.copy_of(program)
    _state.use_first_name_of_tied_weights(program)
    _state.separate_memory({"": program})
    _state.make_buffers(program, {*state, *_state.changed_names(program)})
    _state.protect_copies(program)
    _state.isolate_updates(program)
    _strides.repair(program, is_last_chance=False)
    _editing.finish(program)
    program.graph_module.meta[_REPAIRED] = True
    return program


def once_functional(program: ExportedProgram, state: Collection[str]) -> None:
    """For a program that has just been made functional, and has not been through that twice."""
    _sizes.remember(program)
    _state.make_buffers(program, {*state, *_state.changed_names(program)})
    _editing.rename_inputs_that_hide_builtins(program)
    _strides.repair(program, is_last_chance=True)
    _state.isolate_updates(program)
    _numbers.keep_as_numbers(program.graph_module)
    _numbers.make_complex_numbers_tensors(program.graph_module)
    _slices.hide_from_passes(program)
    _witnesses.add(program)
    _editing.finish(program)


def missed(program: ExportedProgram) -> list[str]:
    """Describes what may be wrong in a program that reached the edge dialect without these."""
    parameters = [
        f"the parameter {name} is changed in place, and ExecuTorch forgets the change"
        for name in program.graph_signature.parameters_to_mutate.values()
    ]
    return (
        parameters
        + _state.lost_conversions(program)
        + _state.entangled_updates(program)
        + _strides.lost_layouts(program)
    )
