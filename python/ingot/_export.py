"""From a module to a file in one call. The work is in ingot.executorch, which is imported on first use."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ingot._errors import BadInputError
from ingot._program import Path, Precision
from ingot._quiet import quiet_dependencies
from ingot._report import NotDelegated

if TYPE_CHECKING:
    import torch

    Inputs = torch.Tensor | Sequence[Any]


def checked_target(path: Path) -> pathlib.Path:
    target = pathlib.Path(os.fspath(path))
    if not target.parent.is_dir():
        raise BadInputError(f"{target}: the folder {target.parent} does not exist")
    if target.is_dir() or target.suffix == ".ptd":
        raise BadInputError(f"{target}: the path must name a program file, such as model.pte")
    return target


def export(
    model: torch.nn.Module | torch.export.ExportedProgram,
    example_inputs: Inputs | Mapping[str, Inputs] | None,
    path: Path,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    decompositions: Mapping[Any, Callable[..., Any]] | None = None,
    precision: Precision = "default",
    external_weights: bool = False,
    require_full_delegation: bool = False,
) -> list[NotDelegated]:
    """Writes `model` as an ExecuTorch program that is delegated to Ingot. No GPU is needed.

    Args:
        model: A module that torch.export can trace, normally in eval mode, or what that has made of it.
        example_inputs: The arguments of `forward`, or a mapping from method names to each one's arguments.
            A buffer that one method changes and another uses is shared between them.
            An ExportedProgram needs none.
        path: The .pte file. It is replaced only once the new one is whole.
        kwargs: The keyword arguments of `forward`; by method if the inputs are.
        dynamic_shapes: As for torch.export.export; by method if the inputs are. A dim without a `max` may be
            1,024, or four times the example's size if that is more.
        decompositions: For an operator that Ingot lacks, a function that computes it with others.
        precision: What `ingot.load` uses by default; see there.
        external_weights: Put parameters and buffers, by name, into a .ptd file beside the program.
        require_full_delegation: Raise UnsupportedError if a call would stay outside the delegate.

    Returns:
        The calls that stay outside the delegate, which a NotDelegatedWarning lists as well.
    """
    target = checked_target(path)

    import torch

    from ingot.executorch import _backend, _lowering, _tracing

    options = _backend.Options(precision, target.stem if external_weights else None)
    with quiet_dependencies(), torch.no_grad():
        if isinstance(model, torch.export.ExportedProgram):
            programs = _tracing.adopt(model, example_inputs, kwargs, dynamic_shapes)
        elif isinstance(example_inputs, Mapping):
            programs = _tracing.trace_methods(model, example_inputs, kwargs or {}, dynamic_shapes or {})
        else:
            for_forward = ({"forward": given} for given in (example_inputs, kwargs, dynamic_shapes))
            programs = _tracing.trace_methods(model, *for_forward)
        program, report = _lowering.lower(
            _tracing.made_ready(programs, decompositions or {}),
            precision=options.precision,
            external_weights=options.external_weights,
            require_full_delegation=require_full_delegation,
        )
        _lowering.write(program, target)
    return report
