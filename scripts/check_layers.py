#!/usr/bin/env python3
"""Holds every #include of the product's C++ against the table of layers, and prints what breaks it.

scripts/check_layers.py [CHECKOUT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each layer is a folder. It may include its own files, those of the layers named here, and whatever they may.
# The order is from the bottom up, and a row can name only rows above it, so there is no cycle.
LAYERS = {
    "src/core": [],
    "src/ir": ["src/core"],
    "src/ops": ["src/ir"],
    "src/passes": ["src/ir"],
    "src/schedule": ["src/ir"],
    "src/formats": ["src/ops"],
    "src/gpu": ["src/schedule"],
    "src/devices/cpu": ["src/schedule"],
    "src/devices/cuda": ["src/gpu"],
    "src/devices/metal": ["src/gpu"],
    "src/devices/vulkan": ["src/gpu"],
    "src/devices/registry": [
        "src/devices/cpu",
        "src/devices/cuda",
        "src/devices/metal",
        "src/devices/vulkan",
    ],
    "src/runtime": ["src/formats", "src/passes", "src/schedule"],
    "src/text": ["src/runtime"],
    "src/tools": ["src/runtime"],
}

PUBLIC = "include/ingot"
C_HEADER = "include/ingot_c.h"
INTERNAL = "include/ingot_internal"

# Outside the engine, a folder may include its own files and these.
CLIENTS = {
    "cli": [PUBLIC, INTERNAL],
    "python/src": [PUBLIC, INTERNAL, "python/shim"],
    "python/shim": [],
    "integrations/c": [PUBLIC, INTERNAL],
    "integrations/executorch": [PUBLIC, INTERNAL],
    "examples": [PUBLIC],
}

# Within the engine, a header of the two interfaces counts as a file of one layer.
HEADERS = {
    "src/core": [
        C_HEADER,
        f"{PUBLIC}/cache.h",
        f"{PUBLIC}/device.h",
        f"{PUBLIC}/dtype.h",
        f"{PUBLIC}/error.h",
        f"{PUBLIC}/metal.h",
        f"{PUBLIC}/progress.h",
        f"{PUBLIC}/tensor.h",
        f"{INTERNAL}/errors.h",
        f"{INTERNAL}/process.h",
        f"{INTERNAL}/text.h",
        f"{INTERNAL}/types.h",
    ],
    "src/ops": [f"{INTERNAL}/function.h"],
    "src/formats": [
        f"{INTERNAL}/calling.h",
        f"{PUBLIC}/checkpoint.h",
        f"{PUBLIC}/checkpoint_tree.h",
        f"{INTERNAL}/files.h",
    ],
    "src/runtime": [
        f"{PUBLIC}/event.h",
        f"{PUBLIC}/program.h",
        f"{INTERNAL}/eager.h",
        f"{INTERNAL}/hosting.h",
        f"{INTERNAL}/tensors.h",
    ],
    "src/text": [
        f"{PUBLIC}/ingot.h",
        f"{PUBLIC}/language_model.h",
        f"{PUBLIC}/tokenizer.h",
        f"{INTERNAL}/language.h",
    ],
    "src/tools": [f"{INTERNAL}/exporting.h", f"{INTERNAL}/inspection.h", f"{INTERNAL}/profiling.h"],
}

# Tests may include anything, and the rest of the checkout has no C++.
CHECKED = ["cli", "examples", "include", "integrations", "python", "src"]
SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc", ".mm"}
INCLUDE = re.compile(r'\s*#\s*(?:include|import)\s*["<]([^">]+)[">]')


def with_all_below(layers: dict[str, list[str]]) -> dict[str, set[str]]:
    reach: dict[str, set[str]] = {}
    for layer, lower in layers.items():
        reach[layer] = {layer}.union(*(reach[name] for name in lower))
    return reach


REACH = with_all_below(LAYERS)
LAYER_OF_HEADER = {header: layer for layer, headers in HEADERS.items() for header in headers}


def folder_of(file: str) -> str | None:
    if file == C_HEADER:
        return PUBLIC
    folders = [*LAYERS, *CLIENTS, PUBLIC, INTERNAL]
    return next((folder for folder in folders if file.startswith(f"{folder}/")), None)


def layer_of(file: str) -> str | None:
    folder = folder_of(file)
    return LAYER_OF_HEADER.get(file) if folder in (PUBLIC, INTERNAL) else folder


def may_include(file: str, header: str) -> bool:
    folder = folder_of(file)
    if folder in CLIENTS:
        return folder_of(header) in (folder, *CLIENTS[folder])
    # What an interface includes, its clients see too.
    if folder in (PUBLIC, INTERNAL) and folder_of(header) not in (folder, PUBLIC):
        return False
    return layer_of(header) in REACH[layer_of(file)]


def includes_of(checkout: Path, file: str) -> Iterator[tuple[int, str]]:
    """The line and the path of each include that names a file of the checkout."""
    for number, line in enumerate((checkout / file).read_text(errors="replace").splitlines(), 1):
        if match := INCLUDE.match(line):
            folders = (os.path.dirname(file), "include", "src", "")
            paths = (os.path.normpath(os.path.join(folder, match[1])) for folder in folders)
            if header := next((path for path in paths if (checkout / path).is_file()), None):
                yield number, header


def violations(checkout: Path) -> Iterator[str]:
    paths = (path for top in CHECKED for path in (checkout / top).rglob("*") if path.suffix in SUFFIXES)
    for file in sorted(path.relative_to(checkout).as_posix() for path in paths):
        if layer_of(file) is None:
            yield f"{file}: the table in scripts/check_layers.py gives it no layer"
            continue
        for number, header in includes_of(checkout, file):
            if not may_include(file, header):
                yield f"{file}:{number}: may not include {header}"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent))
    sys.exit("\n".join(found) or None)
