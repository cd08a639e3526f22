"""Calls a method as the module that it came from was called."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingot import _core, _interop
from ingot._errors import BadInputError
from ingot._trees import Tree


class ModuleCall:
    """What `Program.module` returns."""

    def __init__(self, run: Callable[..., Sequence[Any]], calling: _core.CallingConvention) -> None:
        self._run = run
        self._fixed_inputs = calling.fixed_inputs
        # A file that was not exported for Ingot does not have them.
        self._fixed_values = dict(
            zip(calling.fixed_inputs, json.loads(calling.fixed_values or "[]"), strict=False)
        )
        self._absent_outputs = calling.absent_outputs
        self._changed_inputs = calling.changed_inputs
        self._results = Tree.parse(calling.output_tree)
        arguments = Tree.parse(calling.input_tree).children
        if len(arguments) != 2:
            raise BadInputError("the file does not tell positional from keyword arguments; use the flat call")
        positional, keywords = arguments
        names = calling.parameters[: len(positional.children)]
        names += [f"argument {position}" for position in range(len(names), len(positional.children))]
        self._positional = names
        self._parameters = dict(
            zip([*names, *(keywords.keys or [])], positional.children + keywords.children, strict=True)
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs = self._inputs_of(self._bind(args, kwargs))
        outputs = list(self._run(*inputs))
        for position in self._absent_outputs:
            outputs.insert(position, None)
        changed_count = len(outputs) - self._results.leaf_count
        for output, position in self._changed_inputs.items():
            if output < changed_count:
                _overwrite(inputs[position], outputs[output])
        return self._results.build(iter(outputs[changed_count:]))

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self._positional, args, strict=False))
        problems = [f"{name} is given twice" for name in kwargs if name in given]
        problems += [f"it has no parameter {name}" for name in kwargs if name not in self._parameters]
        given |= kwargs
        if len(args) > len(self._positional):
            problems.append(f"it takes {len(self._positional)} arguments by position, not {len(args)}")
        problems += [f"{name} is missing" for name in self._parameters if name not in given]
        if problems:
            raise BadInputError(
                f"the module was exported with ({', '.join(self._parameters)}): {problems[0]}"
            )
        return given

    def _inputs_of(self, given: dict[str, Any]) -> list[Any]:
        leaves = [
            (name, leaf)
            for name, tree in self._parameters.items()
            for leaf in tree.leaves_of(given[name], name)
        ]
        inputs = []
        for position, (name, leaf) in enumerate(leaves):
            if position not in self._fixed_inputs:
                inputs.append(leaf)
            elif not isinstance(leaf, str | None) or leaf != self._fixed_values.get(position, leaf):
                was = (
                    repr(self._fixed_values[position])
                    if position in self._fixed_values
                    else "a string or None"
                )
                raise BadInputError(f"{name} was {was} at export, and must stay so")
        return inputs


def _overwrite(target: Any, value: Any) -> None:
    value = _interop.converter_like([target])(_interop.view(value))
    if isinstance(target, np.ndarray):
        target[...] = value
    elif (torch := sys.modules.get("torch")) is not None and isinstance(target, torch.Tensor):
        target.detach().copy_(value)
    else:
        raise BadInputError("an input that the model changes must be a torch tensor or a NumPy array")
