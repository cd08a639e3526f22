"""Times files that were delegated to XNNPACK: on Ingot's device, and in ExecuTorch's runtime on the host."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import engine
from bench.catalog import MODELS, Case
from bench.check import relative_error
from bench.cpu_peers import PEER_FILES, XNNPACK, export_for_peers
from bench.prepare import prepare

PROJECT = Path(__file__).resolve().parent.parent


def make_files(name: str, work: Path, miniature: bool) -> Case:
    case = Case(MODELS[name], "float32", work / name / PEER_FILES[XNNPACK], work / name, miniature)
    if not case.reference.exists():
        prepare(case, use_cuda=False)
    export_for_peers(case, [XNNPACK])
    return replace(case, has_own_weights=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.xnnpack", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=["mobilenet_v3_small", "resnet50", "vit_b16"])
    add("--device", default="cuda")
    add("--threads", type=int, default=os.cpu_count() or 1, help="XNNPACK's")
    add("--miniature", action="store_true", help="two small layers of each model")
    add("--ingot", type=Path, default=PROJECT / "build/ingot", help="the program to measure")
    add("--work", type=Path, default=PROJECT / "build-bench/xnnpack", help="where the files are kept")
    options = parser.parse_args()
    if options.device.startswith("cuda") and not engine.has_nvidia_gpu():
        print("skipped: there is no NVIDIA GPU. --device cpu or --device vulkan measures another device.")
        return 0

    print(f"| µs | XNNPACK, {options.threads} threads | Ingot {options.device} | speed-up | error |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name in options.models:
        case = make_files(name, options.work, options.miniature)
        command = [sys.executable, "-m", "bench.cpu_peers", XNNPACK, str(case.folder), str(options.threads)]
        theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["median_us"]
        ours = engine.measure(options.ingot, case, options.device)
        pytorch_error = relative_error(np.load(case.pytorch_output), np.load(case.reference))
        engine.check(options.ingot, case, options.device, pytorch_error, ours)
        if ours.failure or not ours.median_us:
            print(f"FAILED {name}: {ours.failure}")
            return 1
        speed_up = theirs / ours.median_us
        print(f"| {name} | {theirs:,.0f} | {ours.median_us:,.0f} | {speed_up:.1f} | {ours.error:.1e} |")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
