"""Questions about how a tensor lies in memory."""

from collections.abc import Sequence

import torch


def dense_order(shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The permutation that makes the tensor row-major; None if it has gaps or overlaps."""
    order = list(range(len(shape)))
    if 0 in shape:
        return order
    # Dims of one element stay where they are, so that row-major tensors need no permutation.
    moving = [dim for dim in order if shape[dim] != 1]
    expected = 1
    for place, dim in zip(reversed(moving), sorted(moving, key=strides.__getitem__), strict=True):
        if strides[dim] != expected:
            return None
        order[place] = dim
        expected *= shape[dim]
    return order


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() or dense_order(tensor.shape, tensor.stride()) is not None


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from the first to the last."""
    return (
        0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    )


def same_bytes(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether copying one to the other is copying a run of bytes."""
    return (
        first.dtype == second.dtype
        and first.shape == second.shape
        and same_signs(first, second)
        and ((first.is_contiguous() and second.is_contiguous()) or first.stride() == second.stride())
        and is_dense(first)
    )


def same_signs(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.is_neg() == second.is_neg() and first.is_conj() == second.is_conj()
