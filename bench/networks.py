"""What the benchmark knows of a model, and helpers to build one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn


@dataclass
class Network:
    module: nn.Module  # returns one tensor
    make_inputs: Callable[[int], tuple[Tensor, ...]]  # for a batch size
    # Factors for the random weights whose names end so, where the model's own would be of another size.
    scales: dict[str, float] = field(default_factory=dict)


def images(side: int) -> Callable[[int], tuple[Tensor, ...]]:
    return lambda batch: (torch.randn(batch, 3, side, side),)


def tokens(vocabulary: int, length: int) -> Callable[[int], tuple[Tensor, ...]]:
    return lambda batch: (torch.randint(vocabulary, (batch, length)),)


class FirstOutput(nn.Module):
    """Gives a model of Transformers or Diffusers the signature of the others."""

    def __init__(self, model: nn.Module, *keywords: str, **options: Any) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords or ("input_ids",)
        self.options = options

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        named = dict(zip(self.keywords, (first, *others), strict=True))
        output: Tensor = self.model(**named, **self.options)[0]
        return output


class Formula(nn.Module):
    """A function without weights."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)
