"""The sources keep to the table of layers, and the check notices when they do not."""

import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
EXISTING = [
    "cli/support.h",
    "include/ingot/program.h",
    "include/ingot_internal/errors.h",
    "src/core/os.h",
    "src/devices/cuda/driver.h",
    "src/passes/optimize.h",
    "src/runtime/method.h",
    "tests/support/paths.h",
]


def check(checkout):
    command = [sys.executable, PROJECT / "scripts/check_layers.py", checkout]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode != 0) == bool(process.stderr)
    return process.stderr.splitlines()


def check_with(checkout, file, text):
    for name, content in [*((header, "") for header in EXISTING), (file, text)]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(content)
    return check(checkout)


def test_the_sources_keep_to_their_layers():
    assert check(PROJECT) == []


@pytest.mark.parametrize(
    ("file", "include", "header"),
    [
        ("src/formats/pte/a.cpp", '"runtime/method.h"', "src/runtime/method.h"),
        ("src/formats/pte/a.cpp", '"ingot/program.h"', "include/ingot/program.h"),
        ("src/schedule/a.h", "<passes/optimize.h>", "src/passes/optimize.h"),
        ("src/devices/vulkan/a.cpp", '"../cuda/driver.h"', "src/devices/cuda/driver.h"),
        ("src/tools/a.cpp", '"../../cli/support.h"', "cli/support.h"),
        ("src/tools/a.cpp", '"tests/support/paths.h"', "tests/support/paths.h"),
        ("cli/a.cpp", '"core/os.h"', "src/core/os.h"),
        ("python/src/a.cpp", '"../../src/core/os.h"', "src/core/os.h"),
        ("integrations/executorch/a.cpp", '"runtime/method.h"', "src/runtime/method.h"),
        ("examples/cpp/a.cpp", "<ingot_internal/errors.h>", "include/ingot_internal/errors.h"),
        ("include/ingot_internal/hosting.h", '"runtime/method.h"', "src/runtime/method.h"),
        ("include/ingot/tensor.h", '"ingot_internal/errors.h"', "include/ingot_internal/errors.h"),
    ],
)
def test_an_include_against_the_table_is_named(tmp_path, file, include, header):
    text = f"#include <vector>\n#include {include}\n"
    assert check_with(tmp_path, file, text) == [f"{file}:2: may not include {header}"]


@pytest.mark.parametrize("file", ["src/tools/a.cpp", "src/devices/cuda/a.cpp"])
def test_a_layer_may_include_all_below_it(tmp_path, file):
    assert check_with(tmp_path, file, '#include "core/os.h"\n#include "ingot_internal/errors.h"\n') == []


@pytest.mark.parametrize(
    "file", ["src/new/a.cpp", "src/devices/new/a.h", "integrations/new/a.cpp", "include/ingot/new.h"]
)
def test_what_the_table_lacks_is_named(tmp_path, file):
    (message,) = check_with(tmp_path, file, "")
    assert message.startswith(f"{file}: the table")
