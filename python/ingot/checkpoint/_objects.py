"""What stands in for the classes and instances that a pickle names."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Global:
    """The name of a class, function or constant. It is never imported."""

    module: str
    name: str


@dataclass(eq=False)
class Object:
    """An instance, as the steps that would make it. Saving it writes the same steps."""

    callable: Any
    arguments: tuple[Any, ...] = ()
    uses_new: bool = False
    state: Any = None
    items: list[Any] = field(default_factory=list)
    entries: dict[Any, Any] = field(default_factory=dict)
