"""Programs written against release 0.1 keep working: its Python names, commands, flags and JSON fields.

tests/released does the same for the C++ headers. Add to these lists for a later release; never change or
remove an entry.
"""

import importlib
import inspect
import json
import multiprocessing
import pkgutil
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import ingot
from helpers import BUILD, PROJECT, run_program

PROGRAMS, CHECKPOINT = PROJECT / "tests/data/programs", PROJECT / "tests/data/checkpoints/sample.pt"
MODEL, INPUT = PROGRAMS / "mps/v1.4.1_cnn/model.pte", PROGRAMS / "mps/v1.4.1_cnn/input0.npy"
BUNDLE, EXTERNAL = PROGRAMS / "bundled/mps_three_test_sets.bpte", PROGRAMS / "plain/external_weights"

# A function or class with its parameters. `...` stands for a default that has no spelling.
SIGNATURES = """
ingot:devices()
ingot:export(model, example_inputs, path, *, dynamic_shapes=None, precision="default", \
external_weights=False, require_full_delegation=False)
ingot:load(source, device="auto", *, precision="default", data=(), weights=None)
ingot:to_exported_program(path, method=None, *, data=())
ingot:DeviceInfo(name, available, description)
ingot:NotDelegated(operator, source, reason)
ingot:TensorSpec(dtype, shape, dynamic, is_number)
ingot:Method.__call__(self, *inputs)
ingot:Method.reset_state(self)
ingot:Program.__call__(self, *inputs)
ingot:Program.method(self, name=None)
ingot:Program.new_method(self, name=None)
ingot:Program.new_instance(self)
ingot:Program.reset_state(self)
ingot.checkpoint:load(path, map_location=None, *, framework=None, mmap=False, verify=True)
ingot.checkpoint:save(value, path)
ingot.checkpoint:File(path)
ingot.checkpoint:File.load(self, map_location=None, *, framework=None, mmap=False, verify=True)
ingot.checkpoint:File.load_tensor(self, name, map_location=None, *, framework=None, mmap=False, verify=True)
ingot.checkpoint:Global(module, name)
ingot.checkpoint:Object(callable, arguments=(), uses_new=False, state=None, items=..., entries=...)
ingot.checkpoint:TensorInfo(dtype, shape, location)
ingot.executorch:register_runtime()
ingot.executorch:IngotBackend.preprocess(edge_program, compile_specs)
ingot.executorch:IngotBackend.preprocess_multimethod(edge_programs, compile_specs)
ingot.executorch:IngotBackend.copy_exported_program_for_preprocess(edge_program, compile_specs)
ingot.executorch:IngotPartitioner(*, precision="default", external_weights=None, \
require_full_delegation=False, shared_buffers=())
ingot.executorch:IngotPartitioner.ops_to_not_decompose(self, ep)
ingot.executorch:IngotPartitioner.partition(self, exported_program)
ingot.compat.mps:install()
ingot.compat.mps:MPSBackend.preprocess(edge_program, compile_specs)
ingot.compat.mps:MPSPartitioner(compile_specs)
ingot.torch:load_mps_as_ingot(enabled=True)
torch:ingot.backing_device()
torch:ingot.current_allocated_memory()
torch:ingot.current_device()
torch:ingot.device(device)
torch:ingot.device_count()
torch:ingot.driver_allocated_memory()
torch:ingot.empty_cache()
torch:ingot.get_amp_supported_dtype()
torch:ingot.get_rng_state(device=None)
torch:ingot.is_available()
torch:ingot.is_initialized()
torch:ingot.manual_seed(seed)
torch:ingot.manual_seed_all(seed)
torch:ingot.max_allocated_memory()
torch:ingot.reset_peak_memory_stats()
torch:ingot.set_device(device)
torch:ingot.set_rng_state(new_state, device=None)
torch:ingot.synchronize(device=None)
"""

BASES = {
    "ingot:Error": ["builtins:RuntimeError"],
    "ingot:BadInputError": ["ingot:Error", "builtins:ValueError"],
    "ingot:UnsupportedError": ["ingot:Error", "builtins:NotImplementedError"],
    "ingot:DeviceError": ["ingot:Error"],
    "ingot:NotDelegatedWarning": ["builtins:UserWarning"],
    "ingot.checkpoint:LossWarning": ["builtins:UserWarning"],
    "ingot.torch:FallbackWarning": ["builtins:UserWarning"],
    "ingot.compat.mps:MPSPartitioner": ["ingot.executorch:IngotPartitioner"],
}


