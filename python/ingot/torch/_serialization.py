"""Sends checkpoints from Apple's GPUs to this device."""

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


def _install() -> None:
    torch.serialization.register_package(_PRIORITY, lambda storage: None, _restore)
    # Files of torch 1.12 hold MPS tensors without storages, whose device no deserializer sees.
    stock: Any = torch._utils._get_restore_location

    def restore_location(device: object) -> object:
        location = stock(device)
        return "ingot" if _is_claimed(location) else location

    torch._utils._get_restore_location = restore_location


def load_mps_as_ingot(enabled: bool = True) -> None:
    """Makes torch.load put on "ingot" whatever a file's tags or a map_location would put on "mps"."""
    global _enabled, _installed
    if not _installed:
        _install()
    _enabled, _installed = enabled, True
