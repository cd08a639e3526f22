"""Chooses which parts of a program go to Ingot."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from torch.export import ExportedProgram
from torch.fx import Node

from ingot._caller import warn_at_users_line
from ingot._errors import UnsupportedError
from ingot._program import Precision
from ingot._report import NotDelegated, NotDelegatedWarning, describe
from ingot.executorch import _calling, _nodes, _parameters, _passes, _repairs, _sizes, _state, _witnesses
from ingot.executorch._backend import IngotBackend, Options
from ingot.executorch._editing import graphs_of
from ingot.executorch._stages import form_partitions
from ingot.executorch._support import why_unsupported

KEPT_WHOLE = (
    torch.ops.aten.linear.default,
    torch.ops.aten.matmul.default,
    torch.ops.aten.scaled_dot_product_attention.default,
    torch.ops.aten.layer_norm.default,
    torch.ops.aten.rms_norm.default,
    torch.ops.aten.group_norm.default,
    torch.ops.aten.instance_norm.default,
    torch.ops.aten.silu.default,
    torch.ops.aten.hardsigmoid.default,
    torch.ops.aten.hardswish.default,
    torch.ops.aten.unfold_backward.default,
)
_FIRST = "ingot0"
_PASSES_COMPLEX = "a complex tensor would enter or leave the delegate; pass torch.view_as_real of it"
_ONLY_MOVES_DATA = "it only moves data, and there is no work beside it to share a delegate with"


class SharedBufferOutsideError(UnsupportedError):
    """A method would keep its own copy of a buffer that the delegates of other methods share."""


class IngotPartitioner(Partitioner):  # type: ignore[misc]
    """Delegates every call that Ingot's operator table accepts, along with the weights and state it uses.

    Args:
        precision: What `ingot.load` uses by default; see there.
        external_weights: The name, without its suffix, of a .ptd file to hold the parameters and buffers.
        require_full_delegation: Raise UnsupportedError if a call would stay outside the delegate.
        shared_buffers: The fully qualified names of the mutable buffers that the methods have in common.

    Attributes:
        report: The calls that stayed outside, in every method partitioned so far.
    """

    def __init__(
        self,
        *,
        precision: Precision = "default",
        external_weights: str | None = None,
        require_full_delegation: bool = False,
        shared_buffers: Iterable[str] = (),
    ) -> None:
        super().__init__()
        _passes.install()
        names = [shared_buffers] if isinstance(shared_buffers, str) else shared_buffers
        self._options = Options(precision, external_weights, tuple(sorted(names)))
        self._require_full_delegation = require_full_delegation
        self._could_repair = False
        self.report: list[NotDelegated] = []

    def transform_for_pre_decomposition(self, exported_program: ExportedProgram) -> ExportedProgram:
        """Older releases of ExecuTorch do not call this."""
        return _repairs.before_functional(exported_program, self._options.shared_buffers)

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], Callable[[Node], bool] | None]:
        # Every release calls this with its own functional copy of the program, which no other hook is given.
        if ep.dialect == "ATEN":
            self._warn(_state.lost_conversions(ep))
            _repairs.once_functional(ep, self._options.shared_buffers)
            self._could_repair = True
        # An operator kept whole has no kernel outside the delegate, so all its calls must go inside.
        # ExecuTorch's filter for single calls costs two more traces of the model.
        graphs = graphs_of(ep)
        whole = []
        for target in KEPT_WHOLE:
            calls = [node for graph in graphs for node in graph.find_nodes(op="call_function", target=target)]
            if calls and all(node.graph is ep.graph and not why_unsupported(node) for node in calls):
                whole.append(target)
        # istft is about to become this, among others, and this a call for each element of the window.
        if ep.graph.find_nodes(op="call_function", target=torch.ops.aten.istft.default):
            whole = list(dict.fromkeys([*whole, torch.ops.aten.unfold_backward.default]))
        return whole, None

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        if not self._could_repair:
            self._warn(_repairs.missed(exported_program))
        witnesses = _witnesses.find(exported_program.graph)
        supported, reasons = _judge(exported_program)
        supported.difference_update(witnesses)
        shared = set(self._options.shared_buffers)
        constants = _parameters.find_constants(exported_program, shared)
        states = _parameters.find_states(exported_program, shared)

        partitions: dict[str, list[Node]] = {}
        candidates = form_partitions(exported_program.graph, supported, constants, [s.nodes for s in states])
        wanted = [any(map(_nodes.computes, nodes)) for nodes in candidates]
        # The rules for the inputs' sizes travel with a delegate, so a dynamic method needs one.
        if witnesses and not any(wanted) and not _has_delegate(exported_program):
            wanted = [any(map(_nodes.moves_data, nodes)) for nodes in candidates]
        for nodes, is_wanted in zip(candidates, wanted, strict=True):
            if is_wanted:
                partitions[f"ingot{len(partitions)}"] = nodes
            else:
                reasons.update({node: _ONLY_MOVES_DATA for node in nodes if _nodes.moves_data(node)})

        for tag, nodes in partitions.items():
            for node in nodes + (witnesses if tag == _FIRST else []):
                node.meta[_parameters.TAG] = tag
        self._place_states(states, partitions)
        for constant in constants if partitions else []:
            _parameters.tag_constant(constant, any_tag=next(iter(partitions)))
        # Inside a delegate a buffer starts from the model's value, so it must outside too.
        for state in states:
            state.buffer.meta["et_init_buffer"] = True
        self._tell(reasons)
        specs = {tag: self._options.to_specs() for tag in partitions}
        specs.get(_FIRST, []).extend(
            self._declare_sizes(exported_program) + _calling.names_spec(exported_program)
        )
        return PartitionResult(
            exported_program, {tag: DelegationSpec(IngotBackend.__name__, specs[tag]) for tag in specs}
        )

    def _declare_sizes(self, program: ExportedProgram) -> list[Any]:
        self._check_ranges(program)
        _sizes.remember(program)
        if (declared := _sizes.declare(_sizes.user_inputs(program))) is None:
            return []
        sizes, left_out = declared
        for problem in left_out:
            warn_at_users_line(problem, UserWarning)
        return [CompileSpec("ingot_method_sizes", sizes.to_bytes())]

    def _check_ranges(self, program: ExportedProgram) -> None:
        for problem in _sizes.unbounded_sizes(program):
            warn_at_users_line(problem, UserWarning)
        self._warn(_sizes.narrowed_sizes(program))

    def _warn(self, problems: list[str]) -> None:
        for problem in problems:
            warn_at_users_line(
                f"{problem}. IngotPartitioner cannot mend that here; use ingot.export", UserWarning
            )

    def _place_states(self, states: list[_parameters.State], partitions: dict[str, list[Node]]) -> None:
        for tag, nodes in partitions.items():
            _parameters.tag_states(states, nodes, tag)
        for state in states:
            if state.name in self._options.shared_buffers and _parameters.TAG not in state.buffer.meta:
                raise SharedBufferOutsideError(
                    f"the shared buffer {state.name} cannot live inside one delegate: several partitions use "
                    "it, or the method returns nothing else. Use ingot.export"
                )

    def _tell(self, reasons: dict[Node, str]) -> None:
        calls = [
            NotDelegated(_nodes.operator_name(node), _nodes.source_line(node), why)
            for node, why in reasons.items()
        ]
        self.report += calls
        if calls and self._require_full_delegation:
            raise UnsupportedError(describe(calls))
        if calls:
            warn_at_users_line(describe(calls), NotDelegatedWarning)


class HostSharingPartitioner(IngotPartitioner):
    """Leaves the shared buffers outside the delegates, for ExecuTorch's memory plan to share."""

    def _place_states(self, states: list[_parameters.State], partitions: dict[str, list[Node]]) -> None:
        shared = self._options.shared_buffers
        super()._place_states([state for state in states if state.name not in shared], partitions)


