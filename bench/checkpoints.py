"""Times a large checkpoint's way to the GPU, beside torch.load and safetensors."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ingot
import ingot.checkpoint

WIDTH = 2048
# One layer of a Llama-style decoder.
LAYER = {
    "attention.q": (WIDTH, WIDTH),
    "attention.k": (WIDTH // 4, WIDTH),
    "attention.v": (WIDTH // 4, WIDTH),
    "attention.o": (WIDTH, WIDTH),
    "attention.norm": (WIDTH,),
    "mlp.gate": (4 * WIDTH, WIDTH),
    "mlp.up": (4 * WIDTH, WIDTH),
    "mlp.down": (WIDTH, 4 * WIDTH),
    "mlp.norm": (WIDTH,),
}


def write_files(folder: Path, gigabytes: float, device: str) -> tuple[Path, Path, dict[str, Any]]:
    """Each format is written by its own library. Also returns the tensors, on `device`."""
    import safetensors.torch
    import torch

    tensors: dict[str, torch.Tensor] = {}
    while sum(tensor.nbytes for tensor in tensors.values()) < gigabytes * 1e9:
        prefix = f"layers.{len(tensors) // len(LAYER)}."
        tensors |= {
            prefix + name: torch.randn(shape, dtype=torch.half, device=device)
            for name, shape in LAYER.items()
        }
    host = {name: tensor.cpu() for name, tensor in tensors.items()}
    paths = folder / "model.pt", folder / "model.safetensors"
    with ThreadPoolExecutor() as pool:
        for job in [
            pool.submit(torch.save, host, paths[0]),
            pool.submit(safetensors.torch.save_file, host, paths[1]),
        ]:
            job.result()
    return *paths, tensors


def private_bytes() -> int:
    """Anonymous and shared memory, pinned buffers among it, but not the page cache."""
    sizes = re.findall(r"^Rss(?:Anon|Shmem):\s+(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    if not sizes and Path("/proc/self/smaps").exists():
        sizes = re.findall(r"^Anonymous:\s+(\d+) kB", Path("/proc/self/smaps").read_text(), re.MULTILINE)
    return 1024 * sum(map(int, sizes))


def peak_of_one_load(path: str, device: str) -> int:
    """Run in a process of its own, without torch, so that the figure is the whole process's."""
    samples = [private_bytes()]
    loader = threading.Thread(target=lambda: ingot.checkpoint.load(path, device, framework="ingot"))
    loader.start()
    while loader.is_alive():
        samples.append(private_bytes())
        time.sleep(0.002)
    return max(samples)


def load_seconds(load: Callable[[], Any], expected: dict[str, Any], runs: int) -> list[float]:
    """Every run starts with empty allocator caches, and its tensors are checked."""
    import torch

    times = []
    for _ in range(runs):
        torch.cuda.empty_cache()
        ingot._core.torch_device.empty_cache()
        start = time.perf_counter()
        loaded = load()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if loaded.keys() != expected.keys() or not all(
            torch.equal(loaded[name], expected[name]) for name in expected
        ):
            raise SystemExit("the loaded tensors are wrong")
        del loaded
    return times


def inspect_seconds(program: str, path: Path) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([program, "inspect", str(path)], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    import safetensors.torch
    import torch

    device = options.device
    zipped, flat, expected = write_files(folder, options.gigabytes, device)
    loaders: dict[str, Callable[[], Any]] = {
        "ingot, .pt": lambda: ingot.checkpoint.load(zipped, device),
        "ingot, .pt, verify=False": lambda: ingot.checkpoint.load(zipped, device, verify=False),
        "torch.load": lambda: torch.load(zipped, map_location=device),
        "ingot, .safetensors": lambda: ingot.checkpoint.load(flat, device),
        "safetensors": lambda: safetensors.torch.load_file(flat, device=device),
    }
    seconds = {name: load_seconds(load, expected, options.runs) for name, load in loaders.items()}
    probe = [sys.executable, "-m", "bench.checkpoints", "--device", device, "--peak-of"]
    return {
        "bytes": zipped.stat().st_size,
        "tensors": len(expected),
        "seconds": seconds,
        "private_bytes": {
            path.suffix: int(subprocess.check_output([*probe, str(path)])) for path in (zipped, flat)
        },
        "inspect_seconds": {path.suffix: inspect_seconds(options.ingot, path) for path in (zipped, flat)},
    }


def report(figures: dict[str, Any]) -> None:
    print(f"{figures['bytes'] / 1e9:.2f} GB in {figures['tensors']} tensors, page cache warm")
    medians = {name: statistics.median(times) for name, times in figures["seconds"].items()}
    for name, median in medians.items():
        first = figures["seconds"][name][0]
        rate = figures["bytes"] / 1e9 / median
        print(f"  {name:<26} {median:6.3f} s  {rate:5.1f} GB/s  (first run {first:.3f} s)")
    for suffix, peer in ((".pt", "torch.load"), (".safetensors", "safetensors")):
        private = figures["private_bytes"][suffix]
        print(
            f"{suffix}: {medians[peer] / medians[f'ingot, {suffix}']:.2f} times as fast as {peer}; "
            f"private memory {f'{private / 1e6:.0f} MB' if private else 'not reported by this system'}; "
            f"inspect {figures['inspect_seconds'][suffix] * 1e3:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ingot", default="build/ingot", help="the command-line program")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--gigabytes", type=float, default=6)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--work", help="where the two files are written, and then removed")
    parser.add_argument("--json", type=Path, help="where all figures go")
    parser.add_argument("--peak-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["INGOT_TORCH_DEVICE"] = options.device
    if options.peak_of:
        print(peak_of_one_load(options.peak_of, options.device))
    elif not any(found.available and found.name == options.device for found in ingot.devices()):
        print(f"skipped: there is no {options.device} device")
    else:
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            figures = measure(options, Path(folder))
        report(figures)
        if options.json:
            options.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
