"""Importing ingot.torch changes PyTorch for the whole process, so its tests get a process for each device."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.oldest
def test_torch_device(device):
    files = sorted(str(path) for path in Path(__file__).with_name("torch_device").glob("check_*.py"))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    process = subprocess.run(
        command, env=os.environ | {"INGOT_TORCH_DEVICE": device}, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stdout + process.stderr
