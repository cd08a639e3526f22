"""Each family of operators at a large size, with no miniatures. The catalog names them too."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.networks import Formula, Network

Inputs = Callable[[], tuple[Tensor, ...]]


def random(*shapes: tuple[int, ...]) -> Inputs:
    return lambda: tuple(torch.randn(shape) for shape in shapes)


def indexed(shape: tuple[int, ...], extent: int, index_shape: tuple[int, ...]) -> Inputs:
    return lambda: (torch.randn(shape), torch.randint(extent, index_shape))


def sampled(image: Tensor, grid: Tensor) -> Tensor:
    return functional.grid_sample(image, grid.tanh(), align_corners=False)


SQUARE = random((4096, 4096))
IMAGES = random((16, 64, 128, 128))
FUNCTIONS: dict[str, tuple[Callable[..., Tensor], Inputs]] = {
    "add_broadcast": (torch.add, random((4096, 4096), (4096, 1))),
    "gelu": (functional.gelu, SQUARE),
    "transpose": (lambda x: x.t().contiguous(), SQUARE),
    "to_channels_last": (lambda x: x.permute(0, 2, 3, 1).contiguous(), IMAGES),
    "concatenate": (lambda *pieces: torch.cat(pieces, 1), random(*[(4096, 1000)] * 3)),
    "pad_reflect": (partial(functional.pad, pad=(2, 2, 2, 2), mode="reflect"), IMAGES),
    "sum_all": (lambda x: (x * x).mean(), SQUARE),
    "sum_rows": (lambda x: x.sum(1), SQUARE),
    "sum_columns": (lambda x: x.sum(0), SQUARE),
    "argmax": (lambda x: x.argmax(1), random((64, 151_936))),
    "softmax_long": (lambda x: x.softmax(1), random((64, 151_936))),
    "softmax_columns": (lambda x: x.softmax(0), SQUARE),
    "layer_norm": (lambda x: functional.layer_norm(x, (4096,)), SQUARE),
    "group_norm": (lambda x: functional.group_norm(x, 32), IMAGES),
    "cumsum_rows": (lambda x: x.cumsum(1), SQUARE),
    "cumsum_columns": (lambda x: x.cumsum(0), SQUARE),
    "sort_rows": (lambda x: x.sort(1).values, random((4096, 1024))),
    "sort_long": (lambda x: x.sort().values, random((1 << 22,))),
    "top_k_rows": (lambda x: x.topk(50).values, random((64, 50_000))),
    "embedding": (
        lambda table, rows: functional.embedding(rows, table),
        indexed((50_000, 1024), 50_000, (16_384,)),
    ),
    "embedding_bag": (
        lambda table, rows: functional.embedding_bag(rows, table),
        indexed((100_000, 128), 100_000, (4096, 64)),
    ),
    "gather": (lambda x, index: x.gather(1, index), indexed((4096, 4096), 4096, (4096, 1024))),
    "scatter_add": (
        lambda x, index: x[:, :100].scatter_add(1, index, x),
        indexed((256, 16_384), 100, (256, 16_384)),
    ),
    "max_pool": (lambda x: functional.max_pool2d(x, 3, 2, 1), IMAGES),
    "average_pool": (lambda x: functional.adaptive_avg_pool2d(x, 7), IMAGES),
    "resize_bilinear": (partial(functional.interpolate, scale_factor=2, mode="bilinear"), IMAGES),
    "grid_sample": (sampled, random((16, 64, 128, 128), (16, 128, 128, 2))),
    "batched_products": (torch.bmm, random((256, 512, 64), (256, 64, 512))),
}
LAYERS: dict[str, tuple[Callable[[], nn.Module], Inputs]] = {
    "convolution_1d": (lambda: nn.Conv1d(256, 256, 7, padding=3), random((8, 256, 8192))),
    "convolution_3d": (lambda: nn.Conv3d(64, 64, 3, padding=1), random((2, 64, 16, 56, 56))),
    "transposed_convolution": (lambda: nn.ConvTranspose2d(64, 64, 4, 2, 1), IMAGES),
}


def network_of(build: Callable[[], nn.Module], inputs: Inputs, _miniature: bool) -> Network:
    return Network(build(), lambda _batch: inputs())


BUILDERS: dict[str, Callable[[bool], Network]] = {
    **{
        name: partial(network_of, partial(Formula, function), inputs)
        for name, (function, inputs) in FUNCTIONS.items()
    },
    **{name: partial(network_of, *layer) for name, layer in LAYERS.items()},
}
