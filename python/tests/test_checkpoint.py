import argparse
import json
import os
import pickle
import random
import subprocess
import warnings
import zipfile
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
import safetensors.torch
import torch

import ingot
from helpers import BUILD, PROJECT, SHARED, run_python
from ingot import checkpoint

pytestmark = pytest.mark.oldest

CORPUS = SHARED / "checkpoints"
CLASSIC_DTYPES = [
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128),
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
]
NEW_DTYPES = [torch.uint16, torch.uint64, torch.float8_e4m3fn, torch.float8_e5m2]
PLAIN_VALUES = [
    *(None, True, 0, -1, 255, 256, 2**31, -(2**63), 2**63, -(7**40), 0.1, -0.0, float("inf"), 1 + 2j),
    *(
        "",
        "naïve \U0001f600\n",
        "\udc80",
        b"\x00\xff",
        bytearray(b"ab"),
        {1, 2},
        torch.float16,
        torch.Size([2, 3]),
    ),
    torch.device("mps", 0),
]


class RandomStructure:
    """Nested containers of plain values and of views, which often share a storage."""

    def __init__(self, seed, dtypes):
        self.random = random.Random(seed)
        self.bases = [self.base(self.random.choice(dtypes)) for _ in range(3)]
        self.made = []

    def base(self, dtype):
        content = torch.tensor(list(self.random.randbytes(64 * dtype.itemsize)), dtype=torch.uint8)
        return (content % 2 if dtype == torch.bool else content).view(dtype)

    def view(self):
        shape = [self.random.choice([0, 1, 2, 2, 3, 3, 4]) for _ in range(self.random.randrange(4))]
        strides = [self.random.randrange(6) for _ in shape]
        view = self.random.choice(self.bases).as_strided(shape, strides, self.random.randrange(16))
        if view.is_complex() and self.random.random() < 0.5:
            return view.conj()
        if view.dtype in (torch.float32, torch.float64):
            return self.random.choice([torch.nn.Parameter, torch._neg_view, torch.Tensor.requires_grad_])(
                view
            )
        return view

    def value(self, depth):
        roll = self.random.random()
        if depth > 0 and roll < 0.6:
            items = [self.value(depth - 1) for _ in range(self.random.randrange(5))]
            keyed = {
                self.random.choice([index, f"k{index}", f"é {index}"]): item
                for index, item in enumerate(items)
            }
            self.made.append(self.random.choice([items, tuple(items), keyed, OrderedDict(keyed)]))
        elif roll < 0.65 and self.made:
            return self.random.choice(self.made)
        elif self.random.random() < 0.3:
            return self.random.choice(PLAIN_VALUES)
        else:
            self.made.append(self.view())
        return self.made[-1]


