"""Times Ingot's CPU device beside ONNX Runtime and ExecuTorch with XNNPACK: batch 1, equal threads.

Run it as `python -m bench.cpu`, after `pip install onnx onnxruntime onnxscript`.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import engine
from bench.catalog import CPU_MODELS, MODELS, Case
from bench.check import allowed_error, relative_error
from bench.cpu_peers import ONNX_RUNTIME, PEER_FILES, XNNPACK, export_for_peers

INT8_MODELS = ("minilm", "resnet50")
CHOICES = {name: m for name, m in MODELS.items() if not m.is_decoder and m.batch == 1} | CPU_MODELS


def float32_case(name: str, work: Path, peers: list[str]) -> Case:
    """Exports each file once; PyTorch is imported only if one is missing."""
    case = Case(CHOICES[name], "float32", work / name / "model.pte", work / name)
    if not case.reference.exists():
        from bench.prepare import prepare

        prepare(case, use_cuda=False)
    if not case.program.exists():
        from bench.export import export

        export(case)
    export_for_peers(case, peers)
    return case


def int8_case(name: str, work: Path) -> Case:
    source = float32_case(name, work, [ONNX_RUNTIME])
    folder = work / f"{name}_int8"
    case = replace(source, program=folder / "model.pte", folder=folder, has_own_weights=True)
    if not case.reference.exists():
        from bench.cpu_int8 import quantize_for_ingot, quantize_for_onnx_runtime

        folder.mkdir(exist_ok=True)
        quantize_for_ingot(source, case)
        file = PEER_FILES[ONNX_RUNTIME]
        quantize_for_onnx_runtime(source, source.folder / file, folder / file)
        for path in [*source.inputs(), source.reference]:
            shutil.copy(path, folder)
    return case


def pytorch_error(case: Case) -> float:
    return relative_error(np.load(case.pytorch_output), np.load(case.reference))


def time_ingot(ingot: Path, case: Case) -> float:
    measurement = engine.measure(ingot, case, "cpu")
    engine.check(ingot, case, "cpu", pytorch_error(case), measurement)
    if measurement.failure or measurement.median_us is None:
        sys.exit(f"{case.folder.name}: {measurement.failure}")
    return measurement.median_us


def time_peer(peer: str, case: Case, threads: int) -> float:
    """In a process of its own, so that no idle thread pool competes with another."""
    command = [sys.executable, "-m", "bench.cpu_peers", peer, str(case.folder), str(threads)]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    if figures["error"] > allowed_error(pytorch_error(case)):
        sys.exit(f"{case.folder.name}: {peer} is off by {figures['error']:.1e}")
    return float(figures["median_us"])


def measure_model(case: Case, peers: list[str], options: argparse.Namespace) -> dict[str, float]:
    """The best median of each engine. They take turns, so that a slow spell of the machine hits all."""
    times: dict[str, list[float]] = {name: [] for name in ("Ingot", *peers)}
    for _ in range(options.rounds):
        times["Ingot"].append(time_ingot(options.ingot, case))
        for peer in peers:
            times[peer].append(time_peer(peer, case, options.threads))
    return {name: min(values) for name, values in times.items()}


def print_table(title: str, cases: list[Case], peers: list[str], options: argparse.Namespace) -> None:
    if not cases:
        return
    print(f"\n| {title} | Ingot |", " | ".join(peers), "|")
    print("|---" * (2 + len(peers)) + "|")
    results = []
    for case in cases:
        results.append(times := measure_model(case, peers, options))
        cells = [f"{times[peer] / 1e3:.2f} ({times[peer] / times['Ingot']:.2f}x)" for peer in peers]
        print(f"| {case.model.name} | {times['Ingot'] / 1e3:.2f} |", " | ".join(cells), "|", flush=True)
    means = [statistics.geometric_mean(t[peer] / t["Ingot"] for t in results) for peer in peers]
    print("| geometric mean | |", " | ".join(f"{mean:.2f}x" for mean in means), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="*", choices=CHOICES, default=list(CPU_MODELS), help="in float32")
    add("--int8", nargs="*", choices=INT8_MODELS, default=INT8_MODELS, help="beside ONNX Runtime's int8")
    add("--xnnpack", action="store_true", help="time XNNPACK too")
    add("--ingot", type=Path, default=Path("build/ingot"))
    add("--work", type=Path, default=Path("build/bench-cpu"), help="where exports are kept")
    add("--threads", type=int, default=os.cpu_count())
    add("--rounds", type=int, default=3)
    options = parser.parse_args()

    os.environ["INGOT_THREADS"] = str(options.threads)
    peers = [ONNX_RUNTIME, XNNPACK] if options.xnnpack else [ONNX_RUNTIME]
    floats = [float32_case(name, options.work, peers) for name in options.models]
    integers = [int8_case(name, options.work) for name in options.int8]
    print(f"batch 1, {options.threads} thread(s); median ms, and Ingot's speed relative to each peer")
    print_table("float32", floats, peers, options)
    print_table("int8", integers, [ONNX_RUNTIME], options)


if __name__ == "__main__":
    main()
