"""Exports one of ExecuTorch's example models, with the flags and file names of the old mps_example script.

python examples/mps_example.py -m mv3 --bundled
mps_executor_runner --model_path mv3_mps_float16_bundled.pte --bundled_program
"""

import argparse
import copy
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from executorch.devtools import BundledProgram, generate_etrecord
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer
from executorch.examples.models import MODEL_NAME_TO_MODEL
from executorch.examples.models.model_factory import EagerModelFactory
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.utils._pytree import tree_leaves

import ingot
from ingot.compat.mps import MPSBackend, MPSPartitioner


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add(
        "-m",
        "--model_name",
        required=True,
        choices=list(MODEL_NAME_TO_MODEL),
        metavar="NAME",
        help="%(choices)s",
    )
    add("--use_fp16", default=True, action=switch, help="let a GPU round matrix products to float16")
    add("--use_partitioner", default=True, action=switch, help="otherwise lower the whole graph at once")
    add("--bench_pytorch", default=False, action=switch, help="time Ingot beside PyTorch eager on the CPU")
    add("-b", "--bundled", action="store_true", help="put a test case into the file")
    add("-c", "--check_correctness", action="store_true", help="compare Ingot's outputs with PyTorch's")
    add("--generate_etrecord", action="store_true", help="write etrecord.bin too")
    add("--checkpoint", help="the weights, for a Llama model")
    add("--params", help="the params.json, for a Llama model")
    return parser.parse_args()


def lower(edge: Any, inputs: tuple[Any, ...], options: argparse.Namespace) -> Any:
    specs = [CompileSpec("use_fp16", bytes([options.use_fp16]))]
    if options.use_partitioner:
        return edge.to_backend(MPSPartitioner(specs))
    lowered = to_backend(MPSBackend.__name__, edge.exported_program(), specs)
    return to_edge(
        torch.export.export(lowered, inputs), compile_config=EdgeCompileConfig(_check_ir_validity=False)
    )


def bundle(program: Any, inputs: tuple[Any, ...], expected: list[torch.Tensor]) -> bytes:
    suite = MethodTestSuite("forward", [MethodTestCase(inputs, expected)])
    return bytes(serialize_from_bundled_program_to_flatbuffer(BundledProgram(program, [suite])))


def median_ms(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=20)) * 1e3


@torch.no_grad()
def main() -> None:
    options = parse_options()
    files = {key: value for key in ("checkpoint", "params") if (value := getattr(options, key))}
    model, inputs = EagerModelFactory.create_model(*MODEL_NAME_TO_MODEL[options.model_name], **files)[:2]
    model.eval()

    edge = to_edge(
        torch.export.export(model, inputs), compile_config=EdgeCompileConfig(_check_ir_validity=False)
    )
    undelegated = copy.deepcopy(edge) if options.generate_etrecord else None
    program = lower(edge, inputs, options).to_executorch()
    if undelegated:
        generate_etrecord("etrecord.bin", undelegated, program)

    # On a copy, because a call may change the buffers that the file starts from.
    expected = tree_leaves(copy.deepcopy(model)(*inputs))
    precision = "float16" if options.use_fp16 else "float32"
    path = Path(f"{options.model_name}_mps_{precision}{'_bundled' if options.bundled else ''}.pte")
    path.write_bytes(bundle(program, inputs, expected) if options.bundled else program.buffer)
    print(f"Wrote {path}")

    if options.check_correctness:
        tolerance = 1e-2 if options.use_fp16 else 1e-4
        outputs = list(ingot.load(path)(*tree_leaves(inputs)))
        torch.testing.assert_close(outputs, expected, rtol=tolerance, atol=tolerance)
        print("The outputs match PyTorch's.")
    if options.bench_pytorch:
        loaded = ingot.load(path)
        print(f"PyTorch on the CPU: {median_ms(lambda: model(*inputs)):.3f} ms")
        print(f"Ingot on {loaded.device}: {median_ms(lambda: loaded(*tree_leaves(inputs))):.3f} ms")


if __name__ == "__main__":
    main()
