"""Ingot's side of the comparison, through its command line."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.catalog import Case
from bench.check import allowed_error, relative_error
from bench.results import Measurement


class IngotFailed(Exception):
    pass


def invoke(ingot: Path, command: str, case: Case, device: str, *extra: str) -> str:
    arguments = [str(ingot), command, str(case.program), "--device", device, "--weights", str(case.weights)]
    for path in case.inputs():
        arguments += ["--input", str(path)]
    process = subprocess.run([*arguments, *extra], capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise IngotFailed(f"ingot {command} ended with status {process.returncode}: {process.stderr.strip()}")
    return process.stdout


def measure(ingot: Path, case: Case, device: str) -> Measurement:
    try:
        figures = json.loads(invoke(ingot, "bench", case, device, "--json"))
    except IngotFailed as failure:
        return Measurement(failure=str(failure))
    keys = ("median_us", "p99_us", "load_ms", "kernels", "device_bytes")
    return Measurement(**{key: figures[key] for key in keys})


def check(ingot: Path, case: Case, device: str, pytorch_error: float, measurement: Measurement) -> None:
    """Adds the error to `measurement`, and a failure if it is too large."""
    if measurement.failure:
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            invoke(ingot, "run", case, device, "--output-dir", folder)
        except IngotFailed as failure:
            measurement.failure = str(failure)
            return
        measurement.error = relative_error(np.load(Path(folder, "output0.npy")), np.load(case.reference))
    allowed = allowed_error(pytorch_error)
    if measurement.error > allowed:
        measurement.failure = (
            f"wrong output: the error is {measurement.error:.1e}, and {allowed:.1e} is allowed"
        )
