"""Finds the fenced code blocks of a Markdown page."""

import re
import textwrap
from dataclasses import dataclass

FENCE = re.compile(
    r"^(?:[ \t]*<!-- (?P<mark>not run|slow): *(?P<reason>[^\n]*?) *-->\n)?"
    r"[ \t]*(?P<fence>`{3,}|~{3,})(?P<language>[^\n]*)\n(?P<code>.*?)^[ \t]*(?P=fence)[ \t]*$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    line: int
    language: str
    code: str
    reason_not_to_run: str | None
    is_slow: bool


def blocks_of(text):
    return [
        Block(
            text.count("\n", 0, match.start("code")) + 1,
            match["language"].strip(),
            textwrap.dedent(match["code"]),
            match["reason"] or None if match["mark"] == "not run" else None,
            match["mark"] == "slow",
        )
        for match in FENCE.finditer(text)
    ]
