"""Importing ingot.torch changes PyTorch for the whole process, so its tests get a process for each device."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import PROJECT


def run_checks(variables, pattern="check_*.py", launcher=()):
    files = sorted(str(path) for path in Path(__file__).with_name("torch_device").glob(pattern))
    command = [*launcher, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.oldest
def test_torch_device(device):
    run_checks({"INGOT_TORCH_DEVICE": device})


def test_torch_device_without_the_shim():
    run_checks({"INGOT_TORCH_DEVICE": "cpu", "INGOT_DISABLE": "torch_shim"}, "check_[qt]*.py")


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="there is no stand-in")
def test_torch_device_with_a_queue():
    """Of the devices that need no GPU, only Metal's stand-in is handed calls without a wait."""
    run_checks({"INGOT_TORCH_DEVICE": "metal"}, "check_queue.py", [PROJECT / "scripts/with-metal-stand-in"])
