"""Times torch.compile's ingot backend beside the same model from ingot.export, both called from Python."""

import argparse
import copy
import functools
import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import ingot
from bench.catalog import MODELS, Case
from bench.check import allowed_error, relative_error
from bench.eager import microseconds
from bench.prepare import seeded_model


def calls_of(case: Case, device: str) -> dict[str, Callable[[], torch.Tensor]]:
    """The first is PyTorch in float32."""
    own = torch.device("cpu" if device == "cpu" else "cuda")
    module, inputs = seeded_model(case, torch.device("cpu"))
    if not case.program.exists():
        ingot.export(module, inputs, case.program)
    program = ingot.load(case.program, device)

    def bound(function: Callable[..., Any], place: torch.device | str) -> Callable[[], Any]:
        return functools.partial(function, *(tensor.to(place) for tensor in inputs))

    def compiled(place: torch.device | str, freezing: bool) -> Callable[[], Any]:
        moved = copy.deepcopy(module).to(place)
        return bound(torch.compile(moved, backend="ingot", options={"freezing": freezing}), place)

    wide = [tensor.to(own, torch.float32 if tensor.is_floating_point() else None) for tensor in inputs]
    return {
        "reference": functools.partial(copy.deepcopy(module).to(own, torch.float32), *wide),
        "eager": bound(copy.deepcopy(module).to(own), own),
        "exported": bound(lambda *tensors: program(*tensors)[0], own),
        "frozen": compiled("ingot", True),
        f"frozen, on {own} tensors": compiled(own, True),
        "not frozen": compiled("ingot", False),
    }


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.compiled", description=__doc__)
    add = parser.add_argument
    add("work", type=Path, help="where the exports are kept")
    add("--models", nargs="+", choices=MODELS, default=["resnet50", "bert_base", "resnet50_batch32"])
    add("--device", default="cuda", help="what backs the ingot device")
    add("--miniature", action="store_true")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        print("skipped: there is no NVIDIA GPU. --device cpu measures the CPU.")
        return 0
    os.environ["INGOT_TORCH_DEVICE"] = options.device
    import ingot.torch  # noqa: F401

    wait = getattr(torch, "ingot").synchronize  # noqa: B009

    options.work.mkdir(exist_ok=True)
    dtype = "float32" if options.device == "cpu" else "float16"
    print(f"{dtype}; µs a call, back to back and each waited for, with the ratio to the exported program")
    for name in options.models:
        case = Case(MODELS[name], dtype, options.work / f"{name}.pte", options.work, options.miniature)
        torch.compiler.reset()
        calls = calls_of(case, options.device)
        reference = calls.pop("reference")().cpu().numpy()
        errors = {way: relative_error(call().cpu().float().numpy(), reference) for way, call in calls.items()}
        del calls["eager"]
        count = max(1, int(2e4 / microseconds(calls["exported"], wait, 3)))

        def time(call: Callable[[], object], count: int) -> float:
            return microseconds(call, wait, count)

        rounds = [
            [
                (time(call, count), statistics.median(time(call, 1) for _ in range(count)))
                for call in calls.values()
            ]
            for _ in range(5)
        ]
        medians = torch.tensor(rounds).median(0).values
        for way, times, ratios in zip(calls, medians.tolist(), (medians / medians[0]).tolist(), strict=True):
            cells = " | ".join(f"{us:,.0f} ({ratio:.2f})" for us, ratio in zip(times, ratios, strict=True))
            print(f"| {name} | {way} | {cells} | {errors[way]:.1e} |", flush=True)
            if errors[way] > allowed_error(errors["eager"]):
                print(f"FAILED {name}, {way}: the outputs differ")
                return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
