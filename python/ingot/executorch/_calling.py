"""Keeps in the file what a method's arguments and results are called, and how they are nested."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from ingot._trees import NAMED_TUPLE, Tree
from ingot.executorch import _sizes


@dataclasses.dataclass
class _NamedTuple:
    """Stands for any class of named tuples, whose fields PyTorch would not write down."""

    parts: list[Any]
    name_and_fields: list[Any]


pytree.register_pytree_node(
    _NamedTuple,
    lambda named: (named.parts, named.name_and_fields),
    lambda parts, context: _NamedTuple(list(parts), context),
    serialized_type_name=NAMED_TUPLE,
)


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _storable(spec: Any) -> Any:
    """With containers that need no registering to be written."""
    if spec.is_leaf():
        return spec
    children = [_storable(spec.child(index)) for index in range(spec.num_children)]
    kind = spec.type if isinstance(spec.type, type) else spec.context
    if issubclass(kind, tuple) and (fields := getattr(kind, "__match_args__", None)) is not None:
        return pytree.TreeSpec(_NamedTuple, [_full_name(kind), list(fields)], children)
    same = pytree.TreeSpec(spec.type, spec.context, children)
    try:
        pytree.treespec_dumps(same)
    except (NotImplementedError, TypeError):
        return pytree.TreeSpec(tuple, None, children)
    return same


def make_storable(program: ExportedProgram) -> None:
    """For a program that is traced no more."""
    call = program.module_call_graph[0].signature
    if call is not None:
        call = dataclasses.replace(call, in_spec=_storable(call.in_spec), out_spec=_storable(call.out_spec))
        program.module_call_graph[0] = dataclasses.replace(program.module_call_graph[0], signature=call)


def register_dataclasses(values: Any) -> None:
    for value in pytree.tree_leaves(values):
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            if type(value) not in pytree.SUPPORTED_NODES:
                torch.export.register_dataclass(type(value), serialized_type_name=_full_name(type(value)))
            register_dataclasses(value)


@contextlib.contextmanager
def registering_results(module: torch.nn.Module) -> Iterator[None]:
    with module.register_forward_hook(lambda _module, _inputs, results: register_dataclasses(results)):
        yield


def _paths(tree: Tree, prefix: str, keys: Sequence[Any] | None = None) -> list[str]:
    if tree.kind is None:
        return [prefix]
    keys = keys or (tree.context[1] if tree.kind == NAMED_TUPLE else tree.keys) or range(len(tree.children))
    return [
        path
        for key, child in zip(keys, tree.children, strict=False)
        for path in _paths(child, f"{prefix}.{key}" if prefix else str(key))
    ]


def names_spec(program: ExportedProgram) -> list[Any]:
    """The record that docs/blob-format.md describes."""
    call = program.module_call_graph[0].signature
    if call is None or not call.forward_arg_names:
        return []
    arguments, results = (
        Tree.parse(pytree.treespec_dumps(_storable(spec))) for spec in (call.in_spec, call.out_spec)
    )
    positional, keywords = arguments.children
    parameters = [
        _sizes.as_the_user_wrote(name) for name in call.forward_arg_names[: len(positional.children)]
    ]
    inputs = _paths(positional, "", parameters) + _paths(keywords, "")

    signature = program.graph_signature
    by_node = dict(zip(signature.user_inputs, inputs, strict=False))
    changed = [spec for spec in signature.output_specs if spec.kind == OutputKind.USER_INPUT_MUTATION]
    is_named = results.keys or results.kind == NAMED_TUPLE
    outputs = [by_node.get(str(spec.target), "") for spec in changed] + _paths(
        results, "" if is_named else "output"
    )
    lines = [
        "".join(f"{' '.join(name.split())}\t" for name in names) for names in (parameters, inputs, outputs)
    ]
    values = (
        getattr(spec.arg, "value", 0) for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT
    )
    lines.append(json.dumps([value for value in values if isinstance(value, str | None)]))
    return [
        CompileSpec("ingot_method_names", "".join(f"{line}\n" for line in lines).encode(errors="replace"))
    ]
