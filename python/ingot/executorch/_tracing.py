"""Traces the methods of a module for `ingot.export`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram

from ingot._caller import warn_at_users_line
from ingot._errors import BadInputError
from ingot.executorch import _repairs, _sizes, _state
from ingot.executorch._assignments import tracing_assignments


class _MethodAsForward(torch.nn.Module):
    """torch.export traces only `forward`. Sharing the model's tables keeps its weights' names as they are."""

    def __init__(self, model: torch.nn.Module, name: str) -> None:
        super().__init__()
        for table in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
            self.__dict__[table] = model.__dict__[table]
        self.__dict__["forward"] = getattr(model, name)


def trace_methods(
    model: torch.nn.Module, inputs: Mapping[str, Any], dynamic_shapes: Mapping[str, Any]
) -> dict[str, ExportedProgram]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if not inputs:
        raise BadInputError("example_inputs names no method")
    for name in inputs:
        if not callable(getattr(model, name, None)):
            raise BadInputError(
                f"{type(model).__name__} has no method {name!r}. A mapping of example inputs is keyed by "
                "method; pass the arguments of forward as a tuple"
            )
    if not isinstance(dynamic_shapes, Mapping) or not dynamic_shapes.keys() <= inputs.keys():
        raise BadInputError(
            f"dynamic_shapes must be keyed by the same methods as the inputs: {', '.join(inputs)}"
        )

    programs = {}
    for name, arguments in inputs.items():
        module = model if name == "forward" else _MethodAsForward(model, name)
        arguments = (arguments,) if isinstance(arguments, torch.Tensor) else tuple(arguments)
        with tracing_assignments(module):
            programs[name] = torch.export.export(module, arguments, dynamic_shapes=dynamic_shapes.get(name))
        if problems := _sizes.unbounded_sizes(programs[name]):
            raise BadInputError(f"{name}: {problems[0]}")
        for problem in _sizes.unmet_bounds(programs[name], dynamic_shapes.get(name)):
            warn_at_users_line(f"{name}: {problem}", UserWarning)
        _state.use_first_name_of_tied_weights(programs[name])

    _state.separate_memory(programs)
    state = {name for program in programs.values() for name in _state.changed_names(program)}
    programs = {name: _repairs.before_functional(program, state) for name, program in programs.items()}
    # What the methods share shows only once they are functional.
    if len(programs) > 1:
        programs = {name: program.run_decompositions({}) for name, program in programs.items()}
        for program in programs.values():
            _repairs.once_functional(program, state)
    return programs
