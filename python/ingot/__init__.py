"""Runs PyTorch models on any GPU from one file. Importing this package does not import torch."""

import sys as _sys

from ingot import _core, checkpoint
from ingot._core import Tensor, show_progress
from ingot._errors import BadInputError, CancelledError, DeviceError, Error, UnsupportedError
from ingot._event import Event
from ingot._export import export
from ingot._language_export import export_language_model
from ingot._language_model import Chat, Generation, LanguageModel, Tokenizer
from ingot._program import DeviceInfo, Method, Program, TensorSpec, devices, load, set_cache_dir
from ingot._recovery import to_exported_program
from ingot._report import NotDelegated, NotDelegatedWarning

__version__ = _core.version

# pip's NVRTC lies among the packages, whether or not their environment is activated.
_core.set_package_folders([folder for folder in _sys.path if isinstance(folder, str)])

__all__ = [
    "BadInputError",
    "CancelledError",
    "Chat",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Event",
    "Generation",
    "LanguageModel",
    "Method",
    "NotDelegated",
    "NotDelegatedWarning",
    "Program",
    "Tensor",
    "TensorSpec",
    "Tokenizer",
    "UnsupportedError",
    "checkpoint",
    "devices",
    "export",
    "export_language_model",
    "load",
    "set_cache_dir",
    "show_progress",
    "to_exported_program",
]
