"""Calls that do not wait, and Ctrl-C."""

import numpy as np
import pytest
import torch

import ingot
from helpers import module_of, run_python


@pytest.fixture(scope="module")
def look_up(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "look_up.pte"
    ingot.export(
        module_of(lambda self, table, at: table.gather(0, at)), (torch.arange(3), torch.arange(3)), path
    )
    return ingot.load(path, "cpu")


@pytest.fixture(scope="module")
def long_program(tmp_path_factory):
    def forward(self, x):
        self.calls.add_(1)
        for _ in range(150):
            x = x @ x
        return x, self.calls * 1

    path = tmp_path_factory.mktemp("events") / "long.pte"
    ingot.export(module_of(forward, calls=torch.zeros(1)), (torch.zeros(1536, 1536),), path)
    return path


def test_the_result_is_that_of_a_plain_call(look_up):
    for kind in (np.array, torch.tensor):
        event = look_up.start(kind([4, 5, 6]), kind([2, 2, 0]))
        (y,) = event.result()
        assert type(y) is type(kind([0])) and y.tolist() == [6, 6, 4]
        assert event.done()


def test_outputs_chain_and_wait_when_read(look_up):
    table, rotation = np.array([10, 20, 30]), np.array([1, 2, 0])
    for _ in range(100):
        (table,) = look_up.start(table, rotation).outputs
    assert np.from_dlpack(table).tolist() == table.numpy().tolist() == [20, 30, 10]


def test_an_error_arrives_at_the_event(look_up):
    event = look_up.start(np.arange(3), np.array([0, 7, 0]))
    with pytest.raises(ingot.BadInputError, match="out of range"):
        event.result()


def test_a_started_call_can_be_cancelled(long_program):
    event = ingot.load(long_program, "cpu").start(np.zeros((1536, 1536), "f4"))
    assert not event.done()
    event.cancel()
    with pytest.raises(ingot.CancelledError):
        event.wait()


INTERRUPTED = """
import ingot, numpy as np, os, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits SIG_IGN
program, x = ingot.load(sys.argv[1], "cpu"), np.zeros((1536, 1536), "f4")
first = program.start(x); first.cancel()  # compiles it
program.reset_state()
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    program(x) if sys.argv[2] == "call" else program.start(x).wait()
    sys.exit("it was not interrupted")
except KeyboardInterrupt:
    pass
try:
    program(x)
    sys.exit("the call had gone on to its end")
except ingot.BadInputError as error:
    assert "reset_state" in str(error)
"""


@pytest.mark.parametrize("way", ["call", "wait"])
def test_ctrl_c_stops_a_call_half_way(long_program, way):
    run_python(INTERRUPTED, long_program, way)


def test_python_exits_with_calls_under_way(long_program):
    code = """
import ingot, numpy as np, sys
program = ingot.load(sys.argv[1], "cpu")
for _ in range(100): program.start(np.zeros((1536, 1536), "f4"))

"""
    run_python(code, long_program)  # which checks that it ends well
