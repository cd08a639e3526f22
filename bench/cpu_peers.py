"""Exports a model for the CPU peers, and times one: `python -m bench.cpu_peers PEER FOLDER THREADS`."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.catalog import Case
from bench.check import relative_error

XNNPACK = "ExecuTorch XNNPACK"
ONNX_RUNTIME = "ONNX Runtime"
PEER_FILES = {XNNPACK: "xnnpack.pte", ONNX_RUNTIME: "model.onnx"}


def export_for_peers(case: Case, peers: Iterable[str]) -> None:
    missing = [peer for peer in peers if not (case.folder / PEER_FILES[peer]).exists()]
    if not missing:
        return
    import torch
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.utils.configs import (
        get_transform_passes,
        get_xnnpack_edge_compile_config,
    )
    from executorch.exir import to_edge_transform_and_lower

    from bench.prepare import saved_model

    module, inputs = saved_model(case, torch.device("cpu"))
    partial = case.folder / "partial"
    for peer in missing:
        if peer == XNNPACK:
            lowered = to_edge_transform_and_lower(
                torch.export.export(module, tuple(inputs)),
                transform_passes=get_transform_passes(),
                partitioner=[XnnpackPartitioner()],
                compile_config=get_xnnpack_edge_compile_config(),
            )
            partial.write_bytes(lowered.to_executorch().buffer)
        else:
            torch.onnx.export(module, tuple(inputs), partial, external_data=False, verbose=False)
        partial.replace(case.folder / PEER_FILES[peer])


def load_xnnpack(path: Path, inputs: list[NDArray[Any]], threads: int) -> Callable[[], Any]:
    import torch
    from executorch.extension.pybindings import portable_lib

    torch.set_num_threads(threads)
    portable_lib._unsafe_reset_threadpool(threads)
    module = portable_lib._load_for_executorch(str(path))
    tensors = [torch.from_numpy(array) for array in inputs]
    return lambda: module.forward(tensors, clone_outputs=False)[0]


def load_onnx_runtime(path: Path, inputs: list[NDArray[Any]], threads: int) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {spec.name: array for spec, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


def time_calls(call: Callable[[], Any], seconds: float) -> list[float]:
    """As `ingot bench`: at least three calls, in microseconds."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds * 1e6:
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e6)
    return times


def main(peer: str, folder: Path, threads: int) -> None:
    inputs = [np.load(path) for path in sorted(folder.glob("input*.npy"))]
    load = load_xnnpack if peer == XNNPACK else load_onnx_runtime
    call = load(folder / PEER_FILES[peer], inputs, threads)
    error = relative_error(np.asarray(call()), np.load(folder / "reference.npy"))
    time_calls(call, 0.1)
    print(json.dumps({"median_us": statistics.median(time_calls(call, 1.0)), "error": error}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
