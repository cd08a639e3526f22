"""Times steps that are queued back to back, beside calls that wait and the kernels' own time.

`python -m bench.queued build-bench/float16`, after `python -m bench` has filled that folder.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

import ingot
from bench import engine
from bench.catalog import MODELS, Case

PROJECT = Path(__file__).resolve().parent.parent
STEPS = 1000
ROUNDS = 5


def microseconds_per_step(step: Callable[[], object]) -> float:
    rounds = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) * 1e6 / STEPS)
    return statistics.median(rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.queued", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", choices=MODELS, default="llama_135m")
    parser.add_argument("--programs", type=Path, help="where the .pte files are (default: the work folder)")
    parser.add_argument("--ingot", type=Path, default=PROJECT / "build/ingot")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("skipped: there is no NVIDIA GPU.")
        return

    path = (options.programs or options.work) / f"{options.model}.pte"
    case = Case(MODELS[options.model], "float16", path, options.work / options.model)
    kernels = json.loads(engine.invoke(options.ingot, "profile", case, "cuda", "--json"))["kernels"]
    own_time = sum(kernel["us"] for kernel in kernels)
    print(f"{'the kernels, by ingot profile':32}{own_time:9.1f} us")

    program = ingot.load(path, "cuda", weights=load_file(case.weights))
    inputs = [torch.from_numpy(np.load(name)).cuda() for name in case.inputs()]
    program(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        program(*inputs)
    steps: dict[str, Callable[[], object]] = {
        "calls that wait": lambda: program(*inputs),
        "started calls": lambda: program.start(*inputs),
        "replays of a torch.cuda.graph": graph.replay,
    }
    for name, step in steps.items():
        each = microseconds_per_step(step)
        print(f"{name:32}{each:9.1f} us, {each / own_time:.3f} times that")


if __name__ == "__main__":
    main()
