"""Times ONNX Runtime's WebGPU provider, a portable GPU peer, on the models that `python -m bench` prepared.

Needs onnxruntime 1.30, onnxruntime-ep-webgpu and onnxscript. Inputs stay on the device. WebGPU can wait only
by reading, so each time includes copying the output to the host. The fastest correct configuration counts.
"""

import argparse
import json
import os
import statistics
import timeit
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from bench.catalog import DEFAULT_MODELS, MODELS, Case
from bench.check import allowed_error, relative_error

WARM_UP_CALLS = 20
TIMED_CALLS = 50
# Both decoders update their caches in place, which an exported ONNX graph would not do.
EXPORTABLE = [model.name for model in DEFAULT_MODELS if not model.is_decoder]


def onnx_path(case: Case) -> Path:
    return case.folder / "model.onnx"


def export(case: Case) -> None:
    import torch

    from bench.prepare import saved_model

    if not onnx_path(case).exists():
        module, inputs = saved_model(case, torch.device("cpu"))
        torch.onnx.export(module, tuple(inputs), onnx_path(case), dynamo=True, verbose=False)


def measure(case: Case, options: dict[str, str]) -> dict[str, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import onnxruntime_ep_webgpu as webgpu

    onnxruntime.register_execution_provider_library("webgpu", webgpu.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == webgpu.get_ep_name()]
    if not devices:
        raise RuntimeError("ONNX Runtime finds no WebGPU device")
    settings = onnxruntime.SessionOptions()
    settings.enable_mem_pattern = False
    settings.add_provider_for_devices(
        devices[:1], {**options, "validationMode": "disabled", "enableInt64": "1"}
    )
    session = onnxruntime.InferenceSession(onnx_path(case), settings, enable_fallback=False)

    def on_device(array: Any) -> Any:
        value = session.create_ortvalue_from_shape_and_type(array.shape, array.dtype, "webgpu")
        value.update_inplace(array)
        return value

    binding = session.io_binding()
    for argument, path in zip(session.get_inputs(), case.inputs(), strict=True):
        binding.bind_ortvalue_input(argument.name, on_device(np.load(path)))
    binding.bind_ortvalue_output(
        session.get_outputs()[0].name, on_device(np.zeros_like(np.load(case.pytorch_output)))
    )

    def call() -> Any:
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]

    timeit.repeat(call, number=1, repeat=WARM_UP_CALLS)
    median = statistics.median(timeit.repeat(call, number=1, repeat=TIMED_CALLS)) * 1e6
    return {"median_us": median, "error": relative_error(call(), np.load(case.reference))}


def measure_apart(case: Case, options: dict[str, str]) -> dict[str, Any]:
    """In a process of its own, so that a configuration that crashes costs only its own figure."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return {**options, **pool.submit(measure, case, options).result()}
        except Exception as error:
            return {**options, "failure": str(error)}


def summary(case: Case, attempts: list[dict[str, Any]]) -> str:
    ran = sorted((attempt for attempt in attempts if "failure" not in attempt), key=lambda a: a["median_us"])
    if not ran:
        return f"does not run: {attempts[-1]['failure']}"
    allowed = allowed_error(relative_error(np.load(case.pytorch_output), np.load(case.reference)))
    best = next((attempt for attempt in ran if attempt["error"] <= allowed), ran[0])
    verdict = "" if best["error"] <= allowed else f", more than the {allowed:.1e} that Ingot is allowed"
    return f"{best['median_us']:.0f} us, error {best['error']:.1e}{verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.portable_peer", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="the benchmark's folder for one dtype, such as build-bench/float16"
    )
    parser.add_argument("--models", nargs="+", choices=EXPORTABLE, default=EXPORTABLE)
    parser.add_argument("--json", type=Path, help="where the figures of every configuration go")
    arguments = parser.parse_args()
    dtype, _, suffix = arguments.folder.name.partition("-")
    cases = [
        Case(MODELS[name], dtype, Path(), arguments.folder / name, bool(suffix)) for name in arguments.models
    ]
    for case in cases:
        if not case.reference.exists():
            parser.error(f"{case.folder} is not prepared; run python -m bench first")
    with ProcessPoolExecutor(len(cases), get_context("spawn")) as pool:
        list(pool.map(export, cases))

    figures = {}
    for case in cases:
        figures[case.model.name] = [
            measure_apart(case, {"enableGraphCapture": capture, "preferredLayout": layout})
            for capture, layout in product("10", ("NHWC", "NCHW"))
        ]
        print(f"{case.model.name}: {summary(case, figures[case.model.name])}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
