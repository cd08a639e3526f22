"""Lets a trace see the ways of changing state that torch.export misses or gets wrong."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch._subclasses import FakeTensor
from torch.nn.modules.module import register_module_buffer_registration_hook
from torch.utils._pytree import tree_map_only

from ingot._errors import UnsupportedError
from ingot.executorch._editing import storage_of


def _set_data(tensor: torch.Tensor, value: torch.Tensor) -> None:
    # `tensor.data += x` ends by assigning what is already there.
    same_layout = (value.shape, value.stride(), value.dtype) == (tensor.shape, tensor.stride(), tensor.dtype)
    if storage_of(value) != storage_of(tensor) or not same_layout:
        raise UnsupportedError("a trace cannot see `tensor.data = value`; write `tensor.data.copy_(value)`")


def _weights_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    parameters = module.named_parameters(remove_duplicate=False)
    return dict(parameters) | dict(module.named_buffers(remove_duplicate=False))


class _Call:
    """Watches the traced call of a module, as its hooks."""

    def __init__(self) -> None:
        self.patches = contextlib.ExitStack()
        self._depth = 0
        self._before: dict[str, torch.Tensor] = {}
        self._assigned: set[tuple[int, str]] = set()

    def enter(self, module: torch.nn.Module, _inputs: Any) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        self._before = _weights_of(module)
        # What is done to `tensor.data` leaves no trace, unlike what is done to `tensor.detach()`.
        data = property(lambda tensor: tensor.detach(), _set_data)
        self.patches.enter_context(mock.patch.object(FakeTensor, "data", data))
        self.patches.enter_context(register_module_buffer_registration_hook(self._note_assignment))

    def leave(self, module: torch.nn.Module, _inputs: Any, results: Any) -> Any:
        """torch.export turns `self.buffer = value` into a copy at the end, which spoils views of it."""
        self._depth -= 1
        if self._depth > 0:
            return results
        self.patches.close()
        after = _weights_of(module)
        overwritten = {
            storage_of(old)
            for name, old in self._before.items()
            if name in after and self._settle(module, name, old, after[name])
        }
        if not overwritten:
            return results
        return tree_map_only(
            torch.Tensor, lambda x: x.clone() if storage_of(x) in overwritten else x, results
        )

    def _note_assignment(self, owner: torch.nn.Module, attribute: str, _value: Any) -> None:
        self._assigned.add((id(owner._buffers), attribute))

    def _settle(self, module: torch.nn.Module, name: str, old: torch.Tensor, new: torch.Tensor) -> bool:
        path, _, attribute = name.rpartition(".")
        owner = module.get_submodule(path)
        if new is old and (id(owner._buffers), attribute) not in self._assigned:
            return False
        if attribute in owner._parameters:
            raise UnsupportedError(f"the parameter {name} is replaced by another; change it in place instead")
        if new.dtype != old.dtype or new.shape != old.shape:
            raise UnsupportedError(
                f"the buffer {name} is {old.dtype} {list(old.shape)} and is assigned {new.dtype} "
                f"{list(new.shape)}, but state keeps its dtype and shape"
            )
        setattr(owner, attribute, new.clone())
        return True


@contextlib.contextmanager
def tracing_assignments(module: torch.nn.Module) -> Iterator[None]:
    call = _Call()
    with call.patches, module.register_forward_pre_hook(call.enter), module.register_forward_hook(call.leave):
        yield
