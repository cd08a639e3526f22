"""One plan serves a range of shapes, for every instance, and can be made ahead of time."""

import os
import subprocess

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import ingot
from helpers import BUILD, module_of, plans_made, run_program

on_every_device = pytest.mark.devices("cpu", "vulkan", "cuda")
on_gpus = pytest.mark.devices("vulkan", "cuda")


class Attender(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm = nn.Linear(16, 48), nn.LayerNorm(16)

    def forward(self, x):
        q, k, v = self.project(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.norm(x + mixed.transpose(1, 2).flatten(2))


@pytest.fixture(scope="module")
def attender(tmp_path_factory):
    torch.manual_seed(0)
    model, folder = Attender().eval().requires_grad_(False), tmp_path_factory.mktemp("attender")
    example, shapes = (torch.randn(1, 7, 16),), ({1: Dim("length", max=140)},)
    ingot.export(model, example, folder / "declared.pte", dynamic_shapes=shapes)

    from executorch import exir

    edge = exir.to_edge(torch.export.export(model, example, dynamic_shapes=shapes))
    (folder / "bounded.pte").write_bytes(edge.to_executorch().buffer)
    return model, folder


def check_lengths(program, model, lengths):
    for length in lengths:
        x = torch.randn(1, length, 16)
        torch.testing.assert_close(program(x)[0], model(x), rtol=1e-4, atol=1e-4)


@on_every_device
@pytest.mark.parametrize(("file", "plans"), [("declared.pte", 5), ("bounded.pte", 6)])
def test_every_length_takes_a_few_plans_that_instances_share(attender, file, plans, device, dump):
    model, folder = attender
    program = ingot.load(folder / file, device)
    check_lengths(program, model, range(1, 141))
    assert plans_made(dump) == plans
    check_lengths(program.new_instance(), model, (1, 77, 140))
    assert plans_made(dump) == plans


@on_every_device
def test_a_size_from_data_needs_no_plan_for_each_value(path, device, dump):
    model = module_of(lambda _, x: x[x > 0] * 2)
    ingot.export(model, (torch.ones(50),), path, dynamic_shapes=({0: Dim("n", max=500)},))
    program = ingot.load(path, device)
    for length, count in zip(range(100, 128), range(5, 33), strict=True):
        x = count - torch.arange(float(length))
        assert program(x)[0].equal(model(x))
    assert plans_made(dump) == 2
    assert program(-torch.ones(100))[0].shape == (0,)


@on_every_device
def test_nothing_is_planned_after_prepare(attender, device, dump, tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    model, folder = attender
    program = ingot.load(folder / "declared.pte", device)
    assert program.prepare() == plans_made(dump) == 5
    check_lengths(program, model, (1, 3, 17, 100, 129))
    assert plans_made(dump) == 5


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@on_gpus
def test_a_prepared_folder_has_every_kernel(attender, device, tmp_path):
    model, cache = [attender[1] / "declared.pte", "--device", device], tmp_path / "cache"
    assert "5 plans" in run_program("ingot", "prepare", *model, "--cache-dir", cache).stdout
    prepared = files_in(cache)
    for length in (1, 3, 17, 100, 140):
        np.save(tmp_path / "x.npy", np.ones((1, length, 16), np.float32))
        ran = run_program("ingot", "run", *model, "--cache-dir", cache, "--input", tmp_path / "x.npy")
        assert ran.stderr == ""
    assert files_in(cache).keys() == prepared.keys()


@pytest.mark.devices("vulkan")
def test_a_folder_for_another_device_is_passed_over_with_a_notice(path, device, tmp_path, monkeypatch):
    ingot.export(nn.ReLU(), (torch.ones(3),), path)
    np.save(tmp_path / "x.npy", np.float32([-1, 2, 3]))
    model = [path, "--device", device, "--cache-dir", tmp_path / "cache"]
    monkeypatch.setenv("INGOT_VULKAN_PROFILE", "apple")
    run_program("ingot", "prepare", *model)
    monkeypatch.delenv("INGOT_VULKAN_PROFILE")
    ran = run_program("ingot", "run", *model, "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    assert ran.stderr.count("was prepared for another device") == 1
    assert np.load(tmp_path / "output0.npy").tolist() == [0, 2, 3]

    blocked = subprocess.run(
        [BUILD / "ingot", "prepare", path, "--device", device, "--cache-dir", path / "cache"],
        capture_output=True,
        text=True,
    )
    assert blocked.returncode == 2 and "cannot create this folder" in blocked.stderr


@pytest.mark.devices("vulkan")
def test_compare_checks_the_kernels_that_run(attender, device, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((1, 20, 16), np.float32))
    shaders = {}
    for command in ("run", "compare"):
        (folder := tmp_path / command).mkdir()
        arguments = [attender[1] / "declared.pte", "--device", device, "--input", tmp_path / "x.npy"]
        subprocess.run(
            [BUILD / "ingot", command, *arguments, "--cache-dir", folder / "cache"],
            env=os.environ | {"INGOT_DUMP": str(folder)},
            check=True,
        )
        shaders[command] = {file.read_bytes() for file in folder.glob("*.spv")}
    assert shaders["run"] and shaders["run"] <= shaders["compare"]
