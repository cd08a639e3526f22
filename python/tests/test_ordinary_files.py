"""Files as NumPy, shells and other systems really hand them over."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ingot
from helpers import BUILD, PROJECT, module_of, random_parameter

X, IDS = np.array([0.1, -2.0, 3.0], np.float32), np.array([2, 0, 1])
LATIN_1 = os.fsdecode(b"caf\xe9")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = module_of(lambda self, x, ids: x * self.weight[ids], weight=random_parameter(3))
    path = tmp_path_factory.mktemp("ordinary") / "model.pte"
    ingot.export(model, (torch.from_numpy(X), torch.from_numpy(IDS)), path)
    return path, model.weight.detach().numpy()


@pytest.fixture
def weight(exported, tmp_path, monkeypatch):
    """Also enters a folder with the program and its inputs."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported[0], "model.pte")
    np.save("x.npy", X)
    np.save("ids.npy", IDS)
    return exported[1]


def shell(command, status=0):
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", command], env=environment, capture_output=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")


def run(arguments, expected):
    """Returns the notices."""
    errors = shell(f"ingot run --device cpu --output-dir out {arguments}")[1]
    np.testing.assert_array_equal(np.load("out/output0.npy"), expected)
    shutil.rmtree("out")
    return errors


@pytest.mark.parametrize(
    ("x", "ids"),
    [
        (np.array([0.1, np.nan, -np.inf]), IDS.astype("i4")),
        (X.astype(">f8"), IDS.astype("u2")),
        (X.astype("f2"), IDS.astype("u8")),
        (np.array([1, 2**24 + 1, -3]), IDS.astype("f8")),
        (np.array([0, 255, 3], "u1"), IDS.astype(bool)),
    ],
    ids=lambda array: array.dtype.name,
)
def test_other_dtypes_are_converted_with_a_notice(weight, x, ids):
    np.save("x.npy", x)
    np.save("ids.npy", ids)
    errors = run("model.pte --input x.npy --input ids.npy", x.astype("f4") * weight[ids.astype("i8")])
    assert errors.splitlines() == [
        f"ingot: x.npy: input 0 is converted from {x.dtype.name} to float32",
        f"ingot: ids.npy: input 1 is converted from {ids.dtype.name} to int64",
    ]


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("x", [0, 1e39, 0], "cannot hold its element 1"),
        ("x", [0, 1j, 0], "is complex128[3], but must be float32[3]"),
        ("ids", [0, 1, 1.5], "cannot hold its element 2"),
        ("ids", [np.nan, 1, 1], "cannot hold its element 0"),
        ("ids", np.array([2**63, 1, 1], "u8"), "cannot hold its element 0"),
    ],
)
def test_a_conversion_that_loses_a_value_is_refused(weight, name, values, cause):
    np.save(name, values)
    errors = shell("ingot run model.pte --device cpu --input x.npy --input ids.npy", status=2)[1]
    assert errors.startswith(f"ingot: {name}.npy: ") and cause in errors


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_gives_its_arrays_in_the_order_saved(weight, save):
    save("one.npz", picture=X)
    save("positional.npz", X, IDS)
    save("named.npz", x=X, ids=IDS)
    save("empty.npz")
    assert run("model.pte --input one.npz --input ids.npy", X * weight[IDS]) == ""
    assert run("model.pte --input positional.npz", X * weight[IDS]) == ""
    assert "x is input 0, ids is input 1" in run("model.pte --input named.npz", X * weight[IDS])
    save("w.npz", weight=X.astype("f8"))
    assert run("model.pte --input positional.npz --weights w.npz", X * X[IDS]) == ""
    torch.save(torch.ones(3), "x.pt")
    for name, cause in [("empty.npz", "no array"), ("x.pt", "no .npz file"), ("one.npz", "was given 1")]:
        assert cause in shell(f"ingot run model.pte --device cpu --input {name}", status=2)[1]


def test_every_file_may_be_a_pipe(weight):
    # Larger than what is read from a pipe at once.
    ingot.checkpoint.save({"weight": X, "optimizer": np.ones(1 << 20)}, "w.pt")
    run("<(cat model.pte) --weights <(cat w.pt) --input <(cat x.npy) --input /dev/stdin <ids.npy", X * X[IDS])
    bundle = PROJECT / "tests/data/programs/bundled/mps_three_test_sets.bpte"
    for command, said in [
        ("cat model.pte | ingot inspect /dev/stdin", "method forward"),
        ("cat w.pt | ingot inspect /dev/stdin", "2 tensors"),
        ("cat w.pt | ingot convert /dev/stdin w.safetensors", "2 tensors"),
        ("cat model.pte | ingot compare /dev/stdin --device cpu", "agrees"),
        (f"cat '{bundle}' | ingot verify /dev/stdin --device cpu", "3 of 3"),
        (f"cat '{bundle}' | ingot migrate /dev/stdin new.pte --device cpu", "migrated"),
        (
            f"cat '{bundle}' | mps_executor_runner --model_path /dev/stdin --bundled_program --device cpu",
            "verified",
        ),
    ]:
        assert said in shell(command)[0]

    os.mkfifo("fifo")
    with ThreadPoolExecutor() as threads:
        threads.submit(shell, "cat model.pte >fifo")
        np.testing.assert_array_equal(ingot.load("fifo", "cpu")(X, IDS)[0], X * weight[IDS])


def test_a_pipe_that_is_empty_or_endless_is_refused(weight):
    command = "INGOT_MEMORY_LIMIT=16M ingot run model.pte --device cpu --input /dev/stdin"
    assert "empty" in shell(f"true | {command}", status=2)[1]
    assert "reads from a pipe" in shell(f"yes | {command}", status=2)[1]


def test_a_suffix_may_be_in_upper_case(weight):
    os.mkdir("folder")
    ingot.checkpoint.save({"weight": X}, "W.PT")
    shell("ingot convert W.PT folder/W.SafeTensors && cp model.pte MODEL.PTE && cp x.npy X.NPY")
    assert [ingot.checkpoint.File(name).format for name in ("W.PT", "folder")] == ["torch-zip", "safetensors"]
    run("MODEL.PTE --weights folder --input X.NPY --input ids.npy", X * X[IDS])


def test_a_name_need_not_be_utf_8(weight):
    os.rename("model.pte", f"{LATIN_1}.pte")
    ingot.checkpoint.save({"weight": X}, f"{LATIN_1}.pt")
    weights = ingot.checkpoint.load(f"{LATIN_1}.pt", framework="numpy")
    np.testing.assert_array_equal(ingot.load(f"{LATIN_1}.pte", "cpu", weights=weights)(X, IDS)[0], X * X[IDS])
    run(f"{LATIN_1}.pte --weights {LATIN_1}.pt --input x.npy --input ids.npy", X * X[IDS])
    shell(f"ingot profile {LATIN_1}.pte --device cpu --runs 1 --trace trace.json")
    with open("trace.json", encoding="utf-8") as trace:
        assert json.load(trace)["traceEvents"]
    with pytest.raises(ingot.BadInputError, match="cannot open"):
        ingot.load(f"{LATIN_1}.pte", "cpu", data=f"{LATIN_1}.ptd")

    os.mkdir(LATIN_1)
    model, path = torch.nn.Linear(3, 2), f"{LATIN_1}/{LATIN_1}.pte"
    ingot.export(model, torch.from_numpy(X), path, external_weights=True)
    recovered = ingot.to_exported_program(path, data=f"{LATIN_1}/{LATIN_1}.ptd").module()
    torch.testing.assert_close(recovered(torch.from_numpy(X))[0], model(torch.from_numpy(X)))
