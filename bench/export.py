"""Exports models with every weight left outside the file.

`python -m bench.export tests/data/architectures` writes the miniatures that the C++ tests use.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.dialects._ops import ops
from torch import Tensor, nn
from torch.export import Dim

import ingot
from bench.architectures import AT_BATCH_ONE, BUILDERS, cast_inputs, named_state
from bench.catalog import MODELS, SETS, Case
from bench.quantization import declare_out_variant, quantize


def weightless_program(module: nn.Module, inputs: tuple[Tensor, ...], dynamic_shapes: Any = None) -> bytes:
    """A .pte that names its parameters and buffers, the first values of mutable ones included."""
    edge = to_edge(torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes))
    program = edge.exported_program()
    signature = program.graph_signature
    names = {**signature.inputs_to_parameters, **signature.inputs_to_buffers}
    state = named_state(module)
    weights = [node for node in program.graph.find_nodes(op="placeholder") if names.get(node.name) in state]
    # ExecuTorch's own external_constants option would pass over the mutable buffers.
    for node in weights:
        node.meta["constant_tag"] = "weights"
        node.meta["et_init_buffer"] = True
    # ExecuTorch fails to write a view of an external tensor, but can write it as a view_copy.
    views_a_weight = any(u.target == ops.edge.aten.view_copy.default for node in weights for u in node.users)
    return bytes(edge.to_executorch(ExecutorchBackendConfig(remove_view_copy=not views_a_weight)).buffer)


def export(case: Case) -> None:
    dtype = getattr(torch, case.dtype)
    with torch.device("meta"):
        network = BUILDERS[case.model.architecture](case.miniature)
    # The values do not reach the file, so no time goes into making them.
    module = network.module.to(dtype).to_empty(device="cpu").eval().requires_grad_(False)
    for tensor in named_state(module).values():
        tensor.zero_()
    if case.model.weight_bits:
        quantize(module, case.model.weight_bits)
        declare_out_variant()
    inputs = cast_inputs(network.make_inputs(case.model.batch), dtype)
    dynamic_shapes = ({1: Dim("length", max=case.model.longest)},) if case.model.longest else None
    case.program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=case.program.parent) as folder:
        written = Path(folder, case.program.name)
        if case.model in SETS["all"]:
            # Undelegated, so that every release of Ingot can be timed on the same file.
            written.write_bytes(weightless_program(module, inputs, dynamic_shapes))
        else:
            ingot.export(module, inputs, written, external_weights=True)
        written.replace(case.program)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Exports a float16 miniature of each architecture.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name in [*(builder.__name__ for builder in AT_BATCH_ONE), "llama_1b_int4"]:
        export(Case(MODELS[name], "float16", folder / f"{name}.pte", folder, miniature=True))
