"""The API of ExecuTorch's MPS backend, with its arguments and defaults, writing Ingot delegates.

One line at the top of an old script lets its imports stand, and its programs run:

    import ingot.compat.mps; ingot.compat.mps.install()
"""

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from ingot._deprecation import warn_deprecated
from ingot._errors import UnsupportedError
from ingot._program import Precision
from ingot._quiet import quiet_dependencies
from ingot.compat._loaders import redirect_loaders
from ingot.executorch import IngotBackend, IngotPartitioner, register_runtime
from ingot.executorch._backend import Options

# isort: split
# After ingot.executorch, which imports ExecuTorch without its noise.
from executorch.exir.backend.backend_details import BackendDetails
from executorch.exir.backend.compile_spec_schema import CompileSpec

__all__ = ["MPSBackend", "MPSPartitioner", "install"]

warn_deprecated("ingot.compat.mps", since="0.1", instead="ingot.export or ingot.executorch")

_OLD_PACKAGE = "executorch.backends.apple.mps"


def _precision(compile_specs: list[Any]) -> Precision:
    use_fp16 = True
    for spec in compile_specs:
        if spec.key == "use_fp16":
            use_fp16 = bool(bytes(spec.value)[0])
    return "fp16" if use_fp16 else "default"


class MPSPartitioner(IngotPartitioner):
    """`compile_specs` may hold CompileSpec("use_fp16", bytes([flag])), which is on when it is missing."""

    def __init__(self, compile_specs: list[Any]) -> None:
        warn_deprecated("MPSPartitioner", since="0.1", instead="ingot.executorch.IngotPartitioner")
        super().__init__(precision=_precision(compile_specs))
        self.compile_specs = compile_specs


class MPSBackend(BackendDetails):  # type: ignore[misc]
    """What `to_backend("MPSBackend", program, compile_specs)` finds."""

    @staticmethod
    def preprocess(edge_program: Any, compile_specs: list[Any]) -> Any:
        warn_deprecated("MPSBackend", since="0.1", instead="ingot.executorch.IngotBackend")
        return IngotBackend.preprocess(edge_program, Options(_precision(compile_specs)).to_specs())


def _add_module(name: str, *exports: type, is_package: bool = False) -> None:
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=is_package))
    vars(module).update({export.__name__: export for export in exports})
    parent, _, child = name.rpartition(".")
    setattr(importlib.import_module(parent), child, module)
    sys.modules[name] = module


@functools.cache
def _let_programs_run() -> None:
    try:
        with quiet_dependencies():
            bindings = importlib.import_module("executorch.extension.pybindings.portable_lib")
    except ImportError:
        return  # this ExecuTorch can only export, and says so to a script that asks for more
    try:
        register_runtime()
    except (UnsupportedError, OSError) as error:
        if "MPSBackend" not in bindings._get_registered_backend_names():
            redirect_loaders(bindings, str(error))


def install() -> None:
    """Makes executorch.backends.apple.mps importable, and lets ExecuTorch's runtime run what it exports.

    Whichever of the two ExecuTorch still has itself is left alone.
    """
    _let_programs_run()
    if _OLD_PACKAGE in sys.modules or importlib.util.find_spec(_OLD_PACKAGE):
        return
    _add_module(_OLD_PACKAGE, MPSBackend, is_package=True)
    _add_module(f"{_OLD_PACKAGE}.mps_preprocess", MPSBackend, CompileSpec)
    _add_module(f"{_OLD_PACKAGE}.partition", MPSPartitioner, is_package=True)
    _add_module(f"{_OLD_PACKAGE}.partition.mps_partitioner", MPSPartitioner, MPSBackend, CompileSpec)
