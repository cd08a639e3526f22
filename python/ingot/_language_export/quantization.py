"""Rounds a weight to small integers and their scales."""

import contextlib
from typing import Any

import torch
from torch import Tensor

INT4_GROUP = 32
# Where a group's largest value is put. Beyond -8 it is clipped, for finer steps among the others.
_INT4_PEAKS = (-7.0, -7.5, -8.0, -8.4, -8.8, -9.2)
_ELEMENTS_AT_ONCE = 1 << 18


def _int4_scales(groups: Tensor, importance: Tensor) -> Tensor:
    """Of several roundings, each with the scale that fits it best, that with the least weighted error."""
    low, high = groups.aminmax(dim=-1, keepdim=True)
    peak = torch.where(-low > high, low, high)
    relative = groups / torch.where(peak == 0, 1, peak)
    best_scale, best_gain = torch.zeros_like(peak), torch.zeros_like(peak)
    for place in _INT4_PEAKS:
        steps = (relative * place).round_().clamp_(-8, 7)
        weighted = steps * importance
        product = (weighted * groups).sum(-1, keepdim=True)
        scale = product / (weighted * steps).sum(-1, keepdim=True)
        gain = scale * product
        is_better = gain > best_gain  # never for a group of zeros, whose gain is NaN
        best_scale, best_gain = scale.where(is_better, best_scale), gain.where(is_better, best_gain)
    return best_scale


def quantize(weight: Tensor, bits: int, importance: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """int8 values, and a scale in the weight's dtype for each row or, with 4 bits, each group of a row.

    `importance` is the mean square of the inputs that each column is multiplied with.
    """
    columns = weight.shape[-1]
    width = INT4_GROUP if bits == 4 else columns
    groups = weight.reshape(-1, columns // width, width)
    if importance is None:
        importance = torch.ones(columns, device=weight.device)
    # A column that the sample left idle still counts a little.
    importance = importance.float() / importance.max().clamp(min=1e-20)
    importance = (importance + importance.median() / 100 + 1e-12).view(-1, width)
    values = torch.empty(groups.shape, dtype=torch.int8, device=weight.device)
    scales = weight.new_empty(*groups.shape[:2], 1)
    rows = max(1, _ELEMENTS_AT_ONCE // columns) if weight.is_cpu else len(groups)
    for given, rounded, scale in zip(groups.split(rows), values.split(rows), scales.split(rows), strict=True):
        part = given.float()
        scale.copy_(_int4_scales(part, importance) if bits == 4 else part.abs().amax(-1, keepdim=True) / 127)
        steps = part / torch.where(scale == 0, 1, scale)
        rounded.copy_(steps.round_().clamp_(-(1 << bits - 1), (1 << bits - 1) - 1))
    return values.view(weight.shape), scales.view(*weight.shape[:-1], -1)


def _importances(model: Any, tokens: Tensor) -> dict[int, Tensor]:
    """For the matrix of each linear layer, by its address, while the model reads `tokens`."""
    found = {}

    def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        if inputs and inputs[0].is_floating_point():
            squares = inputs[0].reshape(-1, inputs[0].shape[-1]).float().square().mean(0)
            if squares.isfinite().all():
                found[layer.weight.data_ptr()] = squares

    with contextlib.ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear) or type(layer).__name__ == "Conv1D":
                hooks.enter_context(layer.register_forward_pre_hook(note))
        model(tokens, use_cache=False)
    return found


class Rounding:
    """What it takes to round one model's weights."""

    def __init__(self, model: Any, bits: int, sample: Tensor) -> None:
        self.bits = bits
        self.embeddings = model.get_input_embeddings().weight
        self.importances = _importances(model, sample) if bits == 4 else {}
