"""A model of `transformers` as one step over a cache."""

import copy
import inspect
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import cache_utils, masking_utils

_ATTENTION = "ingot"
_LONGEST_CHUNK = 512


def _attention(
    _module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """The library's own would repeat the keys and values of each group, or branch on the length."""
    result = nn.functional.scaled_dot_product_attention(
        query, key, value, mask, scale=scaling, enable_gqa=True
    )
    return result.transpose(1, 2).contiguous(), None


def _mask(**arguments: Any) -> Any:
    return masking_utils.sdpa_mask(**arguments | {"allow_is_causal_skip": False})


def _choose_implementations(model: Any) -> None:
    transformers.AttentionInterface.register(_ATTENTION, _attention)
    transformers.AttentionMaskInterface.register(_ATTENTION, _mask)
    config = model.config.get_text_config(decoder=True)
    is_plain = model._supports_sdpa and not getattr(config, "attn_logit_softcapping", None)
    model.set_attn_implementation(
        _ATTENTION if is_plain and model._can_set_attn_implementation() else "eager"
    )
    for module in model.modules():
        # These kinds change their frequencies only beyond the context that Source allows.
        if getattr(module, "rope_type", None) in ("dynamic", "longrope"):
            module.rope_type = "default"


def _empty_cache(config: Any, context: int) -> Any:
    """Sliding layers keep every position too, and leave the window to the mask. So a text can be rewound."""
    cache = cache_utils.StaticCache(config, max_cache_len=context)
    for index, layer in enumerate(cache.layers):
        if type(layer) is cache_utils.StaticSlidingWindowLayer:
            cache.layers[index] = cache_utils.StaticLayer(context)
        elif isinstance(layer, cache_utils.LinearAttentionAndStaticSlidingWindowAttentionLayer):
            cache.layers[index] = cache_utils.LinearAttentionAndStaticFullAttentionLayer(
                context, layer.number_of_states
            )
    return cache


def _is_counter(attribute: str) -> bool:
    return attribute.startswith("cumulative_length")


class Decoder(nn.Module):
    """`forward(tokens, position)` reads tokens from that position on, and gives the logits of the next."""

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        _choose_implementations(model)
        self.model = model
        self.context = context
        parameters = inspect.signature(model.forward).parameters
        names = [name for name in ("cache", "past_key_values", "cache_params") if name in parameters]
        if not names:
            raise TypeError("it takes no cache")
        self._cache_argument = names[0]
        self._options = {"use_cache": True} | (
            {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        )

        # The layers learn their shapes from a first token.
        self._cache = _empty_cache(model.config, context)
        self.vocabulary = self._logits(
            torch.zeros(1, 1, dtype=torch.long, device=model.device), self._cache
        ).shape[-1]
        self.state = nn.ModuleList(self._as_buffers(layer) for layer in self._cache.layers)
        self.can_rewind = not any(
            isinstance(layer, cache_utils.LinearAttentionCacheLayerMixin) for layer in self._cache.layers
        )
        # A recurrent layer has other code for several tokens than for one, and a trace follows only one.
        self.chunk = min(context, _LONGEST_CHUNK) if self.can_rewind else 1

    @staticmethod
    def _as_buffers(layer: Any) -> nn.Module:
        """Takes the tensors out of a layer of the cache. Buffers are what becomes the program's state."""
        buffers = nn.Module()
        for attribute, value in list(vars(layer).items()):
            for key, tensor in list(value.items()) if isinstance(value, dict) else [("", value)]:
                if isinstance(tensor, Tensor) and not _is_counter(attribute):
                    buffers.register_buffer(f"{attribute}{key}", torch.zeros_like(tensor), persistent=False)
                    if isinstance(value, dict):
                        value[key] = None
                    else:
                        setattr(layer, attribute, None)
        return buffers

    def _cache_at(self, position: Tensor) -> Any:
        cache = copy.copy(self._cache)
        cache.layers = [copy.copy(layer) for layer in cache.layers]
        for layer, buffers in zip(cache.layers, self.state, strict=True):
            for attribute, value in list(vars(layer).items()):
                if isinstance(value, dict):
                    value = {key: getattr(buffers, f"{attribute}{key}", item) for key, item in value.items()}
                    # ExecuTorch's runner starts a new text by going back to position 0, and by nothing else.
                    for state in filter(torch.is_tensor, value.values()):
                        state.masked_fill_(position == 0, 0)
                elif _is_counter(attribute):
                    value = position.clone()
                setattr(layer, attribute, buffers._buffers.get(attribute, value))
        return cache

    def _logits(self, tokens: Tensor, cache: Any) -> Any:
        return self.model(input_ids=tokens, **{self._cache_argument: cache}, **self._options).logits

    def forward(self, tokens: Tensor, position: Tensor) -> Any:
        return self._logits(tokens, self._cache_at(position.reshape(())))[:, -1].float()

    def read(self, tokens: Tensor) -> Any:
        """The logits after a text, of which the last token goes alone. It leaves the state empty."""
        pieces = [*tokens[:, :-1].split(self.chunk, dim=1), tokens[:, -1:]]
        position = torch.zeros(1, dtype=torch.long, device=tokens.device)
        for piece in pieces:
            logits = self(piece, position)
            position = position + piece.shape[1]
        for buffer in self.state.buffers():
            buffer.zero_()
        return logits
