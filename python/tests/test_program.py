import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ingot
from helpers import corpus, module_of

X = np.arange(-12, 12, dtype=np.float32).reshape(4, 6)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """forward doubles its input, count adds it to a total, and churn takes a while."""
    model = module_of(lambda self, x: x * 2, total=torch.ones(4, 6))
    type(model).count = lambda self, x: self.total.add_(x) * 1.0
    type(model).churn = lambda self, x: sum((x * factor) @ x for factor in range(1, 9))
    path, x = tmp_path_factory.mktemp("program") / "model.pte", torch.from_numpy(X)
    ingot.export(model, {"forward": x, "count": x, "churn": torch.ones(1024, 1024)}, path)
    return path


class OtherLibrarysTensor:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_describes_itself(file, device):
    program = ingot.load(file, device)
    assert program.device.startswith(device)
    assert sorted(program.method_names) == ["churn", "count", "forward"]
    assert (
        program.method().inputs
        == program.method().outputs
        == (ingot.TensorSpec("float32", (4, 6), False, False),)
    )


def test_outputs_take_the_kind_of_the_input(file, device):
    program = ingot.load(file, device)
    (array,) = program(X)
    assert isinstance(array, np.ndarray) and array.flags.writeable
    np.testing.assert_array_equal(array, X * 2)
    torch.testing.assert_close(program(torch.tensor(X, requires_grad=True))[0], torch.from_numpy(X * 2))
    (tensor,) = program(OtherLibrarysTensor(X))
    assert (type(tensor), tensor.dtype, tensor.shape, tensor.device) == (
        ingot.Tensor,
        "float32",
        (4, 6),
        program.device,
    )
    np.testing.assert_array_equal(program(tensor)[0].numpy(), X * 4)


def test_results_are_shared_without_a_copy_and_outlive_the_program(file):
    (tensor,) = ingot.load(file, "cpu")(OtherLibrarysTensor(X))
    shared = torch.from_dlpack(tensor)
    assert np.from_dlpack(tensor).ctypes.data == tensor.numpy().ctypes.data == shared.data_ptr()
    del tensor
    np.testing.assert_array_equal(shared, X * 2)


def test_a_later_call_leaves_earlier_results_alone(file, device):
    program = ingot.load(file, device)
    (first,) = program(X)
    program(X + 1)
    np.testing.assert_array_equal(first, X * 2)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1],
        X.astype(">f4"),
        np.broadcast_to(X[0], (4, 6)),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(4, 6),
        torch.arange(60.0).reshape(6, 10)[:, 1:9:2].T,
        torch.ones(1).expand(4, 6),
    ],
    ids=["fortran", "reversed", "big-endian", "broadcast", "unaligned", "strided torch", "expanded torch"],
)
def test_any_layout(file, device, x):
    np.testing.assert_array_equal(ingot.load(file, device)(x)[0], x * 2)


def test_loads_bytes(file):
    np.testing.assert_array_equal(ingot.load(file.read_bytes(), "cpu")(X)[0], X * 2)


def test_state_belongs_to_an_instance_and_can_be_reset(file, device):
    program = ingot.load(file, device)
    program.method("count")(X)
    np.testing.assert_array_equal(program.method("count")(X)[0], 1 + 2 * X)
    np.testing.assert_array_equal(program.new_method("count")(X)[0], 1 + X)
    program.method("count").reset_state()
    np.testing.assert_array_equal(program.method("count")(X)[0], 1 + X)


def test_threads_take_turns_on_one_method(file, device):
    count = ingot.load(file, device).method("count")
    with ThreadPoolExecutor(4) as threads:
        totals = threads.map(lambda _: count(np.ones_like(X))[0][0, 0], range(200))
    assert sorted(totals) == list(range(2, 202))


def test_other_threads_run_during_a_call(file):
    churn, x = ingot.load(file, "cpu").method("churn"), np.ones((1024, 1024), np.float32)
    span, ticks = [], []

    def call():
        span.append(time.perf_counter())
        churn(x)
        span.append(time.perf_counter())

    thread = threading.Thread(target=call)
    thread.start()
    while thread.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.001)
    quarter = (span[1] - span[0]) / 4
    assert any(span[0] + quarter < tick < span[1] - quarter for tick in ticks)


def test_bad_input(file, tmp_path):
    program = ingot.load(file, "cpu")
    for inputs, message in [
        ((), "takes 1 inputs, not 0"),
        ((X.T,), r"\[6, 4\]"),
        ((X.astype(np.int64),), "int64"),
    ]:
        with pytest.raises(ingot.BadInputError, match=message):
            program(*inputs)
    with pytest.raises(TypeError, match="not list"):
        program([1.0])
    with pytest.raises(ingot.BadInputError, match="backward"):
        program.method("backward")
    with pytest.raises(ingot.BadInputError, match=r"absent\.pte"):
        ingot.load(tmp_path / "absent.pte", "cpu")
    with pytest.raises(ingot.BadInputError, match="truncated"):
        ingot.load(file.read_bytes()[:300], "cpu")(X)
    with pytest.raises(ingot.DeviceError, match="cuda"):
        ingot.load(file, "cuda:99")


@pytest.mark.parametrize(
    "case",
    corpus("plain/nested_arguments", "plain/zero_dim", "plain/empty_tensors", "plain/external_weights"),
)
def test_corpus(case, device):
    case.check(
        ingot.load(case.program, device, data=case.data).method(case.facts["method"])(*case.arrays("input"))
    )
