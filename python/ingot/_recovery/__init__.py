"""From a program file back to PyTorch. PyTorch is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ingot import _core
from ingot._program import Path, as_paths
from ingot._quiet import quiet_dependencies

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def to_exported_program(
    path: Path, method: str | None = None, *, data: Path | Iterable[Path] = ()
) -> ExportedProgram:
    """Recovers a method of an MPS, Ingot or undelegated .pte file, with its weights, as ATen operators.

    The result takes the method's inputs and returns a tuple of its outputs, both flat. It needs nothing of
    Ingot's, and can be lowered to any other backend.

    Args:
        method: By default "forward" or, if there is none, the first method.
        data: The .ptd files that hold the program's external weights.
    """
    function = _core.read_method(os.fspath(path), method or "", as_paths(data))

    from ingot._recovery.module import export_function

    with quiet_dependencies():
        return export_function(function)
