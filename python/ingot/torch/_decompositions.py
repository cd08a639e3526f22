"""Operators that the table lacks, in terms of those it has: the few below, and otherwise PyTorch's own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

aten: Any = torch.ops.aten
Decomposition = Callable[..., Any]

# Tried before the table. One that returns NotImplemented leaves the call to it.
OVERRIDES: dict[Any, Decomposition] = {}


def decomposition_of(op: Any) -> Decomposition | None:
    if op is aten._scaled_dot_product_flash_attention_for_cpu.default:
        return None  # PyTorch's gives a wrong second result, which only export never reads
    if op._can_decompose():
        return op.decompose  # type: ignore[no-any-return]
    # PyTorch's decompositions may end in its "prims", each of which names the ATen code that computes it.
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


def _override(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    def add(function: Decomposition) -> Decomposition:
        OVERRIDES.update(dict.fromkeys(ops, function))
        return function

    return add


@_override(aten.native_batch_norm.default, aten._native_batch_norm_legit.default)
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> Any:
    if not training or mean is None or variance is None:
        return NotImplemented
    *results, new_mean, new_variance = aten._native_batch_norm_legit_functional(
        x, weight, bias, mean, variance, training, momentum, eps
    )
    mean.copy_(new_mean)
    variance.copy_(new_variance)
    return tuple(results)


@_override(aten.native_dropout.default)
def _dropout(x: Tensor, probability: float, train: bool | None) -> Any:
    if train is False or probability == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - probability)
    return x * kept * (0.0 if probability == 1 else 1 / (1 - probability)), kept


@_override(aten._index_put_impl_.default)
def _index_put(
    x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, unsafe: bool = False
) -> Any:
    return aten.index_put_(x, indices, values, accumulate)


@_override(aten.equal.default)
def _equal(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool((first == second).all())


@_override(aten.nonzero.default)
def _nonzero(x: Tensor) -> Tensor:
    flags = x.reshape(-1) != 0
    count = int(flags.sum())
    # The zero elements all go to one spare place at the end.
    places = torch.where(flags, flags.cumsum(0) - 1, count)
    positions = places.new_empty(count + 1).scatter(0, places, torch.arange(len(flags), device=x.device))[
        :count
    ]
    if count == 0 or x.dim() == 0:
        return positions.new_empty(count, x.dim())
    return torch.stack(
        [positions // math.prod(x.shape[dim + 1 :]) % size for dim, size in enumerate(x.shape)], 1
    )


@_override(aten.index.Tensor)
def _index_with_masks(x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    expanded: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype != torch.bool or index.dim() == 0:
            expanded.append(index)
        elif index.shape != x.shape[len(expanded) : len(expanded) + index.dim()]:
            raise IndexError(
                f"a mask of shape {list(index.shape)} does not fit a tensor of shape {list(x.shape)}"
            )
        else:
            expanded += index.nonzero().unbind(1)
    unchanged = all(new is old for new, old in zip(expanded, indices, strict=False))
    return NotImplemented if unchanged else aten.index(x, expanded)


@_override(aten.masked_select.default)
def _masked_select(x: Tensor, mask: Tensor) -> Any:
    if mask.dtype != torch.bool:
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1)[mask.reshape(-1)]


@_override(aten.avg_pool2d_backward.default)
def _average_pool_backward(
    gradient: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    kernel, stride, padding = ((given * 2)[:2] for given in (kernel, stride or kernel, padding))
    ones = x.new_ones(1, 1, *x.shape[-2:])
    window = (kernel, stride, padding, ceil_mode, count_include_pad)
    share = aten.avg_pool2d(ones, *window, divisor) / aten.avg_pool2d(ones, *window, 1)
    planes = gradient.reshape(-1, 1, *gradient.shape[-2:]) * share
    spread = aten.convolution(
        planes, x.new_ones(1, 1, *kernel), None, stride, [0, 0], [1, 1], True, [0, 0], 1
    )
    edges = [(-padding[dim], x.shape[dim] + padding[dim] - spread.shape[dim]) for dim in (-1, -2)]
    result: Tensor = aten.constant_pad_nd(spread, [*edges[0], *edges[1]])
    return result.reshape(x.shape)


@_override(aten._adaptive_avg_pool2d_backward.default)
def _adaptive_average_pool_backward(gradient: Tensor, x: Tensor) -> Tensor:
    def shares(dim: int) -> Tensor:
        """What each output takes of each input along `dim`."""
        inputs, outputs = x.shape[dim], gradient.shape[dim]
        source = torch.arange(inputs, device=x.device)
        target = torch.arange(outputs, device=x.device)[:, None]
        inside = ((source + 1) * outputs > target * inputs) & (source * outputs < (target + 1) * inputs)
        return inside.to(x.dtype) / inside.sum(1, keepdim=True)

    return shares(-2).t() @ gradient @ shares(-1)
