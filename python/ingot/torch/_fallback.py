"""Runs an operator on the CPU, for tensors of the device."""

from typing import Any

import torch
from torch.utils._pytree import tree_map

from ingot._caller import warn_at_users_line
from ingot.torch import _schemas
from ingot.torch._layout import is_dense
from ingot.torch._memory import is_ours, move_bytes, to_device, to_host

_warned: set[str] = set()


class FallbackWarning(UserWarning):
    """An operator ran outside Ingot."""


def warn_once(name: str, message: str) -> None:
    if name not in _warned:
        warn_at_users_line(message, FallbackWarning)
        _warned.add(name)


def on_cpu(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    hosts: dict[int, torch.Tensor] = {}
    originals: dict[int, torch.Tensor] = {}
    generators: dict[torch.Generator, torch.Generator] = {}

    def bring(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == "ingot":
            return torch.device("cpu")
        if isinstance(value, torch.Generator) and value.device.type == "ingot":
            generators[value] = torch.Generator().set_state(value.get_state())
            return generators[value]
        if not isinstance(value, torch.Tensor) or not is_ours(value):
            return value
        if id(value) not in hosts:
            hosts[id(value)] = to_host(value)
            originals[id(hosts[id(value)])] = value
        return hosts[id(value)]

    def send(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.layout != torch.strided or value.is_quantized:
            raise NotImplementedError(f"{op.name()} gives a kind of tensor that the ingot device cannot hold")
        return originals[id(value)] if id(value) in originals else to_device(value)

    results = op(*tree_map(bring, args), **tree_map(bring, kwargs))
    for generator, stand_in in generators.items():
        generator.set_state(stand_in.get_state())
    for target in _schemas.written_tensors(op, args, kwargs):
        if (host := hosts.get(id(target))) is None:
            continue
        if host.shape != target.shape or host.stride() != target.stride():
            target.resize_(host.shape).copy_(host)
        elif is_dense(target) or 0 in target.stride():
            move_bytes(target, host)
        else:
            # The gaps may be another target's elements, so they are read afresh.
            move_bytes(target, to_host(target).copy_(host))
    return tree_map(send, results)
