"""Points warnings at the user's code, however many frames of Ingot and ExecuTorch lie between."""

import sys
import warnings
from types import FrameType

_LIBRARIES = ("ingot", "executorch", "torch", "contextlib", "functools", "importlib")


def _nearest_users_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame


def nearest_users_line() -> tuple[str, int]:
    frame = _nearest_users_frame()
    return frame.f_code.co_filename, frame.f_lineno


def warn_at_users_line(message: str, category: type[Warning]) -> None:
    frame = _nearest_users_frame()
    module = frame.f_globals.get("__name__", "")
    warnings.warn_explicit(message, category, frame.f_code.co_filename, frame.f_lineno, module)
