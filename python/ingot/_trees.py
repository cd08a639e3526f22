"""The nesting of a call's arguments and results, read from the JSON that PyTorch writes for it.

PyTorch's own reader imports whatever modules a file names, so it is not used. A class comes back only if the
process has loaded it already.
"""

import collections
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ingot._errors import BadInputError

NAMED_TUPLE = "ingot.named_tuple"
"""The kind that export gives a tuple with named fields. Its context is the class's name and the fields."""

_CONTAINERS: dict[str, Any] = {
    "builtins.tuple": tuple,
    "builtins.list": list,
    "builtins.dict": dict,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.deque": collections.deque,
}


@dataclass(frozen=True)
class Tree:
    kind: str | None
    """None for a leaf."""
    context: Any
    children: tuple["Tree", ...]

    @staticmethod
    def parse(text: str) -> "Tree":
        try:
            return _tree_of(json.loads(text)[1])
        except (ValueError, LookupError, TypeError, RecursionError):
            raise BadInputError(
                "the file does not say how the module was called; call the method with flat inputs"
            ) from None

    @property
    def leaf_count(self) -> int:
        return 1 if self.kind is None else sum(child.leaf_count for child in self.children)

    @property
    def keys(self) -> list[Any] | None:
        """What the children are called, unless they go by position."""
        context = self.context
        if self.kind == "collections.defaultdict":
            context = context["dict_context"]
        # A dataclass lists the fields that have a value, and then those that are None.
        if isinstance(context, list) and len(context) == 2 and all(isinstance(c, list) for c in context):
            context = context[0]
        is_keyed = (
            self.kind != NAMED_TUPLE and isinstance(context, list) and len(context) == len(self.children)
        )
        return context if is_keyed else None

    def leaves_of(self, value: Any, place: str) -> Iterator[Any]:
        if self.kind is None:
            yield value
            return
        keys = self.keys or range(len(self.children))
        for key, child, part in zip(keys, self.children, self._parts_of(value, place), strict=True):
            yield from child.leaves_of(part, f"{place}[{key!r}]")

    def _parts_of(self, value: Any, place: str) -> Sequence[Any]:
        keys = self.keys
        if keys is not None and isinstance(value, Mapping):
            if value.keys() != set(keys):
                raise BadInputError(f"{place} must have the keys {keys}, not {list(value)}")
            return [value[key] for key in keys]
        node = _registered(self.kind)
        parts = node.flatten_fn(value)[0] if node is not None and isinstance(value, node.type) else value
        if not isinstance(parts, tuple | list | collections.deque) or len(parts) != len(self.children):
            raise BadInputError(f"{place} must be a {self.kind} of {len(self.children)} items, as at export")
        return parts

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        parts = [child.build(leaves) for child in self.children]
        if self.kind == NAMED_TUPLE:
            return _named_tuple(self.context[0], self.context[1], parts)
        is_standard = self.kind.startswith(("builtins.", "collections."))
        if not is_standard and (node := _registered(self.kind)) is not None:
            return node.unflatten_fn(parts, self.context)
        if (keys := self.keys) is not None:
            return _CONTAINERS.get(self.kind, dict)(zip(keys, parts, strict=True))
        return _CONTAINERS.get(self.kind, tuple)(parts)


def _tree_of(entry: Any) -> Tree:
    context = entry["context"]
    if isinstance(context, str) and entry["type"] != "collections.namedtuple":
        context = json.loads(context)
    return Tree(entry["type"], context, tuple(map(_tree_of, entry["children_spec"])))


def _registered(kind: str | None) -> Any:
    """How PyTorch takes this kind apart and puts it together, if it has been told."""
    pytree = sys.modules.get("torch.utils._pytree")
    return pytree and pytree.SUPPORTED_NODES.get(pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(kind))


def _named_tuple(name: str, fields: list[str], parts: list[Any]) -> Any:
    module, _, own_name = name.rpartition(".")
    known: Any = getattr(sys.modules.get(module), "__dict__", {}).get(own_name)
    if (
        isinstance(known, type)
        and issubclass(known, tuple)
        and getattr(known, "__match_args__", ()) == tuple(fields)
    ):
        return getattr(known, "_make", known)(parts)
    return collections.namedtuple(own_name, fields, rename=True)(*parts)
