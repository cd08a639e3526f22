"""What several test files share."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import ingot

PROJECT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INGOT_BUILD_DIR", PROJECT / "build"))
SHARED = Path(os.environ.get("INGOT_SHARED_DIR", PROJECT.parent / "shared"))


def module_of(forward, **state):
    """A module with these parameters and buffers, whose forward is `forward(self, *inputs)`."""
    module = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, value in state.items():
        if isinstance(value, torch.nn.Module | torch.nn.Parameter):
            setattr(module, name, value)
        else:
            module.register_buffer(name, value)
    return module.eval()


def random_parameter(*shape):
    return torch.nn.Parameter(torch.randn(shape))


@torch.no_grad()
def assert_matches_eager(path, model, *inputs, calls=1, device="cpu", tolerance=1e-4, **load_options):
    program, eager = ingot.load(path, device, **load_options), copy.deepcopy(model)
    for _ in range(calls):
        expected = tree_leaves(eager(*inputs))
        torch.testing.assert_close(list(program(*inputs)), expected, rtol=tolerance, atol=tolerance)


def export_with_partitioner(model, inputs, path, dynamic_shapes=None, *, after_to_edge=False):
    from executorch import exir

    from ingot.executorch import IngotPartitioner

    program = torch.export.export(model, tuple(inputs), dynamic_shapes=dynamic_shapes)
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    if after_to_edge:
        edge = exir.to_edge(program, compile_config=config).to_backend(IngotPartitioner())
    else:
        edge = exir.to_edge_transform_and_lower(
            program, partitioner=[IngotPartitioner()], compile_config=config
        )
    path.write_bytes(edge.to_executorch().buffer)


def has_early_hook():
    """Whether ExecuTorch shows a partitioner the program as it was traced."""
    from executorch.exir.backend.partitioner import Partitioner

    return hasattr(Partitioner, "transform_for_pre_decomposition")


def run_python(code, *arguments, cwd=None):
    """Runs a script or `-c` code in a fresh interpreter, which must succeed."""
    command = [str(code)] if isinstance(code, Path) else ["-c", code]
    environment = os.environ | {"PYTHONPATH": str(PROJECT / "python")}
    process = subprocess.run(
        [sys.executable, *command, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process


def run_program(name, *arguments):
    process = subprocess.run([BUILD / name, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def plans_made(dump):
    return len(list(dump.glob("*-plan.txt")))


def download(load, *arguments, **options):
    try:
        return load(*arguments, **options)
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")


@dataclass
class Case:
    """A folder with a program, its inputs and its expected outputs."""

    folder: Path

    def __post_init__(self):
        self.facts = json.loads((self.folder / "case.json").read_text())
        self.program = self.folder / "model.pte"
        self.data = [self.folder / name for name in self.facts.get("data", [])]

    def arrays(self, prefix):
        count = len(list(self.folder.glob(f"{prefix}*.npy")))
        return [torch.from_numpy(np.load(self.folder / f"{prefix}{index}.npy")) for index in range(count)]

    def check(self, outputs):
        outputs = [torch.as_tensor(output) for output in outputs]
        for output, expected in zip(outputs, self.arrays("expected"), strict=True):
            rtol, atol = (self.facts["rtol"], self.facts["atol"]) if expected.is_floating_point() else (0, 0)
            torch.testing.assert_close(output, expected, rtol=rtol, atol=atol, equal_nan=True)


def corpus(*patterns):
    folders = [folder for pattern in patterns for folder in sorted((SHARED / "programs").glob(pattern))]
    cases = [pytest.param(Case(folder), id=f"{folder.parent.name}/{folder.name}") for folder in folders]
    return cases or [pytest.param(None, marks=pytest.mark.skip(reason=f"there is no corpus in {SHARED}"))]


class WrittenFile:
    """A .pte file as ExecuTorch's own reader sees it."""

    def __init__(self, path, method="forward"):
        from executorch.exir._serialize._program import deserialize_pte_binary

        self.bytes = Path(path).read_bytes()
        self.content = deserialize_pte_binary(self.bytes)
        (self.plan,) = [plan for plan in self.content.program.execution_plan if plan.name == method]
        self.backends = [delegate.id for delegate in self.plan.delegates]
        steps = [instruction.instr_args for instruction in self.plan.chains[0].instructions]
        self.kernels = [
            self.plan.operators[step.op_index].name for step in steps if hasattr(step, "op_index")
        ]
        self.delegate_arguments = [
            [self.plan.values[index].val for index in step.args]
            for step in steps
            if hasattr(step, "delegate_index")
        ]

    @property
    def argument_counts(self):
        """The inputs and outputs of each delegate call."""
        return [len(arguments) for arguments in self.delegate_arguments]

    def copies_of(self, tensor):
        return self.bytes.count(tensor.detach().contiguous().numpy().tobytes())

    def passes_constants(self):
        arguments = [argument for call in self.delegate_arguments for argument in call]
        return any(getattr(argument, "data_buffer_idx", 0) > 0 for argument in arguments)