def bits(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.view(tensor.shape).copy_(tensor.detach())
    return tensor.dtype, tuple(tensor.shape), flat.view(torch.uint8).tolist()


def fingerprint(value, seen):
    """Equal for two structures with the same types, bits, views, sharing and repeated objects."""
    if isinstance(value, torch.Tensor):
        identity = seen.setdefault(id(value), len(seen))
        storage = seen.setdefault(("storage", value.untyped_storage().data_ptr()), len(seen))
        view = (value.stride(), value.storage_offset(), value.is_neg(), value.is_conj())
        content = value.untyped_storage().tolist()
        return (type(value), identity, storage, value.requires_grad, value.dtype, value.shape, view, content)
    if isinstance(value, dict):
        identity = seen.setdefault(id(value), len(seen))
        return (type(value), identity, [(key, fingerprint(item, seen)) for key, item in value.items()])
    if type(value) in (list, tuple):
        return (type(value), [fingerprint(item, seen) for item in value])
    return (type(value), repr(value))


def tensors_by_path(value, path=()):
    if isinstance(value, torch.Tensor):
        yield ".".join(map(str, path)) or "tensor", value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_by_path(item, (*path, key))


@pytest.mark.parametrize("seed", range(60))
def test_random_structures_round_trip_against_pytorch(tmp_path, seed):
    legacy = seed % 3 == 0
    structure = RandomStructure(seed, CLASSIC_DTYPES + ([] if legacy else NEW_DTYPES))
    value = {"first": structure.value(4), "second": structure.value(3), "view": structure.view()}
    expected = fingerprint(value, {})
    theirs, ours = tmp_path / "theirs.pt", tmp_path / "ours.pt"

    torch.save(value, theirs, pickle_protocol=2 + seed % 4, _use_new_zipfile_serialization=not legacy)
    loaded = checkpoint.load(theirs, mmap=seed % 2 == 0)
    assert fingerprint(loaded, {}) == expected

    checkpoint.save(loaded, ours)
    for mmap in (False, True):
        assert fingerprint(torch.load(ours, weights_only=True, mmap=mmap), {}) == expected
    assert zipfile.ZipFile(ours).testzip() is None

    named = dict(tensors_by_path(value))
    file = checkpoint.File(theirs)
    assert list(file.tensors) == list(named)
    for name, tensor in named.items():
        assert bits(file.load_tensor(name)) == bits(tensor)
    if all(tensor.dtype != torch.complex128 for tensor in named.values()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", checkpoint.LossWarning)
            checkpoint.save(value, tmp_path / "ours.safetensors")
        flat = safetensors.torch.load_file(tmp_path / "ours.safetensors")
        assert {name: bits(flat[name]) for name in flat} == {name: bits(named[name]) for name in named}


def test_the_frozen_files_open_in_their_own_libraries():
    data = PROJECT / "tests/data/checkpoints"
    loaded = torch.load(data / "sample.pt", weights_only=True, mmap=True)
    assert fingerprint(checkpoint.load(data / "sample.pt"), {}) == fingerprint(loaded, {})
    assert (loaded["epoch"], loaded["seed"], loaded["blob"]) == (-5_000_000_000, 2**64, b"\0\xff")
    for name, tensor in safetensors.torch.load_file(data / "sample.safetensors").items():
        assert bits(tensor) == bits(loaded[name])


class Marked(torch.Tensor):
    pass


class Slotted:
    __slots__ = ("weight",)

    class Inner:
        pass


def unusual_checkpoint():
    slotted = Slotted()
    slotted.weight = torch.ones(2)
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    model[0].owner = [model]
    return {
        "model": model,
        "options": argparse.Namespace(rate=0.5, mean=np.arange(6.0).reshape(2, 3).T, step=np.float32(2)),
        "counts": defaultdict(int, a=1),
        "slotted": slotted,
        "inner": Slotted.Inner(),
        "marked": torch.ones(1).as_subclass(Marked),
        "sparse": torch.eye(2).to_sparse(),
        "meta": torch.empty(2, device="meta"),
        "storage": torch.arange(3, dtype=torch.uint8).untyped_storage(),
    }


def assert_is_unusual_checkpoint(loaded, model):
    torch.testing.assert_close(loaded["model"].state_dict(), model.state_dict())
    assert loaded["model"][0].owner[0] is loaded["model"]
    assert (loaded["options"].rate, loaded["options"].step, loaded["counts"]["b"]) == (0.5, 2, 0)
    assert loaded["options"].mean.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert loaded["slotted"].weight.tolist() == [1, 1] and type(loaded["inner"]) is Slotted.Inner
    assert loaded["sparse"].to_dense().tolist() == [[1, 0], [0, 1]] and loaded["meta"].is_meta
    assert loaded["storage"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_unknown_objects_are_data_and_survive(tmp_path, protocol):
    value = unusual_checkpoint()
    torch.save(value, tmp_path / "a.pt", pickle_protocol=protocol)
    assert {"model.0.weight", "model.1.running_var", "slotted.weight"} < set(
        checkpoint.File(tmp_path / "a.pt").tensors
    )
    loaded = checkpoint.load(tmp_path / "a.pt")
    assert loaded["options"].callable == checkpoint.Global("argparse", "Namespace")
    assert loaded["options"].state["mean"].tolist() == value["options"].mean.tolist()

    for saved in (loaded, value):
        checkpoint.save(saved, tmp_path / "b.pt")
        assert_is_unusual_checkpoint(torch.load(tmp_path / "b.pt", weights_only=False), value["model"])

    command("convert", tmp_path / "a.pt", tmp_path / "c.pt")
    converted = torch.load(tmp_path / "c.pt", weights_only=False)
    assert_is_unusual_checkpoint(converted, value["model"])
    assert (type(converted["marked"]), type(converted["options"].mean)) == (Marked, np.ndarray)


def test_no_code_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "trap"),)

    torch.save({"trap": Trap()}, tmp_path / "a.pt")
    assert checkpoint.load(tmp_path / "a.pt")["trap"].callable.name == "mkdir"
    assert not (tmp_path / "trap").exists()


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_quantised_tensors(tmp_path):
    value = torch.quantize_per_channel(
        torch.randn(2, 3), torch.tensor([0.1, 0.2]), torch.tensor([0, 1]), 0, torch.qint8
    )
    torch.save(value, tmp_path / "a.pt")
    checkpoint.save(checkpoint.load(tmp_path / "a.pt"), tmp_path / "b.pt")
    assert torch.equal(torch.load(tmp_path / "b.pt").dequantize(), value.dequantize())
    with pytest.raises(ingot.UnsupportedError, match="qint8"):
        checkpoint.save(value, tmp_path / "b.safetensors")


def test_one_storage_with_two_dtypes(tmp_path):
    floats = torch.ones(4)
    checkpoint.save([floats, floats.view(torch.int16)[2:]], tmp_path / "a.pt")
    first, second = torch.load(tmp_path / "a.pt")
    assert torch.equal(first, floats) and second.data_ptr() == first.data_ptr() + 4


def test_plain_pickles(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"x": torch.arange(6)[2:]}))
    assert checkpoint.load(tmp_path / "a.pkl")["x"].tolist() == [2, 3, 4, 5]


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_frozen_torchscript(tmp_path):
    model = torch.nn.Linear(3, 2).eval()
    torch.jit.save(torch.jit.freeze(torch.jit.trace(model, torch.ones(3))), tmp_path / "a.pt")
    constants = checkpoint.load(tmp_path / "a.pt")["constants"]
    assert sorted(bits(tensor)[1:] for tensor in constants) == sorted(
        bits(tensor)[1:] for tensor in model.parameters()
    )


