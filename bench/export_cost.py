"""Compares what `ingot.export` costs with an undelegated ExecuTorch export of the same model.

`python -m bench.export_cost` prints a table, and fails if a ratio is over the limit. Each export has its own
process, so that none finds caches warm, and is timed in CPU time, so that other work matters little.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench.catalog import MODELS

LIMIT = 1.2


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(name: str, delegated: bool) -> Cost:
    """The time leaves out importing ExecuTorch and building the model; the peak is the process's."""
    import torch

    import ingot
    from ingot._quiet import quiet_dependencies

    with quiet_dependencies():
        # Of ExecuTorch's two ways to an undelegated program, this one traces less.
        from executorch.exir import to_edge

    from bench.architectures import BUILDERS

    network = BUILDERS[MODELS[name].architecture](False)
    module, inputs = network.module.eval(), network.make_inputs(MODELS[name].batch)
    # ExecuTorch and Ingot both store equal tensors once, and an untrained model has many.
    for parameter in module.parameters():
        parameter.detach().normal_(std=0.02)

    with tempfile.TemporaryDirectory() as folder, quiet_dependencies():
        path = Path(folder) / "model.pte"
        start = time.process_time()
        if delegated:
            ingot.export(module, inputs, path, require_full_delegation=True)
        else:
            program = to_edge(torch.export.export(module, inputs)).to_executorch()
            with path.open("wb") as file:
                program.write_to_file(file)
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(seconds, peak if sys.platform == "darwin" else peak * 1024)


def least_cost(name: str, delegated: bool, repeats: int) -> Cost:
    costs = []
    for _ in range(repeats):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            costs.append(process.submit(measure, name, delegated).result())
    return Cost(min(cost.seconds for cost in costs), min(cost.peak_bytes for cost in costs))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.export_cost", description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=["resnet50", "bert_base"], metavar="NAME"
    )
    parser.add_argument(
        "--repeats", type=int, choices=range(1, 10), default=2, metavar="N", help="the least counts"
    )
    options = parser.parse_args()

    print("| model | undelegated, s | Ingot, s | ratio | undelegated, MB | Ingot, MB | ratio |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    ratios = []
    for name in options.models:
        plain, ours = (least_cost(name, delegated, options.repeats) for delegated in (False, True))
        time_ratio, memory_ratio = ours.seconds / plain.seconds, ours.peak_bytes / plain.peak_bytes
        ratios += [time_ratio, memory_ratio]
        print(
            f"| {name} | {plain.seconds:.1f} | {ours.seconds:.1f} | {time_ratio:.2f} "
            f"| {plain.peak_bytes / 1e6:,.0f} | {ours.peak_bytes / 1e6:,.0f} | {memory_ratio:.2f} |",
            flush=True,
        )
    if max(ratios) > LIMIT:
        print(f"Exporting costs more than {LIMIT} times as much as without the delegate.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
