"""Turns an encoder-decoder of `transformers` into a program that generates, and runs that program.

The program has two methods, which share the weights and a key-value cache on the device:

    prefill(prompt) -> logits, position   starts a text, from a prompt of any length
    decode(token, position) -> logits     puts one token at that position

The logits are those of the next token, as [1, vocabulary], and prefill's position is where it goes.
"""

import inspect
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.cache_utils import Cache, EncoderDecoderCache, StaticLayer

import ingot


class KeyValueCache(nn.Module):
    """A static cache whose tensors are buffers, which is what makes them the program's state."""

    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__()
        config = model.config.get_text_config(decoder=True)
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self.capacity = capacity
        self.layers = nn.ModuleList(nn.Module() for _ in range(config.num_hidden_layers))
        for layer in self.layers:
            for name in ("keys", "values"):
                zeros = torch.zeros(1, heads, capacity, width, dtype=model.dtype)
                layer.register_buffer(name, zeros, persistent=False)

    def at(self, position: Tensor) -> Any:
        """The cache as `transformers` takes it, for a call that writes from `position` on."""
        views = [StaticLayer(self.capacity) for _ in self.layers]
        for view, layer in zip(views, self.layers, strict=True):
            view.keys, view.values, view.cumulative_length = layer.keys, layer.values, position.clone()
            view.device, view.is_initialized = position.device, True
        return Cache(layers=views)


def _position(index: int) -> Tensor:
    return torch.full((), index, dtype=torch.long)


class EncoderDecoder(nn.Module):
    """T5, Whisper and their like. The prompt goes to the encoder, and the decoder writes a new text."""

    prompt_mask: Tensor

    def __init__(self, model: Any, capacity: int, prompt_capacity: int) -> None:
        super().__init__()
        self.model = model
        self.cache = KeyValueCache(model, capacity)
        self.prompt_cache = KeyValueCache(model, prompt_capacity)
        self.register_buffer(
            "prompt_mask", torch.zeros(1, prompt_capacity, dtype=torch.bool), persistent=False
        )

    def prefill(self, prompt: Tensor) -> tuple[Any, Tensor]:
        encoded = self.model.get_encoder()(prompt).last_hidden_state
        length, capacity = encoded.shape[1], self.prompt_cache.capacity
        self.prompt_mask.copy_(torch.arange(capacity)[None] < length)
        padded = nn.functional.pad(encoded, (0, 0, 0, capacity - length))
        start = torch.full((1, 1), self.model.generation_config.decoder_start_token_id)
        return self._step(start, _position(0), padded, is_cached=False), _position(1)

    def decode(self, token: Tensor, position: Tensor) -> Any:
        # Only its shape is read, now that its keys and values are in the cache.
        encoded = torch.zeros(
            1, self.prompt_cache.capacity, self.model.config.d_model, dtype=self.model.dtype
        )
        return self._step(token, position, encoded, is_cached=True)

    def _step(self, token: Tensor, position: Tensor, encoded: Tensor, is_cached: bool) -> Any:
        # The constructor would branch on the length of the second cache, which tracing cannot follow.
        cache = EncoderDecoderCache(self.cache.at(position), Cache(layers=[]))
        cache.cross_attention_cache = self.prompt_cache.at(_position(0))
        cache.is_updated = dict.fromkeys(range(len(cache)), is_cached)
        # Older releases of transformers have the longer name.
        name = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        outputs = self.model(
            decoder_input_ids=token,
            encoder_outputs=(encoded,),
            attention_mask=self.prompt_mask,
            use_cache=True,
            **{name: cache},
        )
        return outputs.logits[:, -1].float()


def export(model: Any, path: Path, capacity: int) -> None:
    """Writes `model` as a program whose cache holds `capacity` tokens."""
    config = model.config
    prompt, token = torch.zeros(1, 3, dtype=torch.long), torch.zeros(1, 1, dtype=torch.long)
    dynamic_shapes = {"prefill": ({1: torch.export.Dim("length", max=capacity)},)}
    if model.main_input_name == "input_features":
        module = EncoderDecoder(model, capacity, config.max_source_positions)
        prompt = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions, dtype=model.dtype)
        dynamic_shapes = {}
    else:
        module = EncoderDecoder(model, capacity, capacity)
    methods: dict[str, Sequence[Tensor]] = {"prefill": (prompt,), "decode": (token, _position(3))}
    ingot.export(module.eval(), methods, path, dynamic_shapes=dynamic_shapes, require_full_delegation=True)


def generate(
    program: ingot.Program,
    prompt: Any,
    limit: int,
    stop: Collection[int] = (),
    forced: Sequence[int] = (),
    banned: Sequence[int] = (),
) -> Iterator[int]:
    """Up to `limit` greedy tokens that follow `prompt` and then `forced`, until one of `stop`."""
    decode = program.method("decode")
    logits, position = program.method("prefill")(np.asarray(prompt))
    unread = list(forced)
    for _ in range(limit):
        for token in unread:
            (logits,) = decode(np.array([[token]]), position)
            position += 1
        logits[0, list(banned)] = -np.inf
        token = int(logits.argmax())
        if token in stop:
            return
        yield token
        unread = [token]
