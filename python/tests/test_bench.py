import json
import subprocess
import sys

import numpy as np

from bench import report
from bench.check import allowed_error, relative_error
from bench.results import Measurement, ModelResult
from helpers import BUILD, PROJECT


def test_miniatures_are_timed_and_checked(tmp_path):
    options = [
        "--miniature",
        "--device",
        "cpu",
        "--peers",
        "eager",
        "--jobs",
        "1",
        "--ingot",
        BUILD / "ingot",
    ]
    options += ["--models", "resnet50", "llama_135m", "--programs", PROJECT / "tests/data/architectures"]
    process = subprocess.run(
        [sys.executable, "-m", "bench", *options, "--work", tmp_path],
        cwd=PROJECT,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert "| geometric mean |" in process.stdout
    for model in json.loads((tmp_path / "results.json").read_text())["models"].values():
        assert model["ingot"]["cpu"]["median_us"] > 0
        assert 0 < model["ingot"]["cpu"]["error"] < 5e-3


def test_wrong_outputs_are_beyond_the_allowed_error():
    reference = np.linspace(-1, 1, 100, dtype=np.float32)
    rounded = reference.astype(np.float16)
    allowed = allowed_error(relative_error(rounded, reference))
    for wrong in (rounded * 1.01, rounded[:-1], np.where(reference > 0.99, np.nan, rounded)):
        assert relative_error(wrong, reference) > allowed


def test_the_speed_up_is_over_the_fastest_peer_and_a_wrong_result_has_none():
    peers = {"slow": Measurement(median_us=90), "fast": Measurement(median_us=30)}
    ours = {"right": Measurement(median_us=10), "wrong": Measurement(median_us=1, failure="wrong output")}
    model = ModelResult(0, 0, 0, ingot=ours, pytorch=peers)
    assert (report.speed_up(model, "right"), report.speed_up(model, "wrong")) == (3, None)


def test_compiling_is_timed_beside_exporting(tmp_path):
    options = ["--device", "cpu", "--miniature", "--models", "resnet50"]
    command = [sys.executable, "-m", "bench.compiled", tmp_path, *options]
    process = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "| resnet50 | frozen |" in process.stdout
    assert "are not frozen" not in process.stderr


def test_the_pytorch_device_is_timed_and_checked():
    command = [
        sys.executable,
        "-m",
        "bench.eager",
        "--device",
        "cpu",
        "--miniature",
        "--works",
        "add",
        "resnet50",
    ]
    process = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "| resnet50 |" in process.stdout
