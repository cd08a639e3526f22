"""PyTorch's symbolic sizes as the postfix expressions of a file (include/ingot_internal/function.h)."""

import functools
from collections.abc import Mapping
from typing import Any

from ingot import _core
from ingot._core import SizeTerm, TermKind
from ingot._errors import UnsupportedError

# By the name of the class in SymPy or PyTorch. Those with more than two operands associate.
_BINARY = {
    "Add": TermKind.Add,
    "Mul": TermKind.Multiply,
    "FloorDiv": TermKind.FloorDivide,
    "CleanDiv": TermKind.FloorDivide,
    "Mod": TermKind.Modulo,
    "PythonMod": TermKind.Modulo,
    "IntTrueDiv": TermKind.Divide,
    "FloatTrueDiv": TermKind.Divide,
    "Pow": TermKind.Power,
    "PowByNatural": TermKind.Power,
    "FloatPow": TermKind.Power,
    "Min": TermKind.Min,
    "Max": TermKind.Max,
    "Equality": TermKind.Equal,
    "Unequality": TermKind.NotEqual,
    "StrictLessThan": TermKind.Less,
    "LessThan": TermKind.LessEqual,
    "And": TermKind.And,
    "Or": TermKind.Or,
}
_UNARY = {
    "Not": TermKind.Not,
    "floor": TermKind.Floor,
    "FloorToInt": TermKind.Floor,
    "ceiling": TermKind.Ceil,
    "CeilToInt": TermKind.Ceil,
    "TruncToInt": TermKind.Trunc,
    "TruncToFloat": TermKind.Trunc,
    "RoundToInt": TermKind.Round,
}


def _number(value: float) -> list[SizeTerm]:
    return [SizeTerm(TermKind.Number, number=value)]


def _terms(expression: Any, symbols: Mapping[Any, int]) -> list[SizeTerm]:
    name = type(expression).__name__
    if expression in symbols:
        return [SizeTerm(TermKind.Symbol, symbols[expression])]
    if name in ("BooleanTrue", "BooleanFalse"):
        return _number(float(bool(expression)))
    if expression.is_Number:
        return _number(float(expression))
    if name in ("StrictGreaterThan", "GreaterThan"):
        return _terms(expression.reversed, symbols)
    operands = [
        _terms(operand, symbols)
        for operand in (expression.as_ordered_terms() if name == "Add" else expression.args)
    ]
    if name in ("ToFloat", "Identity"):
        return operands[0]
    if name == "OpaqueUnaryFn_sqrt":
        return [*operands[0], *_number(0.5), SizeTerm(TermKind.Power)]
    if name in _UNARY:
        return [*operands[0], SizeTerm(_UNARY[name])]
    if name in _BINARY:
        return functools.reduce(lambda left, right: [*left, *right, SizeTerm(_BINARY[name])], operands)
    raise UnsupportedError(f"a file cannot hold the operation {name}")


def postfix(expression: Any, symbols: Mapping[Any, int]) -> list[SizeTerm]:
    """`symbols` gives the position of each symbol, or of a larger part that counts as one."""
    terms = _terms(expression, symbols)
    if len(terms) > _core.most_size_terms:
        raise UnsupportedError(f"a file cannot hold an expression of {len(terms)} terms")
    return terms