def breaches(old_parameters, new):
    """The ways in which a call that the old parameters allowed fails or means something else."""
    old = inspect.signature(eval(f"lambda {old_parameters}: None")).parameters
    now = inspect.signature(new).parameters
    for position, (name, was) in enumerate(old.items()):
        is_now = now.get(name)
        if is_now is None:
            yield f"{name} is gone"
        elif was.kind != was.KEYWORD_ONLY and (is_now.kind, list(now).index(name)) != (was.kind, position):
            yield f"{name} has moved"
        elif was.default is not was.empty and (
            is_now.default is was.empty or was.default not in (..., is_now.default)
        ):
            yield f"{name} has another default"
    for name, added in now.items():
        if name not in old and added.default is added.empty and not str(added).startswith("*"):
            yield f"{name} is new and required"


def breaches_of_the_package():
    warnings.simplefilter("ignore", FutureWarning)
    found = []
    for line in SIGNATURES.strip().splitlines():
        name, _, parameters = line.removesuffix(")").partition("(")
        found += [f"{name}: {breach}" for breach in breaches(parameters, pkgutil.resolve_name(name))]
        module, _, attribute = name.partition(":")
        if module != "torch" and attribute.partition(".")[0] not in importlib.import_module(module).__all__:
            found.append(f"{name} is not in __all__")
    for name, bases in BASES.items():
        kind = pkgutil.resolve_name(name)
        found += [
            f"{name} is no {base}" for base in bases if not issubclass(kind, pkgutil.resolve_name(base))
        ]
    return found


def test_functions_and_classes():
    # In another process, since ingot.torch and ingot.compat.mps change PyTorch and ExecuTorch for good.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        assert process.submit(breaches_of_the_package).result() == []


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0, **more: None, []),
        (lambda a, b=1: None, ["c is gone"]),
        (lambda a, d=0, b=1, *, c=2: None, ["b has moved"]),
        (lambda a, *, b=1, c=2: None, ["b has moved"]),
        (lambda a, b, *, c=3: None, ["b has another default", "c has another default"]),
        (lambda a, b=1, *, c=2, d: None, ["d is new and required"]),
    ],
)
def test_the_check_of_signatures(new, expected):
    assert list(breaches("a, b=1, *, c=2", new)) == expected


def test_attributes_and_native_functions():
    from ingot.executorch import IngotPartitioner

    program, file = ingot.load(MODEL, "cpu"), ingot.checkpoint.File(CHECKPOINT)
    method, tensor = program.method(), file.load_tensor("weight", framework="ingot")
    assert (program.device, program.method_names) == ("cpu", ("forward",))
    assert (type(method), method.name, method.device) == (ingot.Method, "forward", "cpu")
    assert isinstance(method(np.load(INPUT)), tuple) and method.kernels > 0 and method.device_bytes > 0
    for spec in (*method.inputs, *method.outputs):
        assert (spec.dtype, type(spec.shape), spec.dynamic, spec.is_number) == (
            "float32",
            tuple,
            False,
            False,
        )
    assert (file.format, tuple(file.tensors["weight"])) == ("torch-zip", ("float32", (4, 3), "cpu"))
    assert (type(tensor), tensor.dtype, tensor.shape, tensor.device) == (
        ingot.Tensor,
        "float32",
        (4, 3),
        "cpu",
    )
    assert tensor.to(device="cpu").numpy().shape == (4, 3) and tensor.__dlpack_device__() == (1, 0)
    assert tensor.__dlpack__(stream=None, max_version=None, dl_device=None, copy=None)
    assert ingot.show_progress(enabled=False) is None and isinstance(ingot.__version__, str)
    assert IngotPartitioner().report == []


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_commands_take_their_flags(folder):
    data = next(EXTERNAL.glob("*.ptd"))
    ingot.checkpoint.save({"3.bias": np.zeros(5, "f4")}, "w.pt")
    common = ["--method", "forward", "--device", "cpu", "--precision", "fp32", "--data", data]
    model = [EXTERNAL / "model.pte", *common, "--weights", "w.pt", "--input", EXTERNAL / "input0.npy"]
    tolerance = ["--rtol", "1e-3", "--atol", "1e-3"]
    for command in [
        ["run", *model, "--output-dir", "."],
        ["bench", *model, "--runs", "1", "--json"],
        ["profile", *model, "--runs", "1", "--json", "--trace", "trace.json"],
        ["compare", *model, *tolerance],
        ["verify", BUNDLE, *common, *tolerance],
        ["inspect", MODEL, "--html", "--device", "cpu"],
        ["convert", CHECKPOINT, "new.pt", "--map-location", "cpu=mps"],
        ["migrate", MODEL, "new.pte", "--device", "cpu", "--data", data],
        ["devices"],
        ["--version"],
    ]:
        run_program("ingot", *command)
    assert "--weights" in run_program("ingot", "verify", "--help").stdout
    run_program(
        "mps_executor_runner",
        *["--model_path", BUNDLE, "--bundled_program", "--testset_idx=1"],
        *[
            "--num_runs=1",
            "--skip_warmup",
            "--device=cpu",
            "--profile",
            "--etdump_path=a.etdp",
            "--print_output",
        ],
        *["--dump_outputs", "--dump_intermediate_outputs", "--debug_output_path=a.bin"],
        *["--debug_buffer_size=1000000", "--prof_result_path=unused"],
    )
    written = {"a.bin", "a.etdp", "new.pt", "new.pte", "output0.npy", "trace.json", "w.pt"}
    assert {file.name for file in folder.iterdir()} == written