def _has_delegate(program: ExportedProgram) -> bool:
    return bool(
        program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.executorch_call_delegate)
    )


def _judge(program: ExportedProgram) -> tuple[set[Node], dict[Node, str]]:
    """The nodes that Ingot can run, and a reason for each call that neither it nor another backend has."""
    supported: set[Node] = set()
    reasons = {}
    for node in program.graph.nodes:
        if node.op != "call_function" or node.target is torch.ops.higher_order.executorch_call_delegate:
            continue
        if _nodes.is_getitem(node):
            if node.args[0] in supported:
                supported.add(node)
        elif reason := why_unsupported(node):
            reasons[node] = reason
        else:
            supported.add(node)
    _keep_complex_tensors_inside(program, supported, reasons)
    return supported, reasons


def _keep_complex_tensors_inside(
    program: ExportedProgram, supported: set[Node], reasons: dict[Node, str]
) -> None:
    """Takes out of `supported` the calls that would pass a complex tensor into or out of a delegate."""
    static = set(_parameters.find_constants(program, ()))
    tensors = [node for node in program.graph.nodes if _nodes.is_complex(node)]
    while crossing := {
        node
        for tensor in tensors
        if tensor not in static and not supported.issuperset([tensor, *tensor.users])
        for node in supported.intersection([tensor, *tensor.users])
    }:
        calls = {node.all_input_nodes[0] if _nodes.is_getitem(node) else node for node in crossing}
        reasons.update(dict.fromkeys(sorted(calls), _PASSES_COMPLEX))
        supported.difference_update(
            calls, (user for call in calls for user in call.users if _nodes.is_getitem(user))
        )
