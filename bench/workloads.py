"""Single operators and short chains of them, at large sizes."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.networks import Formula, Network
from bench.wide import qwen_experts

VOCABULARY = 151_936


def on_random(function: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Network:
    return Network(Formula(function), lambda _batch: tuple(torch.randn(shape) for shape in shapes))


def product(miniature: bool) -> Network:
    side = 16 if miniature else 8192
    return Network(nn.Linear(side, side, bias=False), lambda _batch: (torch.randn(side, side),))


def causal_attention(miniature: bool) -> Network:
    shape = (2, 16, 16 if miniature else 8192, 128)
    return on_random(partial(functional.scaled_dot_product_attention, is_causal=True), *[shape] * 3)


def float32_attention(miniature: bool) -> Network:
    shape = (2, 16, 16 if miniature else 4096, 64)
    return on_random(partial(functional.scaled_dot_product_attention, is_causal=True), *[shape] * 3)


def wide_attention(miniature: bool) -> Network:
    shape = (1, 1, 16 if miniature else 16_384, 512)
    return on_random(functional.scaled_dot_product_attention, *[shape] * 3)


def few_rows(miniature: bool) -> Network:
    widths = (16, 56) if miniature else (4096, 14_336)
    layers = [nn.Linear(widths[i % 2], widths[1 - i % 2], bias=False) for i in range(8)]
    return Network(nn.Sequential(*layers), lambda batch: (torch.randn(batch, widths[0]),))


def top_k(miniature: bool) -> Network:
    return on_random(lambda logits: logits.topk(50).values, (1, 100 if miniature else VOCABULARY))


def nucleus(miniature: bool) -> Network:
    """What top-p sampling needs."""
    return on_random(
        lambda logits: logits.softmax(-1).sort(descending=True).values.cumsum(-1),
        (1, 100 if miniature else VOCABULARY),
    )


def index_add(miniature: bool) -> Network:
    rows, places = (50, 5) if miniature else (500_000, 50_000)
    return Network(
        Formula(lambda base, index, source: base.index_add(0, index, source)),
        lambda _batch: (torch.randn(places, 64), torch.randint(places, (rows,)), torch.randn(rows, 64)),
    )


def real_fft(miniature: bool) -> Network:
    return on_random(lambda x: torch.view_as_real(torch.fft.rfft(x)), (2, 16) if miniature else (512, 4096))


def experts_step(miniature: bool) -> Network:
    return qwen_experts(miniature, length=1)


BUILDERS = (
    product,
    causal_attention,
    float32_attention,
    wide_attention,
    few_rows,
    top_k,
    nucleus,
    index_add,
    real_fft,
    experts_step,
)
