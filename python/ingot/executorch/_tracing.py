"""Traces the methods of a module for `ingot.export`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export._tree_utils import reorder_kwargs
from torch.utils._pytree import tree_flatten_with_path, tree_leaves, tree_map_only

from ingot._caller import warn_at_users_line
from ingot._errors import BadInputError
from ingot.executorch import _calling, _editing, _repairs, _sizes, _state
from ingot.executorch._assignments import tracing_assignments
from ingot.executorch._detection import tracing_batched_nms, with_bounded_nms
from ingot.executorch._recurrent import KeepingLoops


class _MethodAsForward(torch.nn.Module):
    """torch.export traces only `forward`. Sharing the model's tables keeps its weights' names as they are."""

    def __init__(self, model: torch.nn.Module, name: str) -> None:
        super().__init__()
        for table in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
            self.__dict__[table] = model.__dict__[table]
        self.__dict__["forward"] = getattr(model, name)


def _as_tuple(arguments: Any) -> tuple[Any, ...]:
    return (arguments,) if isinstance(arguments, torch.Tensor) else tuple(arguments or ())


def _without_repeats(examples: Any) -> Any:
    """A trace would read just one of two inputs whose example is the same tensor."""
    tensors = [leaf for leaf in tree_leaves(examples) if isinstance(leaf, torch.Tensor)]
    repeated = {key for key, count in Counter(map(id, tensors)).items() if count > 1}
    if not repeated:
        return examples
    return tree_map_only(torch.Tensor, lambda x: x.clone() if id(x) in repeated else x, examples)


def _trace(module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> ExportedProgram:
    args, kwargs = _as_tuple(args), dict(kwargs or {})
    _calling.register_dataclasses((args, kwargs))
    args, kwargs = _without_repeats((args, kwargs))
    with (
        tracing_assignments(module),
        _calling.registering_results(module),
        tracing_batched_nms(),
        KeepingLoops(),
    ):
        return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)


def trace_methods(
    model: torch.nn.Module,
    inputs: Mapping[str, Any],
    kwargs: Mapping[str, Any],
    dynamic_shapes: Mapping[str, Any],
) -> dict[str, ExportedProgram]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(
            f"the model must be a torch.nn.Module or an ExportedProgram, not {type(model).__name__}"
        )
    if not inputs:
        raise BadInputError("example_inputs names no method")
    for name in inputs:
        if not callable(getattr(model, name, None)):
            raise BadInputError(
                f"{type(model).__name__} has no method {name!r}. A mapping of example inputs is keyed by "
                "method; pass the arguments of forward as a tuple, or as kwargs="
            )
    for what, by_method in {"kwargs": kwargs, "dynamic_shapes": dynamic_shapes}.items():
        if not isinstance(by_method, Mapping) or not by_method.keys() <= inputs.keys():
            raise BadInputError(
                f"{what} must be keyed by the same methods as the inputs: {', '.join(inputs)}"
            )

    programs = {}
    for name, arguments in inputs.items():
        module = model if name == "forward" else _MethodAsForward(model, name)
        programs[name] = _trace(module, arguments, kwargs.get(name), dynamic_shapes.get(name))
        for problem in _sizes.unmet_bounds(programs[name], dynamic_shapes.get(name)):
            warn_at_users_line(f"{name}: {problem}", UserWarning)
    return programs


def adopt(
    program: ExportedProgram, args: Any, kwargs: Any, dynamic_shapes: Any
) -> dict[str, ExportedProgram]:
    """For a program that the user has traced. Example inputs are only checked against it."""
    if dynamic_shapes is not None or isinstance(args, Mapping):
        raise BadInputError(
            "an ExportedProgram is one method whose shapes are settled; give those to torch.export"
        )
    if (args := _as_tuple(args)) or kwargs:
        try:
            in_order = reorder_kwargs(dict(kwargs or {}), program.call_spec.in_spec)
            program._check_input_constraints(tree_flatten_with_path((args, in_order))[0])
        except (RuntimeError, ValueError) as error:
            raise BadInputError(f"the example inputs do not suit the ExportedProgram: {error}") from None
    return {"forward": _editing.copy_of(program)}


def made_ready(
    programs: dict[str, ExportedProgram], decompositions: Mapping[Any, Any]
) -> dict[str, ExportedProgram]:
    """Traced methods as the partitioner needs them."""
    for program in programs.values():
        _sizes.bound_by_default(program)
        _state.use_first_name_of_tied_weights(program)
    _state.separate_memory(programs)
    state = {name for program in programs.values() for name in _state.changed_names(program)}
    programs = {
        name: _repairs.before_functional(with_bounded_nms(program), state)
        for name, program in programs.items()
    }
    # What the methods share shows only once they are functional.
    if len(programs) > 1 or decompositions:
        table = {
            overload: function for key, function in decompositions.items() for overload in _overloads(key)
        }
        programs = {name: program.run_decompositions(dict(table)) for name, program in programs.items()}
        for program in programs.values():
            _repairs.once_functional(program, state)
    return programs


def _overloads(operator: Any) -> list[Any]:
    operator = getattr(operator, "_opoverload", operator)
    if isinstance(operator, torch._ops.OpOverloadPacket):
        overloads = (getattr(operator, name) for name in operator.overloads())
        return [overload for overload in overloads if not overload._schema.is_mutable]
    if not isinstance(operator, torch._ops.OpOverload):
        raise BadInputError(
            f"decompositions is keyed by operators, such as torch.ops.aten.i0, not by {operator!r}"
        )
    return [operator]
