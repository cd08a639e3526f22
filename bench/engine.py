"""Ingot's side of the comparison, through its command line."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.catalog import Case
from bench.check import allowed_error, relative_error
from bench.results import Measurement


class IngotFailed(Exception):
    pass


def has_nvidia_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).returncode == 0


def invoke(ingot: Path, command: str, case: Case, device: str, *extra: str, tunes_fully: bool = False) -> str:
    arguments = [str(ingot), command, str(case.program), "--device", device]
    if not case.has_own_weights and json.loads(case.work.read_text())["weight_bytes"]:
        arguments += ["--weights", str(case.weights)]
    for path in case.inputs() if command != "prepare" else []:
        arguments += ["--input", str(path)]
    environment = ({"INGOT_TUNING_SECONDS": "600"} if tunes_fully else {}) | dict(os.environ)
    process = subprocess.run(
        [*arguments, *extra], capture_output=True, text=True, check=False, env=environment
    )
    if process.returncode != 0:
        raise IngotFailed(f"ingot {command} ended with status {process.returncode}: {process.stderr.strip()}")
    return process.stdout


def time_calls(ingot: Path, case: Case, device: str, *extra: str, tunes_fully: bool = False) -> Measurement:
    figures = json.loads(invoke(ingot, "bench", case, device, "--json", *extra, tunes_fully=tunes_fully))
    keys = ("median_us", "p99_us", "load_ms", "kernels", "device_bytes")
    return Measurement(**{key: figures[key] for key in keys})


def measure(ingot: Path, case: Case, device: str, with_starts: bool = False) -> Measurement:
    """Fully tuned."""
    try:
        if not with_starts:
            return time_calls(ingot, case, device, tunes_fully=True)
        shutil.rmtree(cache := case.kernels(device), ignore_errors=True)
        cold = time_calls(ingot, case, device, "--cache-dir", str(cache))
        invoke(ingot, "prepare", case, device, "--cache-dir", str(cache))
        prepared = time_calls(ingot, case, device, "--cache-dir", str(cache))
    except IngotFailed as failure:
        return Measurement(failure=str(failure))
    return replace(prepared, cold_load_ms=cold.load_ms, cold_median_us=cold.median_us)


def check(ingot: Path, case: Case, device: str, pytorch_error: float, measurement: Measurement) -> None:
    """Adds the error to `measurement`, and a failure if it is too large."""
    if measurement.failure:
        return
    cache = ["--cache-dir", str(case.kernels(device))] if measurement.cold_load_ms else []
    with tempfile.TemporaryDirectory() as folder:
        try:
            invoke(ingot, "run", case, device, "--output-dir", folder, *cache)
        except IngotFailed as failure:
            measurement.failure = str(failure)
            return
        measurement.error = relative_error(np.load(Path(folder, "output0.npy")), np.load(case.reference))
    allowed = allowed_error(pytorch_error)
    if measurement.error > allowed:
        measurement.failure = (
            f"wrong output: the error is {measurement.error:.1e}, and {allowed:.1e} is allowed"
        )
