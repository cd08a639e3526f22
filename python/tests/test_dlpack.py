"""Tensors of other libraries, in and out."""

import ctypes

import numpy as np
import pytest
import torch

import ingot
from helpers import PROJECT

CASE = PROJECT / "tests/data/programs/mps/v1.4.1_cnn"
X = np.load(CASE / "input0.npy")
(Y,) = ingot.load(CASE / "model.pte", "cpu")(X)
ROCM = 10


@pytest.fixture(scope="module")
def program():
    return ingot.load(CASE / "model.pte", "cpu")


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Unversioned(Foreign):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class OnAnAmdGpu:
    """Gives its memory only as a copy on the host."""

    def __dlpack_device__(self):
        return ROCM, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert (stream, dl_device) == (None, (1, 0))
        return X.copy().__dlpack__(max_version=max_version)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def flags_of(capsule):
    """Those of a DLManagedTensorVersioned, where they follow a version and two pointers."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.c_uint64.from_address(get(capsule, b"dltensor_versioned") + 24).value


@pytest.mark.parametrize(
    "x", [read_only(X), Foreign(read_only(X)), Unversioned(X), OnAnAmdGpu()], ids=lambda x: type(x).__name__
)
def test_takes_any_producer(program, x):
    np.testing.assert_array_equal(np.from_dlpack(program(x)[0]), Y)


def test_outputs_can_be_written_and_are_copied_only_on_request(program):
    (tensor,) = program(Foreign(X))
    np.from_dlpack(tensor, copy=True)[...] = 5
    np.testing.assert_array_equal(tensor.numpy(), Y)
    np.from_dlpack(tensor)[...] = 7
    assert (tensor.numpy() == 7).all()
    assert [flags_of(tensor.__dlpack__(max_version=(1, 0), copy=copy)) for copy in (None, True)] == [0, 2]
    assert '"dltensor"' in repr(tensor.__dlpack__())


@pytest.mark.parametrize(("kind", "dlpack_type"), [("cuda", 2), ("vulkan", 7)])
def test_a_gpus_tensor_comes_to_the_cpu_on_request(program, kind, dlpack_type):
    if not any(found.available and found.name == f"{kind}:0" for found in ingot.devices()):
        pytest.skip(f"there is no {kind} device")
    tensor = program(Foreign(X))[0].to(kind)
    assert tensor.__dlpack_device__() == (dlpack_type, 0)
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), Y)
    np.testing.assert_array_equal(torch.from_dlpack(tensor, device="cpu"), Y)
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(tensor, device="cpu", copy=False)
    if kind == "vulkan":
        with pytest.raises(BufferError, match="ask for the CPU") as refusal:
            tensor.__dlpack__(dl_device=(dlpack_type, 0))
        assert isinstance(refusal.value, ingot.UnsupportedError)


class RocmTensor(torch.Tensor):
    """Calls its device "cuda", as a ROCm build of PyTorch does, and has no memory that could be shared."""

    @staticmethod
    def __new__(cls, content):
        tensor = torch.Tensor._make_wrapper_subclass(cls, content.shape, dtype=content.dtype, device="meta")
        tensor.content = content
        return tensor

    is_cuda, is_cpu, device = True, False, torch.device("cuda:0")

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        assert operator == torch.ops.aten.detach.default
        return RocmTensor(arguments[0].content)

    def cpu(self):
        return self.content


def test_tensors_of_a_rocm_pytorch_go_through_the_host(program, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: (device, tensor))
    ((device, y),) = program(RocmTensor(torch.from_numpy(X)))
    assert device == torch.device("cuda:0")
    np.testing.assert_array_equal(y, Y)
