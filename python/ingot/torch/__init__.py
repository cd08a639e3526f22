"""Importing this makes "ingot" a PyTorch device and a backend of torch.compile. See docs/torch-device.md."""

from ingot.torch._fallback import FallbackWarning
from ingot.torch._registration import register
from ingot.torch._serialization import load_mps_as_ingot

__all__ = ["FallbackWarning", "load_mps_as_ingot"]

register()
