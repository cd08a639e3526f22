"""The commands that need Python. `ingot export` starts this."""

import argparse
import gc
import os
import sys
import time
from typing import get_args

import ingot
from ingot._language_export import Weights
from ingot._program import Precision


def _export_language_model(options: argparse.Namespace) -> None:
    # Tracing makes millions of objects that stay, and the collector would go through them again and again.
    gc.set_threshold(200_000)
    start = time.monotonic()

    def tell(step: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {step}", file=sys.stderr, flush=True)

    ingot.export_language_model(
        options.source,
        options.destination,
        weights=options.weights,
        context=options.context,
        precision=options.precision,
        external_weights=options.external_weights,
        progress=tell,
    )
    tell(f"Wrote {options.destination}, of {os.path.getsize(options.destination) / 1e6:,.1f} MB")


def _export(options: argparse.Namespace) -> None:
    is_file = os.path.exists(options.source) and not os.path.isdir(options.source)
    if not is_file and not options.source.endswith(".pt2"):
        _export_language_model(options)
        return
    if options.weights or options.context is not None:
        raise ingot.BadInputError(
            "--weights and --context are for a language model's name or folder, not for a file"
        )

    from ingot.executorch._archive import load_archive

    ingot.export(
        load_archive(options.source),
        None,
        options.destination,
        precision=options.precision,
        external_weights=options.external_weights,
        require_full_delegation=options.require_full_delegation,
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="ingot")
    command = parser.add_subparsers(required=True).add_parser(
        "export",
        description="Turns a language model, or what torch.export.save wrote, into a program. "
        "Give it only files you trust.",
    )
    command.add_argument(
        "source", metavar="SOURCE", help="a name on the Hugging Face hub, a model's folder or a .pt2 file"
    )
    command.add_argument("destination", metavar="MODEL.pte")
    command.add_argument(
        "--weights", choices=get_args(Weights), help="by default as the language model has them"
    )
    command.add_argument(
        "--context", type=int, metavar="N", help="the most tokens of a text; 4096 by default"
    )
    command.add_argument(
        "--precision", choices=get_args(Precision), default="default", help="of float32 products"
    )
    command.add_argument("--external-weights", action="store_true", help="put the weights into MODEL.ptd")
    command.add_argument(
        "--require-full-delegation",
        action="store_true",
        help="fail if a call would stay outside the delegate",
    )
    try:
        _export(parser.parse_args())
    except (ingot.Error, ModuleNotFoundError, OSError) as error:
        print(f"ingot: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
