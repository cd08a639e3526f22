"""The report of what an export left outside the delegate."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class NotDelegated:
    """One call that stays outside Ingot's delegate."""

    operator: str
    source: str
    """"file:line" in the innermost `forward` around the call, as PyTorch records no others; or empty."""
    reason: str


class NotDelegatedWarning(UserWarning):
    """Part of a model stays outside Ingot's delegate."""


def describe(calls: Iterable[NotDelegated]) -> str:
    counts = Counter(calls)
    total = counts.total()
    lines = [f"{total} {'call was' if total == 1 else 'calls were'} not delegated to Ingot:"]
    for call in sorted(counts, key=lambda call: (call.operator, call.source)):
        place = f" at {call.source}" if call.source else ""
        repeats = f" ({counts[call]} times)" if counts[call] > 1 else ""
        lines.append(f"  {call.operator}{place}{repeats}: {call.reason}")
    return "\n".join(lines)
