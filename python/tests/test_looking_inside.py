"""Profiles, traces and ETDumps of an exported model, read by the tools that they are meant for."""

import contextlib
import json
import os
import pty
import select
import subprocess
import time
from collections import OrderedDict

import pytest
import torch
from torch import nn

import ingot
from helpers import BUILD, PROJECT, run_program

ROWS = 32


@pytest.fixture(scope="module")
def model():
    def block(width):
        return nn.Sequential(OrderedDict(fc=nn.Linear(width, 64), act=nn.Tanh()))

    torch.manual_seed(0)
    return nn.Sequential(OrderedDict(first=block(16), second=block(64))).eval()


@pytest.fixture(scope="module")
def program(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("inside") / "model.pte"
    ingot.export(model, torch.randn(ROWS, 16), path)
    return path


def profile(program, *options):
    return run_program("ingot", "profile", program, "--device=cpu", "--runs=2", *options).stdout


def inspector_of(etdump, debug_buffer=None):
    from executorch.devtools import Inspector

    inspector = Inspector(str(etdump), debug_buffer_path=debug_buffer and str(debug_buffer))
    (block,) = [block for block in inspector.event_blocks if block.name == "Execute"]
    return block


def test_a_profile_names_modules_and_counts_work(program):
    kernels = json.loads(profile(program, "--json"))["kernels"]
    assert [kernel["modules"] for kernel in kernels] == [
        ["first.fc", "first.act"],
        ["second.fc", "second.act"],
    ]
    assert kernels[0]["flops"] == ROWS * 64 * (2 * 16 + 2)
    assert kernels[0]["bytes"] == 4 * (ROWS * 16 + 16 * 64 + 64 + ROWS * 64)
    assert "1: linear, tanh (second.{fc, act})" in profile(program)


def test_a_trace_nests_kernels_in_their_modules(program, tmp_path):
    profile(program, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    open_modules, around, end = [], [], 0
    for event in events:
        if event["ph"] == "B":
            open_modules.append(event["name"])
        elif event["ph"] == "E":
            assert open_modules.pop() == event["name"]
        elif event["ph"] == "X":
            assert event["ts"] >= end and event["dur"] == pytest.approx(event["args"]["us"], abs=2e-3)
            end = event["ts"] + event["dur"]
            around.append(list(open_modules))
    assert (around, open_modules) == ([["first", "first.fc"], ["second", "second.fc"]], [])


@torch.no_grad()
def test_the_delegate_reports_its_kernels_to_etdump(model, program, tmp_path, monkeypatch):
    from executorch.runtime import Runtime

    import ingot.executorch

    ingot.executorch.register_runtime()
    monkeypatch.setenv("INGOT_DEVICE", "cpu")
    loaded = Runtime.get().load_program(program, enable_etdump=True, debug_buffer_size=1 << 20)
    x = torch.randn(ROWS, 16)
    torch.testing.assert_close(loaded.load_method("forward").execute([x])[0], model(x))
    loaded.write_etdump_result_to_file(str(tmp_path / "run.etdp"), str(tmp_path / "run.bin"))

    first, second = [event for event in inspector_of(tmp_path / "run.etdp").events if event.is_delegated_op]
    assert first.name == "0: linear, tanh (first.{fc, act})"
    facts = json.loads(second.raw_delegate_debug_metadatas[0])
    assert facts["modules"] == ["second.fc", "second.act"]
    assert second.perf_data.raw == [pytest.approx(facts["us"] / 1e3, abs=2e-6)]


@torch.no_grad()
def test_the_old_runner_writes_an_etdump(model, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["--device=cpu", "--profile", "--dump_intermediate_outputs", "--num_runs=3"]
    assert "GFLOP/s" in run_program("mps_executor_runner", "--model_path", program, *flags).stdout

    block = inspector_of("etdump.etdp", "debug_output.bin")
    events = {event.name: event for event in block.events}
    for name in ("Method::execute", "1: linear, tanh (second.{fc, act})"):
        assert len(events[name].perf_data.raw) == 3 and events[name].perf_data.min > 0
    ones = torch.ones(ROWS, 16)
    torch.testing.assert_close(block.run_output, [model(ones)])
    (hidden,) = [event.debug_data for name, event in events.items() if name.endswith("linear (first.fc)")]
    torch.testing.assert_close(hidden, [model.first.fc(ones)])


@contextlib.contextmanager
def endless_profile(stderr):
    model = PROJECT / "tests/data/programs/ingot/v1/model.pte"
    command = [BUILD / "ingot", "profile", model, "--device=cpu", f"--runs={10**9}"]
    with subprocess.Popen(command, stderr=stderr, env=os.environ | {"TERM": "xterm"}) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_command_shows_progress_on_a_terminal_and_none_in_a_pipe():
    screen, terminal = pty.openpty()
    with endless_profile(subprocess.PIPE) as piped, endless_profile(terminal):
        shown, deadline = b"", time.monotonic() + 60
        while shown.count(b"ingot: profiling [") < 5 and time.monotonic() < deadline:
            shown += os.read(screen, 1024) if select.select([screen], [], [], 1)[0] else b""
        assert shown.count(b"ingot: profiling [") >= 5
        assert piped.poll() is None
        piped.kill()
        assert piped.stderr.read() == b""
    os.close(screen)
    os.close(terminal)
