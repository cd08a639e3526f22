"""Times Ingot's CPU device beside ExecuTorch with XNNPACK and ONNX Runtime: float32, batch 1, equal threads.

Run it as `python -m bench.cpu`, after `pip install onnx onnxruntime onnxscript`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from bench import engine
from bench.catalog import MODELS, Case
from bench.check import FLOAT32_ERROR
from bench.cpu_peers import PEER_FILES, export_for_peers

DEFAULT_MODELS = ("mobilenet_v3_small", "resnet50", "bert_base")


def make_files(case: Case) -> None:
    """Exports each file once; PyTorch is imported only if one is missing."""
    if not case.reference.exists():
        from bench.prepare import prepare

        prepare(case, use_cuda=False)
    if not case.program.exists():
        from bench.export import export

        export(case)
    export_for_peers(case)


def time_ingot(ingot: Path, case: Case) -> float:
    measurement = engine.measure(ingot, case, "cpu")
    engine.check(ingot, case, "cpu", 0.0, measurement)
    if measurement.failure or measurement.median_us is None:
        sys.exit(f"{case.model.name}: {measurement.failure}")
    return measurement.median_us


def time_peer(peer: str, case: Case, threads: int) -> float:
    """In a process of its own, so that no idle thread pool competes with another."""
    command = [sys.executable, "-m", "bench.cpu_peers", peer, str(case.folder), str(threads)]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    if figures["error"] > FLOAT32_ERROR:
        sys.exit(f"{case.model.name}: {peer} is off by {figures['error']:.1e}")
    return float(figures["median_us"])


def measure_model(ingot: Path, case: Case, threads: int, rounds: int) -> dict[str, float]:
    """The best median of each engine. They take turns, so that a slow spell of the machine hits all."""
    times: dict[str, list[float]] = {name: [] for name in ("Ingot", *PEER_FILES)}
    for _ in range(rounds):
        times["Ingot"].append(time_ingot(ingot, case))
        for peer in PEER_FILES:
            times[peer].append(time_peer(peer, case, threads))
    return {name: min(values) for name, values in times.items()}


def print_table(results: dict[str, dict[str, float]], threads: int) -> None:
    print(f"float32, batch 1, {threads} thread(s); median ms, and Ingot's speed relative to each peer\n")
    print("| model | Ingot |", " | ".join(PEER_FILES), "|")
    print("|---" * (2 + len(PEER_FILES)) + "|")
    for name, times in results.items():
        cells = [f"{times[peer] / 1e3:.2f} ({times[peer] / times['Ingot']:.2f}x)" for peer in PEER_FILES]
        print(f"| {name} | {times['Ingot'] / 1e3:.2f} |", " | ".join(cells), "|")
    means = [statistics.geometric_mean(t[peer] / t["Ingot"] for t in results.values()) for peer in PEER_FILES]
    print("| geometric mean | |", " | ".join(f"{mean:.2f}x" for mean in means), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stateless = [name for name, model in MODELS.items() if not model.is_decoder and model.batch == 1]
    parser.add_argument("--models", nargs="+", choices=stateless, default=DEFAULT_MODELS)
    parser.add_argument("--ingot", type=Path, default=Path("build/ingot"))
    parser.add_argument("--work", type=Path, default=Path("build/bench-cpu"), help="where exports are kept")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    os.environ["INGOT_THREADS"] = str(options.threads)
    results = {}
    for name in options.models:
        case = Case(MODELS[name], "float32", options.work / name / "model.pte", options.work / name)
        make_files(case)
        results[name] = measure_model(options.ingot, case, options.threads, options.rounds)
    print_table(results, options.threads)


if __name__ == "__main__":
    main()
