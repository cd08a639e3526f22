"""Generating text."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from ingot import _core
from ingot._errors import BadInputError
from ingot._program import Path, Precision, load_options

if TYPE_CHECKING:
    from typing import Unpack

StopReason = Literal["stop_token", "stop_string", "max_tokens", "context_full", "cancelled"]


class GenerateOptions(TypedDict, total=False):
    """What is left out or None comes from the file. docs/language-models.md describes them."""

    max_tokens: int | None
    repetition_penalty: float | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    stop: str | Iterable[str] | None
    raw: bool | None
    ignore_stop_tokens: bool | None


def _native_options(options: GenerateOptions) -> _core.GenerateOptions:
    native = _core.GenerateOptions()
    value: Any
    for name, value in options.items():
        if name not in GenerateOptions.__annotations__:
            raise TypeError(
                f"there is no option {name!r}; there are {', '.join(GenerateOptions.__annotations__)}"
            )
        if value is None:
            continue
        if name == "stop":
            value = [_checked_text(stop) for stop in ([value] if isinstance(value, str) else value)]
        try:
            setattr(native, name, value)
        except TypeError:
            raise BadInputError(f"{name} cannot be {value!r}") from None
    return native


def _checked_text(text: str) -> str:
    try:
        str.encode(text)
    except UnicodeEncodeError as error:
        raise BadInputError(f"the text is not Unicode: it has a lone surrogate at {error.start}") from None
    return text


def _checked_ids(ids: Iterable[int]) -> list[int]:
    numbers = [operator.index(token) for token in ids]
    if wrong := [token for token in numbers if not 0 <= token < 2**31]:
        raise BadInputError(f"{wrong[0]} is no token's id")
    return numbers


class Tokenizer:
    """What a tokenizer.json describes."""

    def __init__(self, path: Path) -> None:
        self._native = _core.Tokenizer.load(os.fspath(path))

    @classmethod
    def _of(cls, native: _core.Tokenizer) -> Tokenizer:
        tokenizer = cls.__new__(cls)
        tokenizer._native = native
        return tokenizer

    def encode(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        return self._native.encode(_checked_text(text), add_special_tokens)

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        return self._native.decode(_checked_ids(ids), skip_special_tokens)


class Generation(Iterator[str]):
    """The pieces of a text, each made when it is asked for."""

    def __init__(self, native: _core.Generation) -> None:
        self._native = native

    def __next__(self) -> str:
        piece = self._native.next()
        if piece is None:
            raise StopIteration
        return piece

    def cancel(self) -> None:
        """Ends the text at its next step. Any thread may call it."""
        self._native.cancel()

    @property
    def text(self) -> str:
        """All pieces so far."""
        return self._native.text()

    @property
    def prompt_ids(self) -> list[int]:
        return self._native.prompt_ids()

    @property
    def ids(self) -> list[int]:
        """The tokens so far, with the stop token."""
        return self._native.ids()

    @property
    def stop_reason(self) -> StopReason | None:
        reason = self._native.stop_reason()
        return None if reason == "none" else cast(StopReason, reason)

    @property
    def cached_tokens(self) -> int:
        """How many tokens of the prompt the model had read before."""
        return self._native.cached_tokens()

    @property
    def first_token_ms(self) -> float:
        return self._native.first_token_ms()

    @property
    def tokens_per_s(self) -> float:
        """Of the tokens after the first."""
        return self._native.tokens_per_second()


class Chat:
    """A conversation, with a cache of its own."""

    def __init__(self, native: _core.Chat) -> None:
        self._native = native

    def send(self, message: str, **options: Unpack[GenerateOptions]) -> Generation:
        """The reply. An earlier one that has not ended is cut where it stands."""
        return Generation(self._native.send(_checked_text(message), _native_options(options)))


class LanguageModel:
    """A file from `ingot export`, or one for ExecuTorch's LLM runner.

    `tokenizer` is a tokenizer.json, for a file that has none. The other arguments are those of `ingot.load`.
    """

    def __init__(
        self,
        path: Path,
        device: object = "auto",
        *,
        tokenizer: Path | None = None,
        precision: Precision = "default",
        data: Path | Iterable[Path] = (),
        weights: Mapping[str, Any] | None = None,
    ) -> None:
        given = None if tokenizer is None else Tokenizer(tokenizer)._native
        options = load_options(device, precision, data, weights)
        self._native = _core.LanguageModel.load(os.fspath(path), options, given)
        self.tokenizer = Tokenizer._of(self._native.tokenizer())

    @property
    def device(self) -> str:
        return self._native.device

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and its continuation have together."""
        return self._native.context_length

    @property
    def has_chat_format(self) -> bool:
        return self._native.has_chat_format

    def encode(self, text: str) -> list[int]:
        """No special tokens are added."""
        return self.tokenizer.encode(text)

    def decode(self, ids: Iterable[int]) -> str:
        return self.tokenizer.decode(ids)

    def generate(self, prompt: str | Iterable[int], **options: Unpack[GenerateOptions]) -> Generation:
        """Answers a text. Continues ids, a raw text, and any text if the file has no chat format."""
        if isinstance(prompt, bytes):
            raise TypeError("the prompt must be a str or ids, not bytes")
        if isinstance(prompt, str):
            return Generation(self._native.generate(_checked_text(prompt), _native_options(options)))
        return Generation(self._native.continue_ids(_checked_ids(prompt), _native_options(options)))

    def chat(self, system: str | None = None) -> Chat:
        return Chat(self._native.chat(None if system is None else _checked_text(system)))

    def prepare(self) -> int:
        """As `Program.prepare`, and for the samplers too."""
        return self._native.prepare()

    def __repr__(self) -> str:
        return f"<ingot.LanguageModel on {self.device}: {self.context_length} tokens>"
