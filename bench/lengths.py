"""Times a model whose length is dynamic: the first call at a new length, and beside exports of fixed lengths.

Whatever programs the work folder holds are reused; only a missing one needs ExecuTorch.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import ingot
from bench.architectures import BUILDERS, llama_1b, named_state
from bench.check import allowed_error, relative_error
from bench.prepare import randomise

PROJECT = Path(__file__).resolve().parent.parent
FIXED_LENGTHS = (1, 128, 512)
# A first call that takes this much longer than its neighbours has compiled.
COMPILING_MS = 40


@dataclass(frozen=True)
class Subject:
    build: Callable[[bool], nn.Module]
    longest: int
    takes_positions: bool = False

    def inputs(self, length: int) -> tuple[Tensor, ...]:
        tokens = torch.randint(256, (1, length))
        return (tokens, torch.arange(length)) if self.takes_positions else (tokens,)


SUBJECTS = {
    "bert_base": Subject(lambda miniature: BUILDERS["bert_base"](miniature).module, 512),
    "llama_1b": Subject(lambda miniature: llama_1b(miniature, positions=4096).module, 4096, True),
}


def export_missing(subject: Subject, module: nn.Module, path: Path, length: int | None) -> Path:
    if not path.exists():
        from bench.export import weightless_program

        dim = torch.export.Dim("length", max=subject.longest)
        shapes = ({1: dim}, {0: dim})[: 1 + subject.takes_positions] if length is None else None
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(weightless_program(copy.deepcopy(module).cpu(), subject.inputs(length or 7), shapes))
    return path


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def medians_in_turn(calls: list[Callable[[], object]], seconds: float) -> list[float]:
    """They alternate, so that a drifting clock favours none."""
    rounds: list[list[float]] = []
    end = time.monotonic() + seconds
    while len(rounds) < 3 or time.monotonic() < end:
        rounds.append([milliseconds(call) for call in calls])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def sweep(name: str, call_at: Callable[[int], Callable[[], object]], longest: int) -> None:
    """Calls at every length, and repeats the call at some."""
    firsts: dict[int, float] = {}
    extra: list[float] = []
    for length in range(1, longest + 1):
        call = call_at(length)
        firsts[length] = milliseconds(call)
        if length % 13 == 0:
            extra.append(firsts[length] - milliseconds(call))
    usual = {n: statistics.median(firsts.get(m, firsts[n]) for m in range(n - 4, n + 5)) for n in firsts}
    compiled = [length for length in firsts if firsts[length] > usual[length] + COMPILING_MS]
    print(f"\n{name}: of the lengths 1 to {longest}, these compiled: {compiled}")
    if extra := sorted(more for more in extra if more < COMPILING_MS):
        print(
            f"At {len(extra)} others, the first call took {statistics.median(extra):.2f} ms more than the "
            f"second as a median, and {extra[len(extra) * 99 // 100]:.2f} ms at the 99th percentile."
        )


@torch.no_grad()
def measure(name: str, options: argparse.Namespace) -> bool:
    """Prints the figures, and returns whether the outputs were right."""
    subject, place = SUBJECTS[name], "cuda" if options.device.startswith("cuda") else "cpu"
    torch.manual_seed(0)
    with torch.device(place):
        module = subject.build(options.miniature).eval().requires_grad_(False)
    randomise(module)
    module.to(getattr(torch, options.dtype))
    folder = options.work / (options.dtype + ("-miniature" if options.miniature else ""))

    def load(length: int | None) -> ingot.Program:
        path = export_missing(subject, module, folder / f"{name}_length_{length or 'any'}.pte", length)
        return ingot.load(path, options.device, weights=named_state(module))

    def inputs_of(length: int) -> list[Tensor]:
        return [tensor.to(place) for tensor in subject.inputs(length)]

    dynamic, are_right = load(None), True
    sweep(name, lambda length: partial(dynamic, *inputs_of(length)), min(subject.longest, options.longest))

    print(f"\n| {name}, tokens | fixed, ms | dynamic, ms | ratio |\n| ---: | ---: | ---: | ---: |")
    for length in (length for length in FIXED_LENGTHS if length <= options.longest):
        programs, inputs = [load(length), dynamic], inputs_of(length)
        fixed_output, output = (program(*inputs)[0].cpu().numpy() for program in programs)
        are_right &= relative_error(output, fixed_output) <= allowed_error(4 * np.finfo(output.dtype).eps)
        fixed, varying = medians_in_turn([partial(p, *inputs) for p in programs], options.seconds)
        print(f"| {length} | {fixed:.3f} | {varying:.3f} | {varying / fixed:.3f} |")
    return are_right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.lengths", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    add("--device", default="cuda")
    add("--dtype", choices=["float16", "float32"], default="float16")
    add("--miniature", action="store_true", help="two small layers of each model")
    add("--longest", type=int, default=4096, help="leaves out longer inputs")
    add("--seconds", type=float, default=1, help="for each comparison with a fixed export")
    add("--work", type=Path, default=PROJECT / "build-bench", help="where the .pte files are kept")
    options = parser.parse_args()
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        print("skipped: there is no NVIDIA GPU. --device cpu or --device vulkan measures another device.")
        return 0
    wrong = [name for name in options.models if not measure(name, options)]
    if wrong:
        print(f"the dynamic and the fixed exports disagree: {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
