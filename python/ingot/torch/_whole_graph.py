"""Runs a graph of torch.compile as one program for all of its shapes, with its frozen weights folded in."""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from ingot import _core
from ingot.torch._builder import NotRecordableError
from ingot.torch._graph_function import formula_of, function_of
from ingot.torch._kernels import allocate, cache, launch
from ingot.torch._layout import dense_order, is_dense

_Orders = tuple[tuple[int, ...], ...]
_version_of = operator.attrgetter("_version")


def _picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return lambda values: [values[position] for position in positions]


def _order_of(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    return tuple(dense_order(shape, strides) or range(len(shape)))


class _SizedCall(NamedTuple):
    """The graph at one set of shapes."""

    native: _core.EagerKernel | _core.TorchKernel
    layouts: list[tuple[list[int], tuple[int, ...], torch.dtype]]
    numbers: list[int]


class _Weights:
    """What has been compiled for one set of frozen tensors, as they were at one time."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        # Held so that no other memory gets their addresses.
        self.tensors = [tensor.detach() for tensor in tensors]
        self._counted = _picker([i for i, tensor in enumerate(tensors) if not tensor.is_inference()])
        self._state = self._state_of(tensors)
        self.functions: dict[tuple[_Orders, _Orders], _core.EagerFunction | _core.TorchFunction] = {}
        self.kernels: dict[Any, _SizedCall] = {}

    def _state_of(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        return [*map(torch.Tensor.data_ptr, tensors), *map(_version_of, self._counted(tensors))]

    def are_still(self, tensors: Sequence[torch.Tensor]) -> bool:
        return self._state_of(tensors) == self._state


class WholeGraph:
    """Raises NotRecordableError, or one of Ingot's errors, for a graph that needs the general way."""

    _MOST_SHAPES = 256

    def __init__(
        self, graph: Graph, constants: dict[Node, Any], device: torch.device, frozen: Sequence[int]
    ) -> None:
        self._graph, self._constants, self._device = graph, constants, device
        self._placeholders = graph.find_nodes(op="placeholder")
        traced = [node.meta.get("val") for node in self._placeholders]
        self._frozen = _picker(frozen)
        self._latest: Callable[[], _Weights | None] = lambda: None
        self._tensors = _picker(
            [i for i, value in enumerate(traced) if isinstance(value, torch.Tensor) and i not in frozen]
        )
        self._integers = _picker([i for i, value in enumerate(traced) if isinstance(value, torch.SymInt)])
        results: Any = graph.output_node().args[0]
        computed = [node for node in results if isinstance(node, Node) and node.op != "placeholder"]
        self._made = [node for node in dict.fromkeys(computed) if isinstance(node.meta["val"], torch.Tensor)]
        self._numbers = [node for node in dict.fromkeys(computed) if node not in self._made]
        self._literals = [value for value in results if not isinstance(value, Node)]
        places = {node: i for i, node in enumerate([*self._placeholders, *self._made, *self._numbers])}
        spare = iter(range(len(places), len(places) + len(self._literals)))
        self._pick_results = _picker([places[r] if isinstance(r, Node) else next(spare) for r in results])

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        weights = self._weights_for(self._frozen(inputs))
        tensors = [_dense(tensor) for tensor in self._tensors(inputs)]
        key = (*[(tensor.shape, tensor.stride()) for tensor in tensors], *self._integers(inputs))
        call = weights.kernels.get(key)
        if call is None:
            if len(weights.kernels) >= self._MOST_SHAPES:
                weights.kernels.clear()
            call = weights.kernels[key] = self._size(weights, inputs, tensors)
        made = [allocate(*layout, self._device) for layout in call.layouts]
        launch(call.native, tensors, made, self._device)
        return self._pick_results([*inputs, *made, *call.numbers, *self._literals])

    def _weights_for(self, frozen: Sequence[torch.Tensor]) -> _Weights:
        """Modules of one class share a graph. The cache holds each one's entry until a weight of it dies."""
        weights = self._latest()
        if weights is not None and weights.are_still(frozen):
            return weights
        key = (self, *map(id, frozen))
        weights = cache.get(key)
        if weights is None:
            for tensor in frozen:
                weakref.finalize(tensor, cache.forget, key)
        if weights is None or not weights.are_still(frozen):
            cache.put(key, weights := _Weights(frozen))
        self._latest = weakref.ref(weights)
        return weights

    def _size(self, weights: _Weights, inputs: list[Any], tensors: list[torch.Tensor]) -> _SizedCall:
        nodes = self._tensors(self._placeholders)
        symbols = {
            formula_of(node.meta["val"]): value
            for node, value in zip(self._integers(self._placeholders), self._integers(inputs), strict=True)
        }
        for node, tensor in zip(nodes, tensors, strict=True):
            symbols.update(zip(map(formula_of, node.meta["val"].shape), tensor.shape, strict=True))
        evaluate = functools.partial(
            _evaluate, {key: n for key, n in symbols.items() if not isinstance(key, int)}
        )

        layouts, output_orders = [], []
        for like in (node.meta["val"] for node in self._made):
            shape = list(map(evaluate, like.shape))
            output_orders.append(order := _order_of(shape, list(map(evaluate, like.stride()))))
            layouts.append((shape, torch.empty_permuted(shape, order, device="meta").stride(), like.dtype))
        input_orders = tuple(_order_of(tensor.shape, tensor.stride()) for tensor in tensors)
        orders = (input_orders, tuple(output_orders))
        is_ours = self._device.type == "ingot"
        if orders not in weights.functions:
            function = function_of(
                self._graph,
                self._device,
                self._constants | dict(zip(self._frozen(self._placeholders), weights.tensors, strict=True)),
                dict(zip(nodes, input_orders, strict=True)),
                dict(zip(self._made, output_orders, strict=True)),
            )
            weights.functions[orders] = (
                _core.EagerFunction(function) if is_ours else _core.TorchFunction(function, str(self._device))
            )

        types = [
            (str(tensor.dtype).removeprefix("torch."), [tensor.shape[dim] for dim in order])
            for tensor, order in zip(tensors, input_orders, strict=True)
        ]
        stored = [
            [shape[dim] for dim in order] for (shape, *_), order in zip(layouts, output_orders, strict=True)
        ]
        on_host = [tensor.is_cpu for tensor in tensors]
        loaded = weights.functions[orders]
        native: _core.EagerKernel | _core.TorchKernel
        if isinstance(loaded, _core.TorchFunction):
            native = loaded.at([shape for _, shape in types], on_host, stored)
        elif (native := loaded.at(types, on_host, len(layouts))).output_shapes != stored:
            raise NotRecordableError("its results have other shapes than were traced")
        return _SizedCall(native, layouts, [evaluate(node.meta["val"]) for node in self._numbers])


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.resolve_neg() if is_dense(tensor) else tensor.contiguous().resolve_neg()


def _evaluate(symbols: dict[Any, int], size: Any) -> int:
    formula = formula_of(size)
    try:
        return formula if isinstance(formula, int) else int(formula.subs(symbols))
    except (AttributeError, TypeError):
        raise NotRecordableError(f"{size} does not follow from the shapes of the inputs") from None
