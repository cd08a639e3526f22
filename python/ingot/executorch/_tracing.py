"""Traces the methods of a module for `ingot.export`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from ingot._errors import BadInputError


class _MethodAsForward(torch.nn.Module):
    """torch.export traces only `forward`. Sharing the model's tables keeps its weights' names as they are."""

    def __init__(self, model: torch.nn.Module, name: str) -> None:
        super().__init__()
        for table in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
            self.__dict__[table] = model.__dict__[table]
        self.__dict__["forward"] = getattr(model, name)


def _require_bounds(name: str, program: ExportedProgram) -> None:
    """ExecuTorch would take the example's size as the bound, and larger inputs would fail only when run."""
    for node in program.graph.find_nodes(op="placeholder"):
        for dim, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt) and size.node.shape_env:
                upper = size.node.shape_env.bound_sympy(size.node.expr).upper
                if not upper.is_Integer:
                    raise BadInputError(
                        f"{name}: dimension {dim} of input {node.name} is dynamic but has no upper bound; "
                        'give it one, as in torch.export.Dim("batch", max=64)'
                    )


def _use_first_name_of_tied_weights(program: ExportedProgram) -> None:
    """PyTorch picks the last of a tied weight's names, but checkpoints that keep one keep the first."""
    names = program.graph_signature.inputs_to_parameters
    first_nodes: dict[int, Node] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in names:
            first = first_nodes.setdefault(id(program.state_dict[names[node.name]]), node)
            if first is not node:
                node.replace_all_uses_with(first, lambda user: user.op != "output")
    program.graph_module.recompile()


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
        programs[name] = torch.export.export(module, arguments, dynamic_shapes=dynamic_shapes.get(name))
        _require_bounds(name, programs[name])
        _use_first_name_of_tied_weights(programs[name])
    if len(programs) > 1:
        programs = {name: program.run_decompositions({}) for name, program in programs.items()}
    return programs
