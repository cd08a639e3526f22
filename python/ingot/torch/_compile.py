"""The backend of torch.compile. A graph is one Function, unless Ingot lacks one of its operators."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node, map_arg
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

from ingot._errors import BadInputError, UnsupportedError
from ingot.torch import _schemas
from ingot.torch._builder import NotRecordableError
from ingot.torch._fallback import warn_once
from ingot.torch._graph_function import check_devices, formula_of, traced_tensors
from ingot.torch._kernels import Kernel, cache, signature
from ingot.torch._memory import aten
from ingot.torch._recorder import Recorder
from ingot.torch._whole_graph import WholeGraph

_Values = dict[Node, Any]
_DEVICE_TYPES = ("ingot", "cuda", "cpu")


def _evaluate(node: Node, values: _Values) -> None:
    args: Any = map_arg(node.args, values.__getitem__)
    kwargs: Any = map_arg(node.kwargs, values.__getitem__)
    target: Any = node.target
    values[node] = target(*args, **kwargs)


class _NodeLeftOutError(Exception):
    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node


class _Stretch:
    """Consecutive nodes that run as one kernel, which is recorded for each set of shapes and numbers."""

    def __init__(self, nodes: Sequence[Node], device: torch.device) -> None:
        self.nodes = nodes
        self._device = device
        inside = set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes if source not in inside)
        self._inputs = list(dict.fromkeys(sources))
        self._outputs = [node for node in nodes if not inside.issuperset(node.users)]

    def run(self, values: _Values) -> None:
        arguments = [values[node] for node in self._inputs]
        tensors: list[torch.Tensor] = []
        key = (self, signature(arguments, tensors))
        kernel = cache.get(key) or cache.put(key, self._record(arguments, tensors))
        values.update(zip(self._outputs, kernel([tensor.resolve_neg() for tensor in tensors]), strict=True))

    def _record(self, arguments: list[Any], tensors: list[torch.Tensor]) -> Kernel:
        recorder = Recorder()
        given = dict(zip(self._inputs, arguments, strict=True))
        metas: _Values = {}
        for node in self.nodes:
            try:
                check_devices(node.all_input_nodes, [node], self._device)
                for source in node.all_input_nodes:
                    if source not in metas:
                        metas[source] = tree_map_only(torch.Tensor, recorder.tensor_input, given[source])
                with recorder:
                    _evaluate(node, metas)
            except Exception as error:
                raise _NodeLeftOutError(node, str(error).partition("\n")[0]) from None
        return Kernel(recorder, tensors, [metas[node] for node in self._outputs], self._device)


def _use_table_operator(node: Node) -> None:
    # Ingot's layouts may differ from the traced ones, and only a reshape copes with any.
    if node.target in (aten.view.default, aten._unsafe_view.default):
        node.target = aten.reshape.default
    # PyTorch's decompositions leave these two.
    elif node.target is aten.true_divide.Tensor:
        node.target = aten.div.Tensor
    elif node.target is torch.ops.prims.convert_element_type.default:
        node.target, node.kwargs, node.args = aten._to_copy.default, {"dtype": node.args[1]}, node.args[:1]


def _has_symbols(module: GraphModule) -> bool:
    traced = [
        node.meta.get("val", node.meta.get("example_value"))
        for node in module.graph.find_nodes(op="placeholder")
    ]
    sizes = [
        size for value in traced for size in (value.shape if isinstance(value, torch.Tensor) else [value])
    ]
    return any(isinstance(size, torch.SymInt) and not isinstance(formula_of(size), int) for size in sizes)


class _CompiledGraph:
    def __init__(
        self,
        module: GraphModule,
        example_inputs: Sequence[Any],
        freezes: bool = False,
        is_backward: bool = False,
    ) -> None:
        self._boxed_call = True  # asks for the inputs as one list
        graph = module.graph
        self._placeholders = graph.find_nodes(op="placeholder")
        self._output = graph.output_node()
        self._constants = {
            node: operator.attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")
        }
        calls = [node for node in graph.nodes if node.op == "call_function"]
        for node in calls:
            _use_table_operator(node)
        devices = {tensor.device.type: tensor.device for tensor in traced_tensors(*graph.nodes)}
        self._device = next((devices[kind] for kind in _DEVICE_TYPES if kind in devices), torch.device("cpu"))
        self._steps: list[_Stretch | Node] = [_Stretch(calls, self._device)]

        self._freezes = freezes
        self._whole = None
        metadata: Any = None if is_backward else torch._guards.TracingContext.get().fw_metadata
        fixed = (
            set(metadata.static_input_indices) - set(metadata.mutated_inp_runtime_indices)
            if freezes
            else set()
        )
        # PyTorch rebuilds a result that is a view from the memory that it is given.
        gives_views = not is_backward and (
            metadata.num_outputs_aliased > 0 or any(info.mutates_metadata for info in metadata.input_info)
        )
        if gives_views:
            self._warn_unfrozen("a result is a view of an argument or of another result")
        elif calls and (fixed or _has_symbols(module)):
            self._whole = WholeGraph(graph, self._constants, self._device, sorted(fixed))

    def _warn_unfrozen(self, reason: str) -> None:
        if self._freezes:
            warn_once(reason, f"the weights of a compiled graph are not frozen: {reason}")

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, inputs: list[Any]) -> Any:
        whole = self._whole
        if whole is None:
            return self._run_in_steps(inputs)
        try:
            return whole(inputs)
        except (NotRecordableError, UnsupportedError, BadInputError) as error:
            reason = str(error)
        # If the data was at fault, this fails too.
        results = self._run_in_steps(inputs)
        self._whole = None
        self._warn_unfrozen(reason)
        return results

    def _run_in_steps(self, inputs: list[Any]) -> Any:
        values = self._constants | dict(zip(self._placeholders, inputs, strict=True))
        inputs.clear()
        steps, position = self._steps, 0
        with torch.no_grad():
            while position < len(steps):
                step = steps[position]
                try:
                    step.run(values) if isinstance(step, _Stretch) else _evaluate(step, values)
                    position += 1
                except _NodeLeftOutError as error:
                    assert isinstance(step, _Stretch)
                    steps = self._steps = [
                        *steps[:position],
                        *self._split(step, error),
                        *steps[position + 1 :],
                    ]
        return map_arg(self._output.args[0], values.__getitem__)

    def _split(self, stretch: _Stretch, error: _NodeLeftOutError) -> list[_Stretch | Node]:
        node = error.node
        op: Any = node.target
        # On Ingot's own device the operator warns for itself, if it has to leave the device.
        computes = hasattr(op, "_schema") and not (_schemas.is_random(op) or _schemas.is_view(op))
        if computes and self._device.type != "ingot" and traced_tensors(node):
            warn_once(op.name(), f"{op.name()} runs in PyTorch, which splits the compiled graph: {error}")
        position = stretch.nodes.index(node)
        before, after = stretch.nodes[:position], stretch.nodes[position + 1 :]
        steps: list[_Stretch | Node] = [_Stretch(before, self._device), node, _Stretch(after, self._device)]
        return [step for step in steps if isinstance(step, Node) or step.nodes]


@functools.cache
def _missing_operators() -> dict[Any, Any]:
    """Their decompositions. A recording finds those as it goes, but only for one set of shapes."""
    return {
        op: function
        for op, function in core_aten_decompositions().items()
        if hasattr(op, "_schema")
        and not (_schemas.is_in_table(op) or _schemas.is_random(op) or _schemas.is_view(op))
    }


def backend(
    module: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    if unknown := set(options or ()) - {"freezing"}:
        raise BadInputError(f"the ingot backend has no option {', '.join(sorted(unknown))}; it has freezing")
    freezes = bool(options and options["freezing"])
    compile_graphs = aot_autograd(
        fw_compiler=_CompiledGraph,
        bw_compiler=functools.partial(_CompiledGraph, is_backward=True),
        inference_compiler=functools.partial(_CompiledGraph, freezes=freezes),
        decompositions=_missing_operators() if freezes or _has_symbols(module) else {},
    )
    # Ingot finds attention in its plain form, and has no use for PyTorch's fused operators.
    with sdpa_kernel(SDPBackend.MATH):
        compiled: Callable[..., Any] = compile_graphs(module, example_inputs)
    return compiled
