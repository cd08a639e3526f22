"""Changes to the graph of an exported program that keep its metadata and signature whole."""

import builtins
import contextlib
import copy
import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.export import ExportedProgram
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    TensorArgument,
)
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ingot._errors import UnsupportedError
from ingot.executorch import _sizes

_ORIGIN = ("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn")
_ARITHMETIC: dict[str, Any] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
}


def without_guards() -> contextlib.AbstractContextManager[None]:
    """On this thread, a question about a symbolic size is answered from the example and then forgotten."""
    return ShapeEnv().suppress_guards()


def graphs_of(program: ExportedProgram | GraphModule) -> list[Graph]:
    root = program if isinstance(program, GraphModule) else program.graph_module
    return [module.graph for module in root.modules() if isinstance(module, GraphModule)]


def inputs_of(program: ExportedProgram) -> Iterator[tuple[Node, InputSpec]]:
    return zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)


def stored_value(program: ExportedProgram, spec: InputSpec) -> Any:
    """The parameter, buffer or constant, if it is one."""
    return program.state_dict.get(str(spec.target), program.constants.get(str(spec.target)))


def storage_of(value: Any) -> int | None:
    """Equal for tensors, or nodes of one trace, that are views of the same memory."""
    value = value.meta.get("val") if isinstance(value, Node) else value
    is_strided = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return value.untyped_storage()._cdata if is_strided else None


def written_by(node: Node) -> list[Node]:
    """The arguments that a call changes in place."""
    written: list[Node] = []
    for index, parameter in enumerate(getattr(getattr(node.target, "_schema", None), "arguments", ())):
        if parameter.is_write:
            map_arg(
                node.args[index] if index < len(node.args) else node.kwargs.get(parameter.name),
                written.append,
            )
    return written


def written_storages(program: ExportedProgram) -> set[int | None]:
    nodes = (node for graph in graphs_of(program) for node in graph.nodes)
    return {storage_of(target) for node in nodes for target in written_by(node)} - {None}


def _follow_input_names(graph: Graph, signature: ExportGraphSignature) -> None:
    for node, spec in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        for output in signature.output_specs:
            if output.kind == OutputKind.USER_INPUT_MUTATION and output.target == spec.arg.name:
                output.target = node.name
            if output.arg.name == spec.arg.name:
                output.arg.name = node.name
        node.target = spec.arg.name = node.name


def copy_of(program: ExportedProgram) -> ExportedProgram:
    """With a graph and signature of its own, and the same weights."""
    module, signature = copy.deepcopy(program.graph_module), copy.deepcopy(program.graph_signature)
    _follow_input_names(module.graph, signature)
    module.recompile()
    return program._update(module, signature)


def rename_inputs_that_hide_builtins(program: ExportedProgram) -> None:
    """A copy of the graph renames an input such as `input`, and ExecuTorch then loses a write to it."""
    names = vars(builtins).keys() & program.graph_signature.user_inputs_to_mutate.values()
    if not names:
        return
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in names:
            node._rename(f"{node.name}_1")
    # A further trace names the inputs after these.
    call = program.module_call_graph[0].signature
    if call is not None and call.forward_arg_names:
        call.forward_arg_names = [f"{name}_1" if name in names else name for name in call.forward_arg_names]
    _follow_input_names(program.graph, program.graph_signature)


def add_constant(program: ExportedProgram, tensor: torch.Tensor, name: str) -> Node:
    pairs = list(inputs_of(program))
    position = next((i for i, (_, spec) in enumerate(pairs) if spec.kind == InputKind.USER_INPUT), len(pairs))
    with program.graph.inserting_before(list(program.graph.nodes)[position]):
        node: Node = program.graph.placeholder(f"c_{name}")
    node.target = node.name
    node.meta["val"] = _fake_mode(program.graph).from_tensor(tensor, static_shapes=True)
    program._constants = program.constants | {node.name: tensor}
    spec = InputSpec(InputKind.CONSTANT_TENSOR, TensorArgument(node.name), node.name)
    program.graph_signature.input_specs.insert(position, spec)
    return node


def finish(program: ExportedProgram) -> None:
    """Brings the signature and the code up to date."""
    returned: Any = program.graph.output_node().args[0]
    for node, spec in zip(returned, program.graph_signature.output_specs, strict=True):
        if isinstance(node, Node) and node.name != spec.arg.name:
            spec.arg = type(spec.arg)(node.name)
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            module.recompile()


def _fake_mode(graph: Graph) -> Any:
    return detect_fake_mode([node.meta.get("val") for node in graph.nodes if node.op != "output"])


class Inserter:
    """Adds calls just before one node, as if they came from its line of the model."""

    def __init__(self, before: Node, origin: Node | None = None) -> None:
        self._graph, self._before = before.graph, before
        self._origin = {key: value for key, value in (origin or before).meta.items() if key in _ORIGIN}
        self._fake_mode = _fake_mode(self._graph)

    def call(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        with self._graph.inserting_before(self._before):
            node = self._graph.call_function(target, args, kwargs)
        with self._fake_mode, without_guards(), torch.no_grad():
            value = target(*map_arg(args, lambda source: source.meta["val"]), **kwargs)
        node.meta = self._origin | {"val": value}
        return node

    def size(self, expression: Any) -> Node | int:
        """Computes a size or stride from the sizes of the graph's inputs."""
        if expression.is_number:
            return int(expression)
        name = type(expression).__name__
        if name in ("Pow", "PowByNatural") and expression.args[1].is_Integer and expression.args[1] > 0:
            return self._fold(operator.mul, [self.size(expression.args[0])] * int(expression.args[1]))
        if name in _ARITHMETIC:
            return self._fold(_ARITHMETIC[name], [self.size(operand) for operand in expression.args])
        return self._symbol(expression)

    def _fold(self, target: Any, operands: list[Node | int]) -> Node | int:
        return functools.reduce(lambda left, right: self.call(target, left, right), operands)

    def _symbol(self, symbol: Any) -> Node | int:
        # A size that comes from data is that of a tensor, or a number, computed earlier.
        earlier = [node for node in self._graph.nodes if node < self._before and _has_symbol(node, symbol)]
        source = _sizes.find_sources(earlier).get(symbol)
        if source is None:
            # A stride or offset of an input that is part of a larger tensor. It lies as the example did.
            if (example := self._fake_mode.shape_env.backed_var_to_val.get(symbol)) is not None:
                return int(example)
            raise UnsupportedError(f"its layout depends on {symbol}, which Ingot cannot compute")
        value = earlier[source.position]
        if isinstance(value.meta["val"], torch.Tensor):
            value = self.call(torch.ops.aten.sym_size.int, value, source.dim)
        value = self.call(operator.sub, value, source.offset) if source.offset else value
        return self.call(operator.floordiv, value, source.scale) if source.scale != 1 else value


def _has_symbol(node: Node, symbol: Any) -> bool:
    return any(symbol in _sizes.expression_of(size).free_symbols for size in _sizes.sizes_of(node))
