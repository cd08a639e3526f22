"""Rounds a weight to small integers and their scales."""

import torch
from torch import Tensor

INT4_GROUP = 32
# Where a group's largest value is put. Beyond -8 it is clipped, for finer steps among the others.
_INT4_PEAKS = (-7.0, -7.5, -8.0, -8.4, -8.8, -9.2)
_ELEMENTS_AT_ONCE = 1 << 18


def _int8_scales(groups: Tensor) -> Tensor:
    return groups.abs().amax(1, keepdim=True) / 127


def _int4_scales(groups: Tensor) -> Tensor:
    """Of several roundings, each with the scale that fits it best, that with the least squared error."""
    low, high = groups.aminmax(dim=1, keepdim=True)
    peak = torch.where(-low > high, low, high)
    relative = groups / torch.where(peak == 0, 1, peak)
    best_scale, best_gain = torch.zeros_like(peak), torch.zeros_like(peak)
    for place in _INT4_PEAKS:
        steps = (relative * place).round_().clamp_(-8, 7)
        product = (steps * groups).sum(1, keepdim=True)
        scale = product / steps.square_().sum(1, keepdim=True).clamp_(min=1)
        gain = scale * product
        best_scale = torch.where(gain > best_gain, scale, best_scale)
        best_gain = torch.maximum(gain, best_gain)
    return best_scale


def quantize(weight: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """int8 values, and a scale in the weight's dtype for each row or, with 4 bits, each group of a row."""
    width = INT4_GROUP if bits == 4 else weight.shape[-1]
    groups = weight.reshape(-1, width)
    values = torch.empty_like(groups, dtype=torch.int8)
    scales = weight.new_empty(len(groups), 1)
    rows = max(1, _ELEMENTS_AT_ONCE // width)
    for given, rounded, scale in zip(groups.split(rows), values.split(rows), scales.split(rows), strict=True):
        part = given.float()
        scale.copy_(_int4_scales(part) if bits == 4 else _int8_scales(part))
        steps = part / torch.where(scale == 0, 1, scale)
        rounded.copy_(steps.round_().clamp_(-(1 << bits - 1), (1 << bits - 1) - 1))
    return values.view(weight.shape), scales.view(*weight.shape[:-1], -1)
