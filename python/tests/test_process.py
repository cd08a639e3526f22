"""Forks, threads and exit. Each script runs in a process of its own, without PyTorch."""

import shutil

import pytest

import ingot
from helpers import BUILD, PROJECT, run_python

CASE = PROJECT / "tests/data/programs/mps/v1.4.1_cnn"
PRELUDE = f"""
import ingot, numpy as np, os, signal, sys, threading, time
signal.alarm(120)
model, x = {str(CASE / "model.pte")!r}, np.load({str(CASE / "input0.npy")!r})

def keep_calling(call):
    called = threading.Event()
    def loop():
        while True:
            call()
            called.set()
    threading.Thread(target=loop, daemon=True).start()
    called.wait()

def in_child(check):
    if os.fork() == 0:
        signal.alarm(30)
        check()
        sys.exit()   # with all of Python's and the libraries' cleaning up
    assert os.wait()[1] == 0
"""


@pytest.fixture(params=["cpu", "cuda", "vulkan"])
def any_device(request):
    if not any(found.available and found.name.startswith(request.param) for found in ingot.devices()):
        pytest.skip(f"there is no {request.param} device")
    return request.param


def test_a_child_forked_during_calls_works_on_the_cpu():
    script = """
program = ingot.load(model, "cpu")
(y,) = program(x)
keep_calling(lambda: program(x))
keep_calling(lambda: program(x))
keep_calling(lambda: program.new_instance()(x))
def check():
    np.testing.assert_array_equal(program(x)[0], y)
    np.testing.assert_array_equal(program.new_method()(x)[0], y)
for _ in range(8):
    in_child(check)
"""
    run_python(PRELUDE + script)


def test_a_child_is_refused_its_parents_gpu_and_leaves_it_whole(any_device):
    script = """
program = ingot.load(model, sys.argv[1])
(y,) = program(x)
def check():
    try:
        np.testing.assert_array_equal(program(x)[0], y)
        assert sys.argv[1] == "cpu"
    except ingot.DeviceError as error:
        assert sys.argv[1] != "cpu" and "spawn" in str(error)
    np.testing.assert_allclose(ingot.load(model)(x)[0], y, atol=1e-4)
in_child(check)
np.testing.assert_array_equal(program(x)[0], y)
"""
    errors = run_python(PRELUDE + script, any_device).stderr
    assert ("passing over any GPU" in errors) == (any_device != "cpu")


def test_python_exits_while_daemon_threads_are_in_calls(any_device, tmp_path):
    script = """
program = ingot.load(model, sys.argv[1])
ingot.checkpoint.save({"x": x}, sys.argv[2])
keep_calling(lambda: program(x))
keep_calling(lambda: program.new_method()(x))
keep_calling(lambda: ingot.checkpoint.load(sys.argv[2], lambda tag: time.sleep(0.001), framework="numpy"))
"""
    for _ in range(3):
        run_python(PRELUDE + script, any_device, tmp_path / "x.pt")


def test_an_exit_handler_can_still_wait_for_a_daemon_thread():
    script = """
import atexit, threading
stop = threading.Event()
atexit.register(lambda: (stop.set(), thread.join(), print("joined")))
"""
    script += (
        PRELUDE
        + """
program = ingot.load(model, "cpu")
def serve():
    while not stop.is_set():
        program(x)
    program(x)
thread = threading.Thread(target=serve, daemon=True)
thread.start()
"""
    )
    assert run_python(script).stdout == "joined\n"


def test_nvrtc_is_found_among_the_packages_that_python_imports(tmp_path, monkeypatch):
    stand_ins = BUILD / "tests/stand_ins"
    shutil.copytree(stand_ins / "nvrtc-12.99", tmp_path / "nvidia/cuda_nvrtc/lib")
    monkeypatch.delenv("INGOT_NVRTC", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_ins / "driver"), prepend=":")
    monkeypatch.setenv("STAND_IN_DRIVER", "12040")
    monkeypatch.setenv("STAND_IN_GPUS", "99")
    script = "import sys; sys.path += sys.argv[1:]; import ingot; print(ingot.devices()[0])"
    assert "available=False" in run_python(script).stdout
    assert "NVRTC 12.99'" in run_python(script, tmp_path).stdout
