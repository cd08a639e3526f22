"""What a file holds beside the model: its tokenizer, its chat format, its stop tokens and how it samples."""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

from ingot._errors import Error, UnsupportedError
from ingot._language_export import chat_format
from ingot._language_export.decoder import Decoder
from ingot._language_model import Tokenizer

_SETTINGS_VERSION = 1
_SAMPLE = "It's 1,024 m²  wide:\n\tnaïve 你好, Привет 🙂!"


def _compact(content: Any) -> bytes:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()


def _sampling(config: Any) -> dict[str, float]:
    chosen = {"repetition_penalty": config.repetition_penalty}
    if config.do_sample:
        temperature = 1.0 if config.temperature is None else config.temperature
        chosen |= {
            "temperature": temperature,
            "top_k": config.top_k,
            "top_p": config.top_p,
            "min_p": config.min_p,
        }
    return {name: value for name, value in chosen.items() if value is not None}


class TextSettings:
    def __init__(self, tokenizer: Any) -> None:
        if getattr(tokenizer, "backend_tokenizer", None) is None:
            raise UnsupportedError(f"its tokenizer, {type(tokenizer).__name__}, has no tokenizer.json")
        self._tokenizer = tokenizer
        description = json.loads(tokenizer.backend_tokenizer.to_str())
        self._chat: dict[str, Any]
        self._ends_of_turn: list[int] = []
        try:
            derived = chat_format.derive(tokenizer)
        except chat_format.NoFormatError as error:
            self._chat = {"why_no_chat": str(error)}
        else:
            self._chat = {"chat": dataclasses.asdict(derived)}
            self._mark_structure(description["added_tokens"], derived)
        self._description = _compact(description)
        self._check_tokenizer()

    def _mark_structure(self, added_tokens: list[dict[str, Any]], derived: chat_format.ChatFormat) -> None:
        """Only special tokens are kept out of messages, and not every model calls those of its format so."""
        structure = derived.write(["", "", ""], None if derived.system_opening is None else "")
        for token in added_tokens:
            content = token["content"]
            if content.strip() and content in structure and content not in ("<think>", "</think>"):
                token["special"] = True
                if derived.assistant_to_user.lstrip().startswith(content):
                    self._ends_of_turn.append(token["id"])

    def _check_tokenizer(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tokenizer.json")
            path.write_bytes(self._description)
            try:
                ids = Tokenizer(path).encode(_SAMPLE)
            except Error as error:
                raise type(error)(str(error).removeprefix(f"{path}: ")) from None
        if ids != self._tokenizer(_SAMPLE, add_special_tokens=False).input_ids:
            raise UnsupportedError(
                f"its tokenizer, {type(self._tokenizer).__name__}, does more than its tokenizer.json says"
            )

    def named_data(self, decoder: Decoder) -> dict[str, bytes]:
        settings = {
            "version": _SETTINGS_VERSION,
            "can_rewind": decoder.can_rewind,
            "sampling": _sampling(decoder.model.generation_config),
        }
        return {"ingot.language_model": _compact(settings | self._chat), "ingot.tokenizer": self._description}

    def constant_methods(self, decoder: Decoder) -> dict[str, Any]:
        """Those that ExecuTorch's LLM runner asks."""
        given = decoder.model.generation_config.eos_token_id
        stops = [
            *(given if isinstance(given, list) else [given]),
            self._tokenizer.eos_token_id,
            *self._ends_of_turn,
        ]
        methods = {
            "get_max_seq_len": decoder.chunk if decoder.chunk > 1 else decoder.context,
            "get_max_context_len": decoder.context,
            "get_vocab_size": decoder.vocabulary,
            "get_bos_id": self._tokenizer.bos_token_id,
            "get_eos_ids": list(dict.fromkeys(stop for stop in stops if stop is not None)) or None,
            "use_kv_cache": True,
            "enable_dynamic_shape": decoder.chunk > 1,
        }
        return {name: value for name, value in methods.items() if value is not None}
