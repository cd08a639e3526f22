"""torchvision's non-maximum suppression, as a loop whose result has a bound."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from ingot._core import Call
from ingot.executorch import _editing, _nodes, _sizes

if TYPE_CHECKING:
    from ingot.executorch._translate import FunctionBuilder

torch.library.define(
    "ingot::nms", "(Tensor boxes, Tensor scores, float threshold, Tensor? classes=None) -> Tensor"
)


def _kept_positions(boxes: Any, *_others: Any) -> Any:
    count = torch.library.get_ctx().new_dynamic_size(max=_sizes.upper_bound(boxes.shape[0]))
    return boxes.new_empty(count, dtype=torch.int64)


torch.library.register_fake("ingot::nms", _kept_positions)


def _batched_nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: float) -> Any:
    return torch.ops.ingot.nms(boxes, scores, iou_threshold, idxs)


@contextlib.contextmanager
def tracing_batched_nms() -> Iterator[None]:
    """torchvision's counts the boxes and loops over their classes, which no trace can follow."""
    with contextlib.ExitStack() as patches:
        if (boxes := sys.modules.get("torchvision.ops.boxes")) is not None:
            original = boxes.batched_nms
            for module in list(sys.modules.values()):
                if getattr(module, "__dict__", {}).get("batched_nms") is original:
                    patches.enter_context(mock.patch.object(module, "batched_nms", _batched_nms))
        yield


def with_bounded_nms(program: ExportedProgram) -> ExportedProgram:
    """The bound shows when the program is next traced."""

    def calls_in(program: ExportedProgram) -> list[Node]:
        nodes = (node for graph in _editing.graphs_of(program) for node in graph.nodes)
        return [node for node in nodes if _nodes.operator_name(node) == "torchvision::nms"]

    if not calls_in(program):
        return program
    program = _editing.copy_of(program)
    for node in calls_in(program):
        node.target = torch.ops.ingot.nms.default
    _editing.finish(program)
    return program


def expand_nms(builder: "FunctionBuilder", node: Node) -> list[Call]:
    boxes, scores, threshold, classes = (*node.args, None)[:4]

    def like(source: Any, dtype: torch.dtype | None = None) -> Any:
        return builder.declare_like(source.meta["val"], dtype=dtype)

    order, kept, again = like(scores, torch.int64), like(scores, torch.bool), builder.declare(True)
    calls = [Call("aten::sort", "stable", [builder.argument(scores), True, 0, True], [like(scores), order])]

    def by_score(source: Any) -> Any:
        result = like(source)
        calls.append(Call("aten::index_select", "", [builder.argument(source), 0, order], [result]))
        return result

    arguments = [by_score(boxes), kept, builder.argument(threshold), by_score(classes) if classes else None]
    return [
        *calls,
        Call("aten::ones_like", "", [order], [kept]),
        Call(
            "ingot::do_while",
            "",
            [again],
            [],
            [[Call("ingot::suppress_overlaps", "", arguments, [kept, again])]],
        ),
        Call("aten::masked_select", "", [order, kept], builder.declare_results(node)),
    ]