def test_exit_statuses():
    for status, arguments in [
        (1, ["verify", PROGRAMS / "bundled/wrong_expected.bpte", "--device", "cpu"]),
        (2, ["run", "--no-such-flag"]),
        (2, ["run", CHECKPOINT, "--device", "cpu"]),
        (3, ["run", MODEL, "--device", "cuda:99"]),
    ]:
        assert subprocess.run([BUILD / "ingot", *arguments], capture_output=True).returncode == status


def assert_has_form(value, form):
    """`form` is a type, a dict of fields, or a list with the form of a non-empty list's items."""
    if isinstance(form, dict):
        for key, inner in form.items():
            assert_has_form(value[key], inner)
    elif isinstance(form, list):
        assert isinstance(value, list) and value
        for item in value:
            assert_has_form(item, form[0])
    else:
        assert isinstance(value, form)


NUMBER = int | float
SPEC = {"dtype": str, "shape": [int], "dynamic": bool, "number": bool}
DELEGATE = {"backend": str, "blob_bytes": int, "operators": {"aten::relu": int}}
METHOD = {
    "name": str,
    "inputs": [SPEC],
    "outputs": [SPEC],
    "operators": dict,
    "delegates": [DELEGATE],
    "external_weights": list,
    "problems": list,
}
KERNEL = {
    "kind": str,
    "extents": [int],
    "us": NUMBER,
    "bytes": int,
    "flops": NUMBER,
    "origins": list,
    "modules": list,
}
TENSOR = {
    "name": str,
    "dtype": str,
    "shape": list,
    "strides": list,
    "offset": int,
    "storage": int,
    "location": str,
}
COUNTS = ["runs", "kernels", "launches", "device_bytes", "arena_bytes", "peak_live_bytes"]
TIMED = [MODEL, "--device", "cpu", "--runs", "1"]


@pytest.mark.parametrize(
    ("arguments", "form"),
    [
        (
            ["inspect", BUNDLE],
            {"format": str, "bytes": int, "test_cases": int, "notes": [str], "methods": [METHOD]},
        ),
        (
            ["inspect", EXTERNAL / "model.pte"],
            {"methods": [{"external_weights": [str], "operators": {"aten::relu.out": int}}]},
        ),
        (["inspect", PROGRAMS / "special/beside_unknown.pte"], {"methods": [{"problems": [str]}]}),
        (
            ["inspect", CHECKPOINT],
            {
                "format": str,
                "storages": int,
                "storage_bytes": int,
                "locations": [str],
                "other_values": [str],
                "tensors": [TENSOR],
            },
        ),
        (["profile", *TIMED], {"kernels": [KERNEL]}),
        (
            ["bench", *TIMED],
            {"method": str, "device": str, "median_us": NUMBER, "p99_us": NUMBER, "load_ms": NUMBER}
            | dict.fromkeys(COUNTS, int),
        ),
    ],
    ids=["bundle", "external weights", "another backend", "checkpoint", "profile", "bench"],
)
def test_json_fields(arguments, form):
    assert_has_form(json.loads(run_program("ingot", *arguments, "--json").stdout), form)
