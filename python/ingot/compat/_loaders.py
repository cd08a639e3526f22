"""Lets ExecuTorch's Python loaders run programs for Ingot where its delegate was not built."""

import functools
import mmap
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import ingot
from ingot._caller import warn_at_users_line

_BACKEND_NAMES = (b"IngotBackend", b"MPSBackend")


def _call(method: ingot.Method, inputs: Any = (), clone_outputs: bool = True) -> list[Any]:
    import torch

    outputs = method(*inputs) if isinstance(inputs, list | tuple) else method(inputs)
    return [item if isinstance(item, bool | int | float) else torch.as_tensor(item) for item in outputs]


class _Method:
    def __init__(self, method: ingot.Method, describe: Callable[[], Any]) -> None:
        self.call = functools.partial(_call, method)
        self.method_meta = describe

    def __call__(self, *arguments: Any, **options: Any) -> list[Any]:
        return self.call(*arguments, **options)


class _Loaded:
    """ExecuTorch's module or program, which still describes the file, while Ingot runs it."""

    def __init__(self, original: Any, program: ingot.Program) -> None:
        self._original = original
        self._program = program

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def load_method(self, method_name: str) -> _Method:
        return _Method(self._program.method(method_name), lambda: self._original.method_meta(method_name))

    def run_method(self, method_name: str, inputs: Any = (), clone_outputs: bool = True) -> list[Any]:
        return _call(self._program.method(method_name), inputs)

    def forward(self, inputs: Any = (), clone_outputs: bool = True) -> list[Any]:
        return self.run_method("forward", inputs)

    __call__ = forward


def _is_for_ingot(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return any(name in source for name in _BACKEND_NAMES)
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(name) >= 0 for name in _BACKEND_NAMES)


def _redirected(load: Callable[..., Any], reason: str) -> Callable[..., Any]:
    def load_with_ingot(*arguments: Any, **options: Any) -> Any:
        original = load(*arguments, **options)
        source = arguments[0] if arguments else options.get("path") or options["buffer"]
        if not _is_for_ingot(source):
            return original
        warn_at_users_line(f"ingot.load runs this program in place of ExecuTorch: {reason}", UserWarning)
        data = [path for path in (*arguments[1:2], options.get("data_path")) if isinstance(path, str)]
        return _Loaded(original, ingot.load(source, os.environ.get("INGOT_DEVICE") or "auto", data=data))

    return load_with_ingot


def redirect_loaders(bindings: ModuleType, reason: str) -> None:
    """`bindings` is ExecuTorch's portable_lib, which `executorch.runtime` calls too."""
    for name in ("_load_for_executorch", "_load_program"):
        for loader in (name, f"{name}_from_buffer"):
            setattr(bindings, loader, _redirected(getattr(bindings, loader), reason))
