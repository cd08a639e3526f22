"""PyTorch's side of the comparison.

Each peer is built in a worker process and stays there, so all compile at once and are then timed in turn.
"""

import fcntl
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.catalog import Case, Peer
from bench.check import relative_error
from bench.prepare import saved_model, to_numpy, torch_device
from bench.results import Machine, Measurement

Call = Callable[[], Tensor]

WARM_UP_SECONDS = 0.2
TIMED_SECONDS = 0.5
FEWEST_CALLS = 10

_ready: dict[tuple[str, Peer], tuple[Call, Measurement]] = {}


def call_times_us(call: Callable[[], object], use_cuda: bool, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < FEWEST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        if use_cuda:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return times


def as_cuda_graph(call: Call) -> Call:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = call()

    def replay(keep_alive: Call = call) -> Tensor:
        graph.replay()
        return output

    return replay


def take_turns_at_tuning(lock_path: Path) -> None:
    """Inductor picks kernels by timing them, and would pick badly while another worker does the same."""
    from torch._inductor.runtime.benchmarking import benchmarker

    benchmark = type(benchmarker).benchmark_gpu
    lock = lock_path.open("w")

    def locked(*args: Any, **kwargs: Any) -> Any:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return benchmark(benchmarker, *args, **kwargs)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)

    benchmarker.benchmark_gpu = locked


def make_call(case: Case, peer: Peer, use_cuda: bool) -> Call:
    module, inputs = saved_model(case, torch_device(use_cuda))
    if any(isinstance(layer, torch.nn.Conv2d) for layer in module.modules()):
        module = module.to(memory_format=torch.channels_last)
        inputs[0] = inputs[0].contiguous(memory_format=torch.channels_last)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    if peer in (Peer.EAGER, Peer.EAGER_GRAPH):
        return functools.partial(module, *inputs)

    from torch._inductor import config

    take_turns_at_tuning(case.folder.parent / "tuning.lock")
    config.freezing = not case.model.is_decoder
    config.compile_threads = 4
    mode = "max-autotune-no-cudagraphs" if peer is Peer.AUTOTUNED_GRAPH else "default"
    return functools.partial(torch.compile(module, mode=mode, dynamic=False), *inputs)


@torch.no_grad()
def build(case: Case, peer: Peer, use_cuda: bool) -> None:
    others_bytes = torch.cuda.memory_allocated() if use_cuda else 0
    call = make_call(case, peer, use_cuda)
    start = time.perf_counter()
    output = to_numpy(call())
    measurement = Measurement(load_ms=(time.perf_counter() - start) * 1e3)
    if use_cuda:
        torch.cuda.reset_peak_memory_stats()
        call()
        measurement.device_bytes = torch.cuda.max_memory_allocated() - others_bytes
        if peer is not Peer.EAGER:
            call = as_cuda_graph(call)
            output = to_numpy(call())
        torch.cuda.empty_cache()
    measurement.error = relative_error(output, np.load(case.reference))
    _ready[case.model.name, peer] = call, measurement


@torch.no_grad()
def measure(case: Case, peer: Peer, use_cuda: bool) -> Measurement:
    call, measurement = _ready.pop((case.model.name, peer))
    call_times_us(call, use_cuda, WARM_UP_SECONDS)
    times = sorted(call_times_us(call, use_cuda, TIMED_SECONDS))
    measurement.median_us = statistics.median(times)
    measurement.p99_us = times[len(times) * 99 // 100]
    return measurement


def measure_machine(dtype_name: str, use_cuda: bool) -> Machine:
    def seconds(call: Callable[[], object]) -> float:
        return statistics.median(call_times_us(call, use_cuda, WARM_UP_SECONDS)) / 1e6

    device = torch_device(use_cuda)
    source = torch.ones(2**31 if use_cuda else 2**28, dtype=torch.uint8, device=device)
    copy = torch.empty_like(source)
    side = 8192 if use_cuda else 512
    matrix = torch.randn(side, side, dtype=getattr(torch, dtype_name), device=device)
    return Machine(
        name=torch.cuda.get_device_name() if use_cuda else f"CPU, {torch.get_num_threads()} threads",
        torch_version=str(torch.__version__),
        copy_bytes_per_second=2 * source.nbytes / seconds(lambda: copy.copy_(source)),
        operations_per_second=2 * side**3 / seconds(lambda: matrix @ matrix),
    )
