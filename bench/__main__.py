"""Times Ingot beside PyTorch in one run, and checks its outputs against float32.

A time is the median host wall time of one call and a synchronise, with inputs and outputs on the device.
Whatever the work folder already holds is reused; only a missing program needs ExecuTorch.
"""

import argparse
import dataclasses
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from bench import engine, report
from bench.catalog import DEFAULT_MODELS, MODELS, SETS, Case, Peer
from bench.check import relative_error
from bench.results import Machine, Measurement, ModelResult, Results
from bench.workers import Workers

PROJECT = Path(__file__).resolve().parent.parent
START = time.monotonic()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=[*MODELS, *SETS], default=[model.name for model in DEFAULT_MODELS])
    add("--device", nargs="+", default=["cuda"], help="Ingot's devices: cuda (default), vulkan, cpu")
    add("--peers", choices=["none", "eager", "all"], default="all", help="PyTorch's paths (default: all)")
    add("--dtype", choices=["float16", "float32"], default="float16")
    add("--miniature", action="store_true", help="two small layers of each model, to try the benchmark out")
    add(
        "--starts", action="store_true", help="also time the first result, from an empty and a prepared cache"
    )
    add("--ingot", type=Path, default=PROJECT / "build/ingot", help="the program to measure")
    add("--work", type=Path, default=PROJECT / "build-bench", help="where weights and references are kept")
    add("--programs", type=Path, help="where the .pte files are kept (default: beside the weights)")
    add("--json", type=Path, help="where the figures go (default: results.json in the work folder)")
    add("--jobs", type=int, default=os.cpu_count() or 1, help="processes that prepare and compile at once")
    options = parser.parse_args()
    if not options.ingot.is_file():
        parser.error(f"{options.ingot} does not exist; run make first, or pass --ingot")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def progress(message: str) -> None:
    print(f"[{time.monotonic() - START:4.0f} s] {message}", file=sys.stderr, flush=True)


def select_cases(options: argparse.Namespace) -> list[Case]:
    folder = options.work / (options.dtype + ("-miniature" if options.miniature else ""))
    programs = options.programs or folder
    models = [model for name in options.models for model in SETS.get(name) or [MODELS[name]]]
    return [
        Case(m, m.dtype or options.dtype, programs / f"{m.name}.pte", folder / m.name, options.miniature)
        for m in dict.fromkeys(models)
    ]


def select_peers(case: Case, choice: str, use_cuda: bool) -> list[Peer]:
    if choice == "none" or case.model.variant_of:
        return []
    if not use_cuda:
        return [Peer.EAGER]
    peers = [Peer.EAGER, Peer.EAGER_GRAPH]
    if choice == "all":
        peers += (
            [Peer.COMPILED_GRAPH, Peer.AUTOTUNED_GRAPH] if case.model.is_decoder else [Peer.COMPILED_GRAPH]
        )
    return peers


def worker_key(case: Case, peer: Peer = Peer.EAGER) -> object:
    """Each compilation has a process to itself; the rest of a model's work shares one."""
    return case if peer in (Peer.EAGER, Peer.EAGER_GRAPH) else (case, peer)


def make_missing_files(cases: list[Case], workers: Workers, use_cuda: bool) -> None:
    jobs = []
    for case in cases:
        if not case.program.exists():
            progress(f"exporting {case.program}")
            jobs.append(workers.submit(worker_key(case), "bench.export", "export", case))
        if not case.reference.exists():
            progress(f"making weights, inputs and a reference in {case.folder}")
            jobs.append(workers.submit(worker_key(case), "bench.prepare", "prepare", case, use_cuda))
    for job in jobs:
        job.result()


def describe(case: Case) -> ModelResult:
    pytorch_error = relative_error(np.load(case.pytorch_output), np.load(case.reference))
    return ModelResult(**json.loads(case.work.read_text()), pytorch_error=pytorch_error)


def measure_peers(models: dict[Case, ModelResult], choice: str, workers: Workers, use_cuda: bool) -> None:
    builds = {
        (case, peer): workers.submit(worker_key(case, peer), "bench.peers", "build", case, peer, use_cuda)
        for case in models
        for peer in select_peers(case, choice, use_cuda)
    }
    progress(f"building {len(builds)} PyTorch peers")
    failures = {key: build.exception() for key, build in builds.items()}
    for (case, peer), failure in failures.items():
        if failure:
            measurement = Measurement(failure=repr(failure))
        else:
            job = workers.submit(worker_key(case, peer), "bench.peers", "measure", case, peer, use_cuda)
            measurement = job.result()
        models[case].pytorch[peer.value] = measurement
        progress(f"{case.model.name}, {peer.value}: {report.time_cell(measurement)}")


def measure_ingot(models: dict[Case, ModelResult], options: argparse.Namespace) -> None:
    for device in options.device:
        for case, model in models.items():
            model.ingot[device] = engine.measure(options.ingot, case, device, options.starts)
            progress(f"{case.model.name}, Ingot {device}: {report.time_cell(model.ingot[device])}")
    with ThreadPoolExecutor(options.jobs) as threads:
        checks = [
            threads.submit(engine.check, options.ingot, case, device, model.pytorch_error, measurement)
            for case, model in models.items()
            for device, measurement in model.ingot.items()
        ]
    for check in checks:
        check.result()


def main() -> int:
    options = parse_options()
    use_cuda = options.device != ["cpu"] and engine.has_nvidia_gpu()
    if not use_cuda and any(device.startswith("cuda") for device in options.device):
        print("skipped: there is no NVIDIA GPU. --device cpu or --device vulkan measures another device.")
        return 0

    cases = select_cases(options)
    machine: Machine | None = None
    with closing(Workers(options.jobs)) as workers:
        make_missing_files(cases, workers, use_cuda)
        models = {case: describe(case) for case in cases}
        if options.peers != "none":
            measure_peers(models, options.peers, workers, use_cuda)
            key = worker_key(cases[0])
            machine = workers.submit(key, "bench.peers", "measure_machine", options.dtype, use_cuda).result()
    measure_ingot(models, options)

    results = Results(options.dtype, machine, {case.model.name: model for case, model in models.items()})
    print(report.markdown(results, options.device))
    figures = options.json or options.work / "results.json"
    figures.write_text(json.dumps(dataclasses.asdict(results), indent=1) + "\n")
    progress(f"wrote {figures}")
    return 1 if report.failures(results) else 0


if __name__ == "__main__":
    sys.exit(main())
