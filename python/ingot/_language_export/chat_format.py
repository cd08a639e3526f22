"""Derives the text round each message from a chat template, so that the engine needs no template language."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

_SYSTEM, _FIRST, _REPLY, _SECOND = "Sxqzv", "Uxqzv", "Axqzv", "Vxqzv"
_END_OF_REASONING = "</think>"
_SAMPLES = (
    ["Hello"],
    ["  Two\nlines. ", " Yes.\n", "Ünd 你好 🙂?"],
    ["1", "2", "3", "4", "5", "6", "7"],
    ["Why?", f"<think>\nHm.\n{_END_OF_REASONING}\n\nBecause.", "Oh."],
)


class NoFormatError(Exception):
    """The template does more than put fixed text round the messages."""


@dataclass(frozen=True)
class ChatFormat:
    """The fields and `write` are those of src/text/chat_format.h."""

    opening: str
    user_to_reply: str
    user_to_assistant: str
    assistant_to_user: str
    trims_user: bool
    trims_assistant: bool
    end_of_reasoning: str | None
    system_opening: str | None = None
    system_to_user: str | None = None
    trims_system: bool = False

    def write(self, messages: list[str], system: str | None) -> str:
        text = self.opening
        if system is not None:
            text = (
                f"{self.system_opening}{system.strip() if self.trims_system else system}{self.system_to_user}"
            )
        for index, message in enumerate(messages):
            if index % 2 == 0:
                text += message.strip() if self.trims_user else message
                text += self.user_to_reply if index == len(messages) - 1 else self.user_to_assistant
                continue
            if self.end_of_reasoning and self.end_of_reasoning in message:
                message = message.rpartition(self.end_of_reasoning)[2].lstrip("\n")
            text += (message.strip() if self.trims_assistant else message) + self.assistant_to_user
        return text


def _render(tokenizer: Any, messages: list[str], system: str | None = None) -> str:
    turns = [] if system is None else [("system", system)]
    turns += zip(cycle(("user", "assistant")), messages, strict=False)
    conversation = [{"role": role, "content": content} for role, content in turns]
    try:
        return str(tokenizer.apply_chat_template(conversation, add_generation_prompt=True, tokenize=False))
    except Exception as error:  # a template can raise whatever it likes
        raise NoFormatError(f"its chat template fails: {error}") from error


def _between(text: str, *marks: str) -> list[str]:
    pieces = []
    for mark in marks:
        if text.count(mark) != 1:
            raise NoFormatError("its chat template does not show each message once")
        piece, _, text = text.partition(mark)
        pieces.append(piece)
    return [*pieces, text]


def _verified(derived: ChatFormat, tokenizer: Any, system: str | None) -> ChatFormat:
    if any(derived.write(sample, system) != _render(tokenizer, sample, system) for sample in _SAMPLES):
        raise NoFormatError("its chat template does more than put fixed text round each message")
    return derived


def derive(tokenizer: Any) -> ChatFormat:
    if not tokenizer.chat_template:
        raise NoFormatError("the model has no chat template")
    plain = _render(tokenizer, [_FIRST, _REPLY, _SECOND])
    opening, user_to_assistant, assistant_to_user, user_to_reply = _between(plain, _FIRST, _REPLY, _SECOND)

    def changes_nothing(first: str, reply: str) -> bool:
        return _render(tokenizer, [first, reply, _SECOND]) == plain

    drops_reasoning = changes_nothing(_FIRST, f"<think>Hm{_END_OF_REASONING}{_REPLY}")
    derived = ChatFormat(
        opening,
        user_to_reply,
        user_to_assistant,
        assistant_to_user,
        trims_user=changes_nothing(f" {_FIRST} ", _REPLY),
        trims_assistant=changes_nothing(_FIRST, f" {_REPLY} "),
        end_of_reasoning=_END_OF_REASONING if drops_reasoning else None,
    )
    _verified(derived, tokenizer, None)
    try:
        with_system = _render(tokenizer, [_FIRST], _SYSTEM)
        before, after, _ = _between(with_system, _SYSTEM, _FIRST)
        trims = _render(tokenizer, [_FIRST], f" {_SYSTEM} ") == with_system
        return _verified(
            replace(derived, system_opening=before, system_to_user=after, trims_system=trims),
            tokenizer,
            " Be brief.\n",
        )
    except NoFormatError:
        return derived  # the engine refuses a system message, and says why
