"""Performs one call of a Function with PyTorch's functional operators."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ingot._errors import UnsupportedError

# By ScalarType code.
_DTYPES = {
    0: torch.uint8,
    1: torch.int8,
    2: torch.int16,
    3: torch.int32,
    4: torch.int64,
    5: torch.float16,
    6: torch.float32,
    7: torch.float64,
    11: torch.bool,
    15: torch.bfloat16,
}
# How and where a result is stored is no part of its value.
_STORAGE_PARAMETERS = ("layout", "device", "pin_memory", "memory_format", "non_blocking")


def _unpack_int4(packed: torch.Tensor, low_nibble_first: bool, offset: int | None = None) -> torch.Tensor:
    """In arithmetic, because shifts are not among the Core ATen operators that other backends take."""
    pairs = packed.to(torch.uint8).to(torch.int32)
    high = torch.div(pairs, 16, rounding_mode="floor")
    low = pairs - high * 16
    nibbles = torch.stack((low, high) if low_nibble_first else (high, low), dim=-1).flatten(-2)
    numbers = torch.where(nibbles < 8, nibbles, nibbles - 16) if offset is None else nibbles - offset
    return numbers.to(torch.int8)


def _same(source: Any, *_: object) -> Any:
    return source


def _copy(destination: torch.Tensor, source: torch.Tensor, *_: object) -> torch.Tensor:
    return source if source.shape == destination.shape else source.expand(destination.shape)


# What PyTorch lacks, or has only for changing storage. Each result is converted to its declared dtype.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "ingot::assign": _same,
    "ingot::unpack_int4": _unpack_int4,
    "aten::_to_copy": _same,
    "aten::copy": _copy,
    "aten::copy_": _copy,
    "aten::sym_size": torch.Tensor.size,
    "dim_order_ops::_to_dim_order_copy": _same,
    "dim_order_ops::_clone_dim_order": _same,
    "dim_order_ops::_empty_dim_order": lambda size, *_: torch.zeros(size),
    "executorch_prim::et_view": torch.reshape,
    "executorch_prim::round": round,
    "executorch_prim::ceil": math.ceil,
    "executorch_prim::trunc": math.trunc,
    **{
        f"executorch_prim::{name}": getattr(operator, name)
        for name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "eq", "gt", "lt", "ge", "le")
    },
    **{
        f"executorch_prim::{name}": getattr(torch, name)
        for name in ("sym_float", "sym_int", "sym_max", "sym_min", "sym_not", "sym_ite")
    },
}


def _value_parameters(overload: Any) -> list[tuple[str, str]]:
    return [
        (parameter.name, str(parameter.type))
        for parameter in overload._schema.arguments
        if not parameter.is_out and parameter.name not in (*_STORAGE_PARAMETERS, "dtype")
    ]


@functools.cache
def _functional_form(name: str, overload_name: str) -> tuple[list[Any], Any]:
    """The parameters that a file gives an overload, and the overload that does the same without mutation."""
    namespace, _, base = name.partition("::")
    try:
        written = getattr(getattr(getattr(torch.ops, namespace), base), overload_name or "default")
        packet = getattr(getattr(torch.ops, namespace), base.removesuffix("_") if base[:2] != "__" else base)
    except AttributeError:
        raise UnsupportedError(
            f"PyTorch has no operator {name}.{overload_name}; import its library first"
        ) from None
    parameters = [parameter for parameter in written._schema.arguments if not parameter.is_out]
    if not written._schema.is_mutable:
        return parameters, written
    wanted = _value_parameters(written)
    candidates = [getattr(packet, overload) for overload in packet.overloads()]
    for candidate in candidates:
        if not candidate._schema.is_mutable and _value_parameters(candidate) == wanted:
            return parameters, candidate
    raise UnsupportedError(f"{name}.{overload_name} has no functional form in PyTorch")


def perform(name: str, overload: str, arguments: Sequence[Any], result_dtype: torch.dtype | None) -> Any:
    if name in _SPECIAL:
        return _SPECIAL[name](*arguments)
    parameters, target = _functional_form(name, overload)
    given = {parameter.name: value for parameter, value in zip(parameters, arguments, strict=True)}
    positional, keywords = [], {}
    for parameter in target._schema.arguments:
        if parameter.name in _STORAGE_PARAMETERS and parameter.kwarg_only:
            continue
        # An out overload takes its dtype from the tensor it writes.
        value = given.get(
            parameter.name, result_dtype if parameter.name == "dtype" else parameter.default_value
        )
        if "ScalarType" in str(parameter.real_type) and isinstance(value, int):
            value = _DTYPES[value]
        if parameter.kwarg_only:
            keywords[parameter.name] = value
        else:
            positional.append(value)
    return target(*positional, **keywords)