def test_numpy_needs_no_torch(tmp_path):
    script = """
import sys, numpy as np
from ingot import checkpoint
base = np.arange(12, dtype="f4")
arrays = {"a": base.reshape(3, 4).T, "b": base[5:], "c": base[::-1], "d": base.astype(">i2")}
checkpoint.save(arrays, sys.argv[1])
loaded = checkpoint.load(sys.argv[1], framework="numpy")
assert loaded["a"][1, 2] == 9 and loaded["c"][0] == 11 and loaded["d"][3] == 3
assert np.shares_memory(loaded["a"], loaded["b"]) and "torch" not in sys.modules
"""
    run_python(script, tmp_path / "a.pt")
    assert torch.load(tmp_path / "a.pt")["a"].stride() == (1, 4)


def test_map_location(tmp_path, monkeypatch, device):
    tags = iter(["mps", "cuda:1"])
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: next(tags))
    torch.save({"a": torch.arange(6.0)[2:], "b": torch.ones(2), "c": 1}, tmp_path / "a.pt")
    for map_location, expected in [
        (None, ["cpu", "cpu"]),
        (torch.device(device), [device, device]),
        ({"mps:0": device}, [device, "cpu"]),
        (lambda tag: device if tag == "cuda:1" else None, ["cpu", device]),
    ]:
        loaded = checkpoint.load(tmp_path / "a.pt", map_location)
        assert [loaded[name].device.type for name in "ab"] == expected
        assert loaded["a"].tolist() == [2, 3, 4, 5]
        checkpoint.save(loaded, tmp_path / "b.pt")
        assert torch.load(tmp_path / "b.pt")["a"].tolist() == [2, 3, 4, 5]
    single = checkpoint.File(tmp_path / "a.pt").load_tensor("a", device, framework="ingot")
    assert single.device.startswith(device) and single.numpy().tolist() == [2, 3, 4, 5]
    with pytest.raises(ingot.BadInputError, match="mps"):
        checkpoint.load(tmp_path / "a.pt", "mps")


