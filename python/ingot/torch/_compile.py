"""The backend of torch.compile. A graph is one Function, unless Ingot lacks one of its operators."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node, map_arg
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only

from ingot.torch import _schemas
from ingot.torch._fallback import warn_once
from ingot.torch._kernels import Kernel, cache, signature
from ingot.torch._memory import aten
from ingot.torch._recorder import Recorder

_Values = dict[Node, Any]
_DEVICE_TYPES = ("ingot", "cuda", "cpu")


def _evaluate(node: Node, values: _Values) -> None:
    args: Any = map_arg(node.args, values.__getitem__)
    kwargs: Any = map_arg(node.kwargs, values.__getitem__)
    target: Any = node.target
    values[node] = target(*args, **kwargs)


def _examples(*nodes: Node) -> list[torch.Tensor]:
    return [
        leaf for node in nodes for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, torch.Tensor)
    ]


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
                self._check_devices(node)
                for source in node.all_input_nodes:
                    if source not in metas:
                        metas[source] = tree_map_only(torch.Tensor, recorder.tensor_input, given[source])
                with recorder:
                    _evaluate(node, metas)
            except Exception as error:
                raise _NodeLeftOutError(node, str(error).partition("\n")[0]) from None
        return Kernel(recorder, tensors, [metas[node] for node in self._outputs], self._device)

    def _check_devices(self, node: Node) -> None:
        read = [
            tensor for tensor in _examples(*node.all_input_nodes) if tensor.dim() > 0 or not tensor.is_cpu
        ]
        for tensor in read + _examples(node):
            if tensor.device != self._device:
                raise ValueError(f"it uses {tensor.device}, and the graph runs on {self._device}")


class _CompiledGraph:
    def __init__(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        self._boxed_call = True  # asks for the inputs as one list
        graph = module.graph
        self._placeholders = graph.find_nodes(op="placeholder")
        self._output = graph.output_node()
        self._constants = {
            node: operator.attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")
        }
        calls = [node for node in graph.nodes if node.op == "call_function"]
        for node in calls:
            # Ingot's layouts may differ from the traced ones, and only a reshape copes with any.
            if node.target in (aten.view.default, aten._unsafe_view.default):
                node.target = aten.reshape.default
        devices = {tensor.device.type: tensor.device for tensor in _examples(*graph.nodes)}
        self._device = next((devices[kind] for kind in _DEVICE_TYPES if kind in devices), torch.device("cpu"))
        self._steps: list[_Stretch | Node] = [_Stretch(calls, self._device)]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, inputs: list[Any]) -> Any:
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
        if computes and self._device.type != "ingot" and _examples(node):
            warn_once(op.name(), f"{op.name()} runs in PyTorch, which splits the compiled graph: {error}")
        position = stretch.nodes.index(node)
        before, after = stretch.nodes[:position], stretch.nodes[position + 1 :]
        steps: list[_Stretch | Node] = [_Stretch(before, self._device), node, _Stretch(after, self._device)]
        return [step for step in steps if isinstance(step, Node) or step.nodes]


def backend(module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    # Ingot finds attention in its plain form, and has no use for PyTorch's fused operators.
    with sdpa_kernel(SDPBackend.MATH):
        compiled: Callable[..., Any] = aot_autograd(fw_compiler=_CompiledGraph)(module, example_inputs)
    return compiled
