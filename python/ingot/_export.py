"""From a module to a file in one call. The work is in ingot.executorch, which is imported on first use."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ingot._errors import BadInputError
from ingot._program import Path, Precision
from ingot._quiet import quiet_dependencies
from ingot._report import NotDelegated

if TYPE_CHECKING:
    import torch

    Inputs = torch.Tensor | Sequence[Any]


def export(
    model: torch.nn.Module,
    example_inputs: Inputs | Mapping[str, Inputs],
    path: Path,
    *,
    dynamic_shapes: Any = None,
    precision: Precision = "default",
    external_weights: bool = False,
    require_full_delegation: bool = False,
) -> list[NotDelegated]:
    """Writes `model` as an ExecuTorch program that is delegated to Ingot. No GPU is needed.

    Args:
        model: A module that torch.export can trace, normally in eval mode.
        example_inputs: The arguments of `forward`, or a mapping from method names to each one's arguments.
            A buffer that one method changes and another uses is shared between them.
        path: The .pte file. It is replaced only once the new one is whole.
        dynamic_shapes: As for torch.export.export, with a `max` for each Dim; by method if the inputs are.
        precision: What `ingot.load` uses by default; see there.
        external_weights: Put parameters and buffers, by name, into a .ptd file beside the program.
        require_full_delegation: Raise UnsupportedError if a call would stay outside the delegate.

    Returns:
        The calls that stay outside the delegate, which a NotDelegatedWarning lists as well.
    """
    target = pathlib.Path(os.fspath(path))
    if not target.parent.is_dir():
        raise BadInputError(f"{target}: the folder {target.parent} does not exist")
    if target.is_dir() or target.suffix == ".ptd":
        raise BadInputError(f"{target}: the path must name a program file, such as model.pte")
    if not isinstance(example_inputs, Mapping):
        example_inputs, dynamic_shapes = {"forward": example_inputs}, {"forward": dynamic_shapes}

    import torch

    from ingot.executorch import _backend, _lowering, _tracing

    options = _backend.Options(precision, target.stem if external_weights else None)
    with quiet_dependencies(), torch.no_grad():
        programs = _tracing.trace_methods(model, example_inputs, dynamic_shapes or {})
        program, report = _lowering.lower(
            programs,
            precision=options.precision,
            external_weights=options.external_weights,
            require_full_delegation=require_full_delegation,
        )
        _lowering.write(program, target)
    return report
