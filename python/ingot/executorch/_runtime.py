"""Loads the delegate into the ExecuTorch runtime of this process."""

import ctypes
import importlib.metadata
import pathlib

from ingot._errors import UnsupportedError
from ingot._quiet import quiet_dependencies


def register_runtime() -> None:
    """Lets `executorch.runtime` run programs with Ingot or MPS delegates. Calling it again does nothing.

    Raises:
        UnsupportedError: Ingot was installed without the delegate for this release of ExecuTorch.
    """
    release = ".".join(importlib.metadata.version("executorch").split(".")[:2])
    library = next(pathlib.Path(__file__).parents[1].glob(f"libingot_executorch-{release}.*"), None)
    if library is None:
        raise UnsupportedError(
            f"Ingot was installed without the delegate for ExecuTorch {release}. ingot.load needs none; to "
            "build it, for ExecuTorch 1.5 or later, install Ingot from its source with: "
            "pip install --no-build-isolation -C cmake.define.INGOT_BUILD_EXECUTORCH=ON ."
        )
    # The runtime comes first, so that the delegate binds to the copy of it that Python uses.
    with quiet_dependencies():
        importlib.import_module("executorch.runtime")
    ctypes.CDLL(str(library))
