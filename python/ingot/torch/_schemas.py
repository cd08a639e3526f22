"""What an operator's schema says about it."""

import functools
from typing import Any

import torch

from ingot import _core

_TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")


@functools.cache
def is_in_table(op: Any) -> bool:
    # The table's strides count row-major elements, and those of a real tensor count its storage.
    if op._schema.name.startswith("aten::as_strided"):
        return False
    return _core.is_known_operator(op._schema.name, op._schema.overload_name)


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op._schema.name


def is_view(op: Any) -> bool:
    return bool(op.is_view) or op._schema.name == "aten::_unsafe_view"


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument in the schema's order, with defaults filled in."""
    return {
        parameter.name: args[index]
        if index < len(args)
        else kwargs.get(parameter.name, parameter.default_value)
        for index, parameter in enumerate(op._schema.arguments)
    }


@functools.cache
def out_names(op: Any) -> tuple[str, ...]:
    return tuple(parameter.name for parameter in op._schema.arguments if parameter.is_out)


def written_tensors(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    names = [part.name for part in op._schema.arguments if part.alias_info and part.alias_info.is_write]
    if op._schema.name == "aten::native_batch_norm":  # its schema keeps quiet about these
        names += ["running_mean", "running_var"]
    arguments = by_name(op, args, kwargs)
    lists = (arguments[name] if isinstance(arguments[name], list) else [arguments[name]] for name in names)
    return [tensor for tensors in lists for tensor in tensors if tensor is not None]


@functools.cache
def number_parameters(op: Any) -> frozenset[int | str]:
    """The positions and names at which a number is an operand, rather than a dim or a size."""
    operands = [
        (index, parameter.name)
        for index, parameter in enumerate(op._schema.arguments)
        if str(parameter.type) in ("number", "Tensor", "Optional[number]")
    ]
    return frozenset(key for keys in operands for key in keys)


def _inputs_of(op: Any, ignored: tuple[str, ...]) -> list[tuple[str, str]]:
    parameters = (part for part in op._schema.arguments if not part.is_out and part.name not in ignored)
    return [(part.name, str(part.type)) for part in parameters]


@functools.cache
def functional_form(op: Any) -> Any:
    """The overload that returns what an in-place or out= one writes, or None."""
    schema = op._schema
    name = schema.name.partition("::")[2]
    if not out_names(op):
        if not name.endswith("_") or name.endswith("__") or torch.Tag.inplace_view in op.tags:
            return None
        name = name[:-1]
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    for ignored in ((), _TENSOR_OPTIONS):
        for overload in packet.overloads() if packet else ():
            other = getattr(packet, overload)
            returns = [str(part.type) for part in other._schema.returns]
            gives_tensors = returns == ["Tensor"] * (len(out_names(op)) or 1)
            if (
                gives_tensors
                and not other._schema.is_mutable
                and _inputs_of(other, ignored) == _inputs_of(op, ())
            ):
                return other
    return None


@functools.cache
def returns_tensors(op: Any) -> bool:
    return all(str(part.type) == "Tensor" for part in op._schema.returns)


def position_of(op: Any, place: int | str) -> int:
    return place if isinstance(place, int) else [part.name for part in op._schema.arguments].index(place)
