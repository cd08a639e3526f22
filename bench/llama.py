"""A Llama-style model with tied embeddings and a static key-value cache."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class LlamaShape:
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    vocabulary: int
    positions: int = 512

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).type_as(x) * self.weight


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin


class Attention(nn.Module):
    key_cache: Tensor
    value_cache: Tensor

    def __init__(self, shape: LlamaShape) -> None:
        super().__init__()
        self.head_width = shape.head_width
        self.query = nn.Linear(shape.width, shape.width, bias=False)
        self.key = nn.Linear(shape.width, shape.kv_heads * shape.head_width, bias=False)
        self.value = nn.Linear(shape.width, shape.kv_heads * shape.head_width, bias=False)
        self.output = nn.Linear(shape.width, shape.width, bias=False)
        # A cache of zeros would hide a kernel that reads the wrong rows.
        cache_shape = (1, shape.kv_heads, shape.positions, shape.head_width)
        self.register_buffer("key_cache", torch.randn(cache_shape))
        self.register_buffer("value_cache", torch.randn(cache_shape))

    def split_heads(self, x: Tensor) -> Tensor:
        return x.view(1, x.shape[1], -1, self.head_width).transpose(1, 2)

    def forward(self, x: Tensor, position: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        query = rotate(self.split_heads(self.query(x)), cos, sin)
        self.key_cache.index_copy_(2, position, rotate(self.split_heads(self.key(x)), cos, sin))
        self.value_cache.index_copy_(2, position, self.split_heads(self.value(x)))
        attended = functional.scaled_dot_product_attention(
            query, self.key_cache, self.value_cache, attn_mask=mask, enable_gqa=True
        )
        result: Tensor = self.output(attended.transpose(1, 2).reshape(x.shape))
        return result


class Layer(nn.Module):
    def __init__(self, shape: LlamaShape) -> None:
        super().__init__()
        self.attention_norm = RmsNorm(shape.width)
        self.attention = Attention(shape)
        self.mlp_norm = RmsNorm(shape.width)
        self.gate = nn.Linear(shape.width, shape.mlp_width, bias=False)
        self.up = nn.Linear(shape.width, shape.mlp_width, bias=False)
        self.down = nn.Linear(shape.mlp_width, shape.width, bias=False)

    def forward(self, x: Tensor, position: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x), position, cos, sin, mask)
        normed = self.mlp_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


class Llama(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, shape: LlamaShape) -> None:
        super().__init__()
        self.positions = shape.positions
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = RmsNorm(shape.width)
        frequencies = 10_000 ** -(torch.arange(0, shape.head_width, 2) / shape.head_width)
        angles = torch.outer(torch.arange(shape.positions).float(), frequencies).repeat(1, 2)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        """Logits [1, 1, vocabulary] for the last of `token` [1, n], at `position` [n]."""
        x = self.embedding(token)
        cos, sin = self.cos[position], self.sin[position]
        mask = (torch.arange(self.positions, device=token.device) <= position[:, None])[None, None]
        for layer in self.layers:
            x = layer(x, position, cos, sin, mask)
        return functional.linear(self.norm(x[:, -1:]), self.embedding.weight)
