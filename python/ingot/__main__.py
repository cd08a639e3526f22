"""The commands that need Python. `ingot export` starts this."""

import argparse
import sys
from typing import get_args

import ingot
from ingot._program import Precision


def _export(options: argparse.Namespace) -> None:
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
        description="Turns what torch.export.save wrote into a program. Give it only files you trust.",
    )
    command.add_argument("source", metavar="MODEL.pt2")
    command.add_argument("destination", metavar="MODEL.pte")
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
