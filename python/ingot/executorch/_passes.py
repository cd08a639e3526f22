"""Wraps the passes that rebuild a graph, for the programs that Ingot has met and no others.

These passes rerun each operator on fake tensors, only to refresh what they know of its result. What that
asks about sizes says nothing of the model, but narrows its ranges: a convolution picks a CPU library by the
size of the batch, and `map` counts its rows. Some run after the partitioner has returned, where no hook
reaches.
"""

import contextlib
import functools
from typing import Any
from unittest import mock

import torch
from executorch.exir import tensor
from executorch.exir.pass_base import ExportPass
from executorch.exir.passes.memory_format_ops_pass import MemoryFormatOpsPass
from executorch.exir.passes.scalar_to_tensor_pass import ScalarToTensorPass
from executorch.exir.passes.spec_prop_pass import SpecPropPass
from torch._export.passes.replace_view_ops_with_view_copy_ops_pass import ReplaceViewOpsWithViewCopyOpsPass
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ingot.executorch import _editing, _nodes, _numbers, _sizes


def _drop_odd_layouts(module: GraphModule) -> None:
    """ExecuTorch can copy only into PyTorch's named memory formats. By now no call depends on a layout."""
    for node in [node for graph in _editing.graphs_of(module) for node in graph.nodes]:
        is_copy = _nodes.operator_name(node) in ("aten::_to_copy", "aten::clone")
        if is_copy and node.kwargs.get("memory_format") in (None, torch.preserve_format):
            with _editing.without_guards():
                order = node.all_input_nodes[0].meta["val"].dim_order()
            if order not in (tuple(sorted(order)), (0, 2, 3, 1)):
                node.update_kwarg("memory_format", torch.contiguous_format)


def _forgetting_answers(env: Any) -> contextlib.AbstractContextManager[Any]:
    """Assertions still count, for only they bound the sizes that come from data."""
    evaluate = env.evaluate_expr

    def answer(*args: Any, **kwargs: Any) -> Any:
        with env.suppress_guards():
            return evaluate(*args, **kwargs)

    return mock.patch.object(env, "evaluate_expr", answer)


def _wrap(kind: Any) -> None:
    run = kind.call

    @functools.wraps(run)
    def call(self: Any, graph_module: GraphModule) -> Any:
        if (env := _sizes.remembered_env(graph_module.graph)) is None:
            return run(self, graph_module)
        if isinstance(self, ScalarToTensorPass):
            # Decompositions have brought numbers that the partitioner did not see.
            _numbers.keep_as_numbers(graph_module)
            _numbers.make_complex_numbers_tensors(graph_module)
        if isinstance(self, MemoryFormatOpsPass):
            _drop_odd_layouts(graph_module)
        # With gradients, a buffer that takes a layer's result could not be written a second time.
        with _forgetting_answers(env), torch.no_grad():
            return run(self, graph_module)

    kind.call = call


def _ordering_dims_by_example(env: Any) -> contextlib.AbstractContextManager[Any]:
    """Strides that depend on data, as in `x[:, mask]`, have one order for all sizes but 0 and 1."""
    order_of = tensor.dim_order_from_stride

    def example(stride: Any) -> int:
        expression = _sizes.expression_of(stride)
        return int(expression.subs({s: env.backed_var_to_val.get(s, 2) for s in expression.free_symbols}))

    def order(strides: Any, *others: Any, **options: Any) -> Any:
        try:
            return order_of(strides, *others, **options)
        except GuardOnDataDependentSymNode:
            return order_of(tuple(map(example, strides)))

    return mock.patch.object(tensor, "dim_order_from_stride", order)


def _wrap_spec_pass() -> None:
    run = SpecPropPass.__call__

    @functools.wraps(run)
    def call(self: Any, graph_module: GraphModule) -> Any:
        env = _sizes.remembered_env(graph_module.graph)
        with contextlib.nullcontext() if env is None else _ordering_dims_by_example(env):
            return run(self, graph_module)

    SpecPropPass.__call__ = call


@functools.cache
def install() -> None:
    _wrap(ExportPass)
    _wrap(ReplaceViewOpsWithViewCopyOpsPass)
    _wrap_spec_pass()
