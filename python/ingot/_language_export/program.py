"""Traces a decoder, and writes it as a program that is one delegate.

ExecuTorch's passes would trace the whole model a dozen times more. Here the delegate is written straight from
the trace, and ExecuTorch sees only the call of it.
"""

from pathlib import Path
from typing import Any

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.lowered_backend_module import LoweredBackendModule
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.tensor import scalar_type_enum
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputSpec
from torch.fx import Node

from ingot._core import Call, VariableId
from ingot._language_export.decoder import Decoder
from ingot._language_export.quantization import INT4_GROUP, Rounding, quantize
from ingot._language_export.settings import TextSettings
from ingot._language_export.source import refusing
from ingot.executorch import _backend, _lowering, _nodes, _sizes, _state
from ingot.executorch._partitioner import KEPT_WHOLE


def _export(module: torch.nn.Module, chunk: int) -> ExportedProgram:
    examples = torch.zeros(1, min(chunk, 3), dtype=torch.long), torch.zeros(1, dtype=torch.long)
    length = {1: torch.export.Dim("length", min=1, max=chunk)} if chunk > 1 else None
    return torch.export.export(module, examples, dynamic_shapes=(length, None))


def trace(decoder: Decoder, family: str) -> ExportedProgram:
    with refusing(family):
        program: ExportedProgram = _export(decoder, decoder.chunk)
        _state.use_first_name_of_tied_weights(program)
        table = torch.export.default_decompositions()
        for operator in KEPT_WHOLE:
            table.pop(operator, None)
        program = program.run_decompositions(table)
        _sizes.remember(program)
        _backend.require_supported(program)
    return program


def _summed_dim(weight: Node, user: Node) -> int | None:
    """The dim, counted from the end, along which `user` sums products with `weight`."""
    name = _nodes.operator_name(user)
    if name == "aten::linear" and user.args[1] is weight:
        return -1
    if name == "aten::addmm" and user.args[2] is weight:
        return -2
    if name in ("aten::_grouped_mm", "transformers::grouped_mm_fallback") and user.args[1] is weight:
        return -2
    order: Any = user.args[-1]
    if (
        name == "aten::permute"
        and list(order) == [0, 2, 1]
        and {_summed_dim(user, later) for later in user.users} == {-2}
    ):
        return -1
    return None


class _DelegateBuilder(_backend.BlobBuilder):
    """Stores the matrices of products, and the tokens' embeddings, as `rounding` says."""

    def __init__(
        self, program: ExportedProgram, options: _backend.Options, rounding: Rounding | None
    ) -> None:
        super().__init__(program, options, {})
        self._rounding = rounding

    def static_data(self, node: Node, spec: InputSpec, is_state: bool) -> VariableId:
        name = str(spec.target)
        weight = self._program.state_dict.get(name)
        if self._rounding is None or is_state or weight is None:
            return super().static_data(node, spec, is_state)
        is_embeddings = weight.data_ptr() == self._rounding.embeddings.data_ptr()
        dims = {-1} if is_embeddings else {_summed_dim(node, user) for user in node.users}
        # A router is small, and its errors send a token to other experts.
        is_router = any(part in ("gate", "router") for part in name.split("."))
        if dims not in ({-1}, {-2}) or is_router:
            return super().static_data(node, spec, is_state)
        if dims == {-1}:
            return self._dequantized(name, weight, self._rounding)
        turned, result = self._dequantized(name, weight.mT, self._rounding), self.declare(weight)
        self.prelude.append(Call("aten::transpose", "int", [turned, -2, -1], [result]))
        return result

    def _dequantized(self, name: str, weight: Tensor, rounding: Rounding) -> VariableId:
        bits = rounding.bits if weight.shape[-1] % INT4_GROUP == 0 else 8
        values, scales = quantize(weight, bits, rounding.importances.get(weight.data_ptr()))
        block = [*[1] * (weight.dim() - 1), weight.shape[-1] // scales.shape[-1]]
        lowest, highest = -(1 << bits - 1), (1 << bits - 1) - 1
        stored_dtype, result_dtype = (int(scalar_type_enum(tensor.dtype)) for tensor in (values, weight))
        stored = self.named_weight(name, values, is_packed=bits == 4)
        stored_scales = self.named_weight(f"{name}_scales", scales)
        arguments: Any = [stored, block, stored_scales, None, stored_dtype, lowest, highest, result_dtype]
        result = self.declare(weight)
        self.prelude.append(Call("torchao::dequantize_affine", "", arguments, [result]))
        return result


class _Outline(torch.nn.Module):
    """Has the types of the decoder's inputs and output, which is all that ExecuTorch asks of a delegate."""

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        return (tokens.sum() + position).float().repeat(1, self.vocabulary)


class _Caller(torch.nn.Module):
    def __init__(self, delegate: Any) -> None:
        super().__init__()
        self.delegate = delegate

    def forward(self, tokens: Tensor, position: Tensor) -> Any:
        return self.delegate(tokens, position)


def write(
    traced: ExportedProgram,
    decoder: Decoder,
    text: TextSettings,
    rounding: Rounding | None,
    options: _backend.Options,
    path: Path,
) -> None:
    builder = _DelegateBuilder(traced, options, rounding)
    for key, content in text.named_data(decoder).items():
        builder.store.add_named_data(key, content, 1)
    written = builder.build()
    specs = options.to_specs()
    if declared := _sizes.declare(_sizes.user_inputs(traced)):
        specs.append(CompileSpec("ingot_method_sizes", declared[0].to_bytes()))
    outline = to_edge(_export(_Outline(decoder.vocabulary), decoder.chunk)).exported_program()
    delegate = LoweredBackendModule(
        outline, _backend.IngotBackend.__name__, written.processed_bytes, specs, written.data_store_output
    )
    edge = to_edge(_export(_Caller(delegate), decoder.chunk), constant_methods=text.constant_methods(decoder))
    config = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(alloc_graph_input=False))
    _lowering.write(edge.to_executorch(config), path)
