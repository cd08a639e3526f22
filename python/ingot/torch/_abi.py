"""Hands PyTorch an allocator that was compiled without it, and finds the shim that was compiled with it."""

import ctypes
import os
import re
from pathlib import Path

import torch

from ingot import _core

# In the order of TorchAllocator in python/src/torch_device.cpp.
_VIRTUAL_METHODS = ["~Allocator", "allocate", "is_simple_data_ptr", "raw_deleter", "copy_data"]
_SET_ALLOCATOR = "_ZN3c1012SetAllocatorENS_10DeviceTypeEPNS_9AllocatorEh"
_TORCH = Path(torch.__file__).parent


def virtual_methods(header: str) -> list[str]:
    """Those of c10::Allocator, in the order that the text of its header declares them."""
    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", header, flags=re.DOTALL)
    body = code.partition("struct C10_API Allocator {")[2].partition("\n};")[0]
    return re.findall(r"virtual\s[^(]*?([~\w]+)\(", body)


def check_torch() -> None:
    """Refuses a PyTorch in which the allocator would crash."""
    header = _TORCH / "include/c10/core/Allocator.h"
    has_changed = header.exists() and virtual_methods(header.read_text("utf-8")) != _VIRTUAL_METHODS
    if has_changed or not hasattr(torch._C, "_acc"):
        raise ImportError(
            f"ingot.torch does not support torch {torch.__version__}; install torch 2.11 to 2.15"
        )


def install_allocator() -> None:
    # Symbols are found in the libraries that this one depends on, wherever the installation keeps them.
    function = getattr(ctypes.CDLL(torch._C.__file__), _SET_ALLOCATOR)
    _core.torch_device.install_allocator(ctypes.cast(function, ctypes.c_void_p).value or 0)


def _load_shim() -> _core.TorchShim | None:
    release = ".".join(torch.__version__.split(".")[:2])
    library = Path(_core.__file__).with_name(f"libingot_torch-{release}.so")
    if not library.exists() or "torch_shim" in os.environ.get("INGOT_DISABLE", "").split(","):
        return None
    table = ctypes.CDLL(str(library)).ingot_torch_shim
    table.restype = ctypes.c_void_p
    return _core.TorchShim(table())


# Without one, every operator passes through Python.
shim = _load_shim()
