"""Exports a miniature of each of many architectures, runs it, and holds the results against eager's."""

import argparse
import fnmatch
import json
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

import ingot
from bench.miniatures import Miniature, catalog

RIGHT, WRONG, REFUSED = "right", "wrong", "refused"
UNTRACEABLE, NO_MINIATURE = "torch.export cannot trace it", "its miniature does not run in eager"
# The distance from eager's output, as a share of that output's length.
_TOLERANCE = 1e-3


def _built(build: Callable[[], Miniature]) -> Miniature:
    torch.manual_seed(0)
    model, inputs = build()
    # A scale that starts at zero would hide the branch that it scales.
    for weight in model.parameters():
        if weight.numel() > 1 and weight.is_floating_point() and weight.std() == 0:
            weight.add_(torch.randn_like(weight) * 0.1)
    return model.eval(), inputs


def _tensors(results: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(results) if isinstance(leaf, torch.Tensor)]


def _difference(outputs: list[torch.Tensor], expected: list[torch.Tensor]) -> str | None:
    if [(x.dtype, x.shape) for x in outputs] != [(x.dtype, x.shape) for x in expected]:
        return "the outputs differ in number, dtype or shape"
    for position, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
        distance, length = (output.double() - wanted.double()).norm(), wanted.double().norm()
        if not distance <= length * (_TOLERANCE if wanted.is_floating_point() else 0):
            return f"output {position} is off by {distance / length:.2g} of its length"
    return None


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


@torch.no_grad()
def try_architecture(build: Callable[[], Miniature], device: str) -> tuple[str, str]:
    """The outcome and its cause."""
    try:
        model, inputs = _built(build)
        expected = _tensors(model(**inputs))
    except Exception as error:
        return NO_MINIATURE, _first_line(error)
    if not all(tensor.isfinite().all() for tensor in expected):
        return NO_MINIATURE, "its outputs are not finite"
    with tempfile.TemporaryDirectory() as folder:
        try:
            ingot.export(model, (), path := Path(folder, "model.pte"), kwargs=inputs)
            outputs = _tensors(ingot.load(path, device).module()(**inputs))
        except Exception as error:
            try:
                torch.export.export(model, (), inputs)
            except Exception as own_error:
                return UNTRACEABLE, _first_line(own_error)
            return REFUSED, _first_line(error)
    difference = _difference(outputs, expected)
    return (WRONG, difference) if difference else (RIGHT, "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.survey", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help='such as "timm/*"')
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--journal", type=Path, help="keeps the outcomes, and those in it are not tried again"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    has_journal = options.journal and options.journal.exists()
    known = json.loads(options.journal.read_text()) if has_journal else {}
    counts: Counter[str] = Counter()
    for name, build in catalog().items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
            continue
        if name not in known:
            known[name] = try_architecture(build, options.device)
            if options.journal:
                options.journal.write_text(json.dumps(known, indent=1))
        print(f"{name}: {': '.join(filter(None, known[name]))}", flush=True)
        counts[known[name][0]] += 1
    print(*(f"{count:5} {outcome}" for outcome, count in counts.most_common()), sep="\n")
    return 1 if counts[WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
