"""Copies to, from and within the device."""

from typing import Any

import torch

from ingot.torch import _eager
from ingot.torch._layout import is_dense, same_bytes, same_signs, span
from ingot.torch._memory import aten, is_ours, move_bytes, to_device, to_host, with_signs_of

_COMPOSITE = torch._C.DispatchKey.CompositeExplicitAutograd
# Gaps of up to this many elements are downloaded too, which beats compiling a kernel to skip them.
_SMALL_GAPS = 1 << 20


def _upload(target: torch.Tensor, host: torch.Tensor) -> None:
    staged = with_signs_of(target, torch.empty_like(target, device="cpu")).copy_(host)
    if is_dense(target):
        move_bytes(target, staged)
    else:
        _eager.run(aten.copy_.default, target, to_device(staged))


def copy(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    reachable = all(tensor.is_cpu or is_ours(tensor) for tensor in (source, target))
    if source._is_zerotensor():
        target.zero_()
    elif reachable and same_bytes(source, target):
        move_bytes(target, source)
    elif not is_ours(target):
        has_gaps = span(source.shape, source.stride()) > source.numel() + _SMALL_GAPS
        target.copy_(to_host(source.contiguous() if has_gaps else source))
    elif not is_ours(source):
        _upload(target, source)
    elif same_signs(source, target):
        _eager.answer(aten.copy_.default, target, source)
    else:
        _upload(target, to_host(source))
    return target


def to_copy(tensor: torch.Tensor, **options: Any) -> Any:
    # PyTorch would want pinned memory for a copy that does not block.
    return aten._to_copy.default._op_dk(_COMPOSITE, tensor, **{**options, "non_blocking": False})


def item(tensor: torch.Tensor) -> Any:
    return to_host(tensor).item()
