"""Sends checkpoints from Apple's GPUs to this device."""

import functools
import pickletools
import zipfile
from typing import Any

import torch

# Between the CPU's deserializer and that of MPS. Each priority may be used once.
_PRIORITY = 17
_enabled = False
_installed = False


def _is_claimed(location: object) -> bool:
    return _enabled and str(location) in ("mps", "mps:0")


def _restore(storage: Any, location: str) -> Any:
    return storage.to(device=torch.device("ingot", 0)) if _is_claimed(location) else None


def _has_mps_tensors(file: Any) -> bool:
    """Of a TorchScript archive. PyTorch has the errors for anything else."""
    position = file.tell() if hasattr(file, "tell") else None
    try:
        with zipfile.ZipFile(file) as archive:
            pickles = [name for name in archive.namelist() if name.endswith(("/data.pkl", "/constants.pkl"))]
            texts = (text for name in pickles for _, text, _ in pickletools.genops(archive.read(name)))
            return any(_is_claimed(text) for text in texts)
    except (OSError, ValueError, zipfile.BadZipFile):
        return False
    finally:
        if position is not None:
            file.seek(position)


def _install() -> None:
    torch.serialization.register_package(_PRIORITY, lambda storage: None, _restore)
    # Files of torch 1.12 hold MPS tensors without storages, whose device no deserializer sees.
    stock: Any = torch._utils._get_restore_location

    def restore_location(device: object) -> object:
        location = stock(device)
        return "ingot" if _is_claimed(location) else location

    torch._utils._get_restore_location = restore_location
    # TorchScript reads its files in C++, past both.
    stock_jit_load: Any = torch.jit.load

    @functools.wraps(stock_jit_load)
    def jit_load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        if _is_claimed(map_location) or (map_location is None and _enabled and _has_mps_tensors(f)):
            map_location = "ingot"
        return stock_jit_load(f, map_location, *args, **kwargs)

    torch.jit.load = jit_load


def load_mps_as_ingot(enabled: bool = True) -> None:
    """Makes torch.load and torch.jit.load put on "ingot" what tags or a map_location would put on "mps"."""
    global _enabled, _installed
    if not _installed:
        _install()
    _enabled, _installed = enabled, True
