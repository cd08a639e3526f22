"""The old MPS API. It changes the process that imports it, so each script runs in one of its own."""

import re
import warnings

import pytest

from helpers import PROJECT, WrittenFile, run_program, run_python
from ingot._deprecation import warn_deprecated

OLD_SCRIPT = """\
import ingot.compat.mps; ingot.compat.mps.install()
import torch
from executorch.backends.apple.mps import MPSBackend
from executorch.backends.apple.mps.mps_preprocess import MPSBackend as SameBackend
from executorch.backends.apple.mps.partition import MPSPartitioner
from executorch.backends.apple.mps.partition.mps_partitioner import MPSPartitioner as SamePartitioner
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.backend_details import CompileSpec

assert (MPSBackend, MPSPartitioner) == (SameBackend, SamePartitioner)
model, inputs = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Sigmoid()).eval(), (torch.randn(2, 4),)
program = torch.export.export(model, inputs)
float32 = [CompileSpec("use_fp16", bytes([False]))]

def save(name, edge):
    written = edge.to_executorch()
    open(f"{name}.plain", "wb").write(written.buffer)
    suite = MethodTestSuite("forward", [MethodTestCase(inputs, [model(*inputs)])])
    bundle = serialize_from_bundled_program_to_flatbuffer(BundledProgram(written, [suite]))
    open(f"{name}.pte", "wb").write(bundle)

for name, specs in [("default", []), ("mps_backend_partitioner", float32)]:
    save(name, to_edge_transform_and_lower(program, partitioner=[MPSPartitioner(specs)]))
save("to_backend", to_edge(program).to_backend(MPSPartitioner(compile_specs=float32)))
lowered = to_backend(MPSBackend.__name__, to_edge(program).exported_program(), float32)
save("whole_graph", to_edge(torch.export.export(lowered, inputs)))
"""


@pytest.fixture(scope="module")
def old_script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    (folder / "script.py").write_text(OLD_SCRIPT)
    return folder, run_python(folder / "script.py", cwd=folder).stderr


@pytest.mark.parametrize("name", ["mps_backend_partitioner", "to_backend", "whole_graph"])
def test_an_old_script_runs_with_one_added_line(old_script, name):
    run_program("mps_executor_runner", "--model_path", old_script[0] / f"{name}.pte", "--bundled_program")


RUNNING_SCRIPT = """\
import os, torch, ingot.compat.mps
def not_built():
    raise ingot.UnsupportedError("the test says so")
# The child has the delegate and the parent has not; forked, so that PyTorch is imported only once.
if os.fork() != 0:
    assert os.wait()[1] == 0
    ingot.compat.mps.register_runtime = not_built
ingot.compat.mps.install()
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

x = torch.randn(2, 4)
for path in ["to_backend.plain", "whole_graph.plain"]:
    content = open(path, "rb").read()
    for outputs in [
        portable_lib._load_for_executorch_from_buffer(content).forward((x,)),
        portable_lib._load_for_executorch(path).run_method("forward", [x]),
        Runtime.get().load_program(path).load_method("forward").execute([x]),
        Runtime.get().load_program(content).load_method("forward").execute([x]),
    ]:
        torch.testing.assert_close(list(outputs), list(ingot.load(path)(x)))
"""


def test_the_same_line_lets_a_script_run_its_program_with_or_without_the_delegate(old_script):
    errors = run_python(RUNNING_SCRIPT, cwd=old_script[0]).stderr
    assert set(re.findall("in place of ExecuTorch: (.*)", errors)) == {"the test says so"}


def test_use_fp16_is_on_by_default(old_script):
    for name, precision in [("default", b"fp16"), ("mps_backend_partitioner", b"default")]:
        (delegate,) = WrittenFile(old_script[0] / f"{name}.plain").plan.delegates
        assert [bytes(spec.value) for spec in delegate.compile_specs if spec.key == "precision"] == [
            precision
        ]


def test_each_line_that_uses_an_old_name_is_warned_once(old_script):
    partitioner = "MPSPartitioner is deprecated since Ingot 0.1; use ingot.executorch.IngotPartitioner"
    assert re.findall(r"script\.py:(\d+): FutureWarning: (.*since Ingot.*)", old_script[1]) == [
        ("1", "ingot.compat.mps is deprecated since Ingot 0.1; use ingot.export or ingot.executorch"),
        ("27", partitioner),
        ("28", partitioner),
        ("29", "MPSBackend is deprecated since Ingot 0.1; use ingot.executorch.IngotBackend"),
    ]


def test_a_deprecation_made_an_error_is_one_every_time():
    for _ in range(2):
        with (
            warnings.catch_warnings(),
            pytest.raises(FutureWarning, match=r"old is deprecated since Ingot 0\.1"),
        ):
            warnings.simplefilter("error")
            warn_deprecated("old", since="0.1", instead="new")


def test_the_new_api_raises_no_warning(path):
    import torch

    import ingot

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ingot.export(torch.nn.Linear(2, 2), torch.ones(1, 2), path)
        ingot.load(path, "cpu")(torch.ones(1, 2))
        ingot.to_exported_program(path)
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["-b", "-c", "--no-use_fp16", "--generate_etrecord"], "linear_mps_float32_bundled.pte"),
        pytest.param(
            ["--no-use_partitioner", "--bench_pytorch"], "linear_mps_float16.pte", marks=pytest.mark.large
        ),
    ],
)
def test_the_example_script(tmp_path, flags, name):
    run_python(PROJECT / "examples/mps_example.py", "-m", "linear", *flags, cwd=tmp_path)
    run_program(
        "mps_executor_runner", "--model_path", tmp_path / name, *["--bundled_program"] * ("-b" in flags)
    )
