"""LSTM, GRU and RNN as loops. PyTorch unrolls them as it traces, which fixes the length."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import Node
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from ingot._core import Call

if TYPE_CHECKING:
    from ingot.executorch._translate import FunctionBuilder

# Up to here, the unrolled steps are quick to export and to compile.
_LONGEST_UNROLLED = 16
_KINDS: dict[Any, str] = {
    torch.lstm: "lstm",
    torch.gru: "gru",
    torch.rnn_tanh: "tanh",
    torch.rnn_relu: "relu",
}

torch.library.define(
    "ingot::recurrent_layer",
    "(str kind, Tensor gates, Tensor hidden, Tensor cell, Tensor weight, Tensor? bias, Tensor? projection)"
    " -> (Tensor, Tensor, Tensor)",
)


def _layer_results(_kind: str, gates: Any, hidden: Any, cell: Any, *_weights: Any) -> tuple[Any, Any, Any]:
    steps = hidden.new_empty(gates.shape[0], *hidden.shape)
    return steps, hidden.new_empty(hidden.shape), cell.new_empty(cell.shape)


torch.library.register_fake("ingot::recurrent_layer", _layer_results)


def _direction(kind: str, steps: Any, state: Sequence[Any], weights: Sequence[Any], has_biases: bool) -> Any:
    input_bias, hidden_bias = weights[2:4] if has_biases else (None, None)
    projection = weights[-1] if len(weights) % 2 else None
    gates = linear(steps, weights[0], input_bias)
    return torch.ops.ingot.recurrent_layer(kind, gates, *state, weights[1], hidden_bias, projection)


def _stack_of_layers(kind: str, steps: Any, first: Any, weights: Sequence[Any], *options: Any) -> Any:
    has_biases, layer_count, dropout, is_training, is_bidirectional, is_batch_first = options
    steps = steps.transpose(0, 1) if is_batch_first else steps
    hidden, cell = first if kind == "lstm" else (first, first)
    stride = len(weights) // (layer_count * (1 + is_bidirectional))
    last: list[Any] = []
    for layer in range(layer_count):
        steps = torch.dropout(steps, dropout, True) if layer and dropout and is_training else steps
        directions = []
        for is_reversed in (False, True)[: 1 + is_bidirectional]:
            index = len(last)
            own = weights[index * stride : (index + 1) * stride]
            given = steps.flip(0) if is_reversed else steps
            outputs, *state = _direction(kind, given, (hidden[index], cell[index]), own, has_biases)
            directions.append(outputs.flip(0) if is_reversed else outputs)
            last.append(state)
        steps = torch.cat(directions, 2) if is_bidirectional else directions[0]
    states = [torch.stack(parts) for parts in zip(*last, strict=True)]
    return steps.transpose(0, 1) if is_batch_first else steps, *states[: 2 if kind == "lstm" else 1]


class KeepingLoops(TorchFunctionMode):
    """While it is active, a trace records a long or dynamic layer as one call."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A packed sequence has the sizes of its batches in second place, and no flag in the fourth.
        if func in _KINDS and not kwargs and isinstance(args[3], bool):
            length = args[0].shape[1 if args[-1] else 0]
            if isinstance(length, torch.SymInt) or length > _LONGEST_UNROLLED:
                return _stack_of_layers(_KINDS[func], *args)
        return func(*args, **(kwargs or {}))


def expand_layer(builder: "FunctionBuilder", node: Node) -> list[Call]:
    kind, gates, first_hidden, first_cell, *weights = map(builder.argument, node.args)
    steps, hidden, cell = builder.declare_results(node, growing=0)
    length, step, again = builder.declare(0), builder.declare(0), builder.declare(True)
    all_gates = node.all_input_nodes[0].meta["val"]
    gates_now = builder.declare_like(all_gates, all_gates.shape[1:])
    body = [
        Call("aten::select_copy", "int", [gates, 0, step], [gates_now]),
        Call("ingot::recurrent_step", "", [kind, gates_now, hidden, cell, *weights], [hidden, cell]),
        Call("ingot::append_row", "", [hidden, step], [steps]),
        Call("executorch_prim::add", "Scalar", [step, 1], [step]),
        Call("executorch_prim::lt", "Scalar", [step, length], [again]),
    ]
    return [
        Call("aten::sym_size", "int", [gates, 0], [length]),
        Call("ingot::assign", "", [0], [step]),
        Call("ingot::assign", "", [first_hidden], [hidden]),
        Call("ingot::assign", "", [first_cell], [cell]),
        Call("ingot::do_while", "", [again], [], [body]),
    ]
