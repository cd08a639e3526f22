"""Wraps a Function in a module that interprets it, for torch.export to trace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils.dlpack import from_dlpack

from ingot import _core
from ingot._core import Call, Kind, Variable, VariableId
from ingot._errors import UnsupportedError
from ingot._recovery.operators import perform

Values = dict[int, Any]


def _dtype(variable: Variable) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, variable.dtype)
    return dtype


def _resolve(argument: _core.Argument, values: Values) -> Any:
    if isinstance(argument, VariableId):
        return values[argument.index]
    return [_resolve(item, values) for item in argument] if isinstance(argument, list) else argument


def _calls_within(block: Sequence[Call]) -> Iterator[Call]:
    for call in block:
        yield call
        for inner in call.blocks:
            yield from _calls_within(inner)


def _changes_first_argument(call: Call) -> bool:
    return call.name.endswith("_") and not call.name.endswith("__")


def _assigned_in(block: Sequence[Call]) -> set[int]:
    targets: list[Any] = []
    for call in _calls_within(block):
        targets += call.results + call.arguments[:1] * _changes_first_argument(call)
    return {target.index for target in targets}


def _read_in(block: Sequence[Call]) -> set[int]:
    pending = [argument for call in _calls_within(block) for argument in call.arguments]
    indices = set()
    while pending:
        argument = pending.pop()
        if isinstance(argument, VariableId):
            indices.add(argument.index)
        elif isinstance(argument, list):
            pending += argument
    return indices


class _Interpreter:
    def __init__(self, variables: list[Variable]) -> None:
        self._variables = variables

    def run(self, block: Sequence[Call], values: Values) -> None:
        for call in block:
            if call.name == "ingot::if":
                self._run_if(call, values)
            elif call.blocks:
                raise UnsupportedError("a method with a loop cannot be recovered")
            else:
                self._run_operator(call, values)

    def _run_operator(self, call: Call, values: Values) -> None:
        targets: list[Any] = call.results or call.arguments[:1] * _changes_first_argument(call)
        dtype = _dtype(self._variables[targets[0].index]) if targets else None
        result = perform(call.name, call.overload, _resolve(call.arguments, values), dtype)
        results = result if isinstance(result, list | tuple) else [result]
        for target, value in zip(targets, results, strict=False):
            values[target.index] = self._as_declared(value, self._variables[target.index])
        changed = call.arguments[0] if _changes_first_argument(call) else None
        if isinstance(changed, VariableId):
            values[changed.index] = values[targets[0].index]

    @staticmethod
    def _as_declared(value: Any, variable: Variable) -> Any:
        if variable.kind != Kind.Tensor:
            return value.item() if isinstance(value, torch.Tensor) else value
        if not isinstance(value, torch.Tensor):
            return torch.full(variable.shape, value, dtype=_dtype(variable))
        return value if value.dtype == _dtype(variable) else value.to(_dtype(variable))

    def _run_if(self, call: Call, values: Values) -> None:
        condition = _resolve(call.arguments[0], values)
        if isinstance(condition, bool):
            self.run(call.blocks[0 if condition else 1], values)
            return
        first, second = (_assigned_in(block) for block in call.blocks)
        results = sorted((first & second) | ((first | second) & values.keys()))
        operands = sorted((_read_in([call]) | set(results)) & values.keys())
        operands = [index for index in operands if isinstance(values[index], torch.Tensor | torch.SymInt)]

        def branch(block: Sequence[Call]) -> Any:
            def run(*arguments: Any) -> tuple[Any, ...]:
                inner = values | dict(zip(operands, arguments, strict=True))
                self.run(block, inner)
                # A branch of torch.cond may not return one of its operands.
                return tuple(inner[index].clone(memory_format=torch.contiguous_format) for index in results)

            return run

        if isinstance(condition, torch.Tensor) and condition.numel() != 1:
            condition = condition.all()
        branches = [branch(block) for block in call.blocks]
        outcome = torch.ops.higher_order.cond(
            condition, *branches, tuple(values[index] for index in operands)
        )
        values.update(zip(results, outcome, strict=True))


class RecoveredMethod(torch.nn.Module):
    def __init__(self, function: _core.Function) -> None:
        super().__init__()
        variables = function.variables
        states = {state.index for state in function.states}
        names: dict[int, str] = {}
        for index, variable in enumerate(variables):
            stored = _core.stored_value(variable)
            if stored is not None:
                names[index] = self._register(index, variable, from_dlpack(stored), index in states)
            elif index in states:
                zeros = torch.zeros(variable.shape, dtype=_dtype(variable))
                names[index] = self._register(index, variable, zeros, is_state=True)

        # A closure, because torch.export would try to look inside attributes.
        def forward(*inputs: Any) -> tuple[Any, ...]:
            held = dict(self.named_parameters()) | dict(self.named_buffers())
            values = {index: held[name] for index, name in names.items()}
            values.update(zip((variable.index for variable in function.inputs), inputs, strict=True))
            _Interpreter(variables).run(function.body, values)
            changed = {index: values[index] for index in states if values[index] is not held[names[index]]}
            outputs = _resolve(function.outputs, values)
            if changed:
                # An output or a new value may view a buffer that is about to be overwritten.
                outputs = [value.clone() if isinstance(value, torch.Tensor) else value for value in outputs]
                for index, value in {index: value.clone() for index, value in changed.items()}.items():
                    held[names[index]].copy_(value)
            return tuple(outputs)

        self.forward = forward

    def _register(self, index: int, variable: Variable, tensor: torch.Tensor, is_state: bool) -> str:
        """Keeps the name that the file has, where that is free. Returns the name."""
        owner: torch.nn.Module = self
        *path, leaf = variable.name.split(".")
        for part in path:
            if part and not hasattr(owner, part):
                owner.add_module(part, torch.nn.Module())
            owner = owner._modules.get(part) or self
        name = variable.name
        if not leaf or hasattr(owner, leaf) or (path and owner is self):
            name = leaf = f"{'state' if is_state else 'constant'}_{index}"
            owner = self
        if tensor.is_floating_point() and not is_state:
            owner.register_parameter(leaf, torch.nn.Parameter(tensor, requires_grad=False))
        else:
            owner.register_buffer(leaf, tensor)
        return name


def _example(variable: Variable) -> Any:
    if variable.kind != Kind.Tensor:
        raise UnsupportedError(
            "a method that takes a Python number cannot be recovered: its value is not stored"
        )
    return torch.zeros(variable.shape, dtype=_dtype(variable))


def _dynamic_dims(variable: Variable) -> dict[int, Any] | None:
    """The file marks a tensor as dynamic, not its dims; tracing finds which of them can vary."""
    if not variable.dynamic:
        return None
    return {dim: Dim.AUTO(max=bound) for dim, bound in enumerate(variable.shape) if bound > 1}


def export_function(function: _core.Function) -> ExportedProgram:
    variables = function.variables
    inputs = [variables[variable.index] for variable in function.inputs]
    dims = tuple(_dynamic_dims(variable) for variable in inputs)
    examples = tuple(_example(variable) for variable in inputs)
    return torch.export.export(
        RecoveredMethod(function), examples, dynamic_shapes=(dims,) if any(dims) else None
    )
