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
from executorch.exir.pass_base import ExportPass
from executorch.exir.passes.memory_format_ops_pass import MemoryFormatOpsPass
from executorch.exir.passes.scalar_to_tensor_pass import ScalarToTensorPass
from torch._export.passes.replace_view_ops_with_view_copy_ops_pass import ReplaceViewOpsWithViewCopyOpsPass
from torch.fx import GraphModule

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
        if isinstance(self, MemoryFormatOpsPass):
            _drop_odd_layouts(graph_module)
        # With gradients, a buffer that takes a layer's result could not be written a second time.
        with _forgetting_answers(env), torch.no_grad():
            return run(self, graph_module)

    kind.call = call


@functools.cache
def install() -> None:
    _wrap(ExportPass)
    _wrap(ReplaceViewOpsWithViewCopyOpsPass)