def test_save_says_what_is_lost_or_wrong(tmp_path):
    with pytest.warns(checkpoint.LossWarning, match="epoch"):
        checkpoint.save({"w": torch.ones(1), "epoch": 3}, tmp_path / "a.safetensors")
    with pytest.raises(ingot.BadInputError, match="lambda"):
        checkpoint.save({"f": lambda: 0}, tmp_path / "a.pt")
    assert os.listdir(tmp_path) == ["a.safetensors"]


def command(*arguments, status=0):
    program = BUILD / "ingot"
    if not program.exists():
        pytest.skip("build/ingot has not been built")
    process = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert process.returncode == status, process.stderr
    return process


def test_convert_and_inspect(tmp_path):
    weight = torch.ones(2, 3)
    torch.save({"model": {"w": weight, "t": weight.t()}, "epoch": 3}, tmp_path / "a.pt")
    command("convert", tmp_path / "a.pt", tmp_path / "a.pt", "--map-location", "cpu=mps")
    facts = json.loads(command("inspect", tmp_path / "a.pt", "--json").stdout)
    assert (facts["format"], facts["locations"], facts["other_values"]) == (
        "torch-zip",
        ["mps"],
        ["epoch = 3"],
    )
    assert [(tensor["name"], tensor["strides"]) for tensor in facts["tensors"]] == [
        ("model.w", [3, 1]),
        ("model.t", [1, 3]),
    ]
    assert "shares with model.w" in command("inspect", tmp_path / "a.pt").stdout

    assert "epoch" in command("convert", tmp_path / "a.pt", tmp_path / "model.safetensors").stderr
    assert "model.t" in command("inspect", tmp_path).stdout
    assert (
        "FROM=TO"
        in command("convert", tmp_path / "a.pt", tmp_path / "b.pt", "--map-location", "mps", status=2).stderr
    )
    assert "suffix" in command("convert", tmp_path / "a.pt", tmp_path / "b.onnx", status=2).stderr


def test_weights_come_from_a_training_checkpoint(tmp_path):
    pytest.importorskip("executorch")
    x, tuned = torch.randn(1, 3), torch.nn.Linear(3, 2)
    ingot.export(torch.nn.Linear(3, 2).eval(), (x,), tmp_path / "model.pte")
    state = {f"model.{name}": tensor for name, tensor in tuned.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "last.ckpt")
    np.save(tmp_path / "x.npy", x.numpy())
    files = ("--weights", tmp_path / "last.ckpt", "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    command("run", tmp_path / "model.pte", "--device", "cpu", *files)
    torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "output0.npy")), tuned(x))


@pytest.mark.skipif(not CORPUS.exists(), reason="the shared corpus is absent")
def test_the_corpus_converts_to_what_pytorch_and_safetensors_read(tmp_path):
    for description in CORPUS.glob("*/case.json"):
        source = description.with_name(json.loads(description.read_text())["file"])
        expected = safetensors.torch.load_file(description.with_name("expected.safetensors"))
        expected = {name: bits(tensor) for name, tensor in expected.items()}
        command("convert", source, tmp_path / "a.safetensors")
        flat = safetensors.torch.load_file(tmp_path / "a.safetensors")
        assert {name: bits(tensor) for name, tensor in flat.items()} == expected, source
        loaded = checkpoint.load(source)
        if description.parent.name in (
            "numpy_and_namespace",
            "tensor_subclass",
            "torchscript",
            "whole_module",
        ):
            continue  # these hold objects, which weights_only refuses
        command("convert", source, tmp_path / "a.pt")
        for value in (loaded, torch.load(tmp_path / "a.pt", weights_only=True, mmap=True)):
            assert {name: bits(tensor) for name, tensor in tensors_by_path(value)} == expected, source
