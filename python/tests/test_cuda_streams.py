"""Needs a GPU, and of the Python packages only PyTorch."""

import pytest
import torch

import ingot
from bench.architectures import BUILDERS, named_state
from helpers import PROJECT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def program():
    weights = named_state(BUILDERS["resnet50"](True).module.cuda().half())
    return ingot.load(PROJECT / "tests/data/architectures/resnet50.pte", "cuda", weights=weights)


def image():
    return torch.randn(1, 3, 32, 32, device="cuda", dtype=torch.float16)


def test_cuda_tensors_come_back_on_the_gpu(program):
    x = image()
    (y,) = program(x)
    assert y.device == x.device
    torch.testing.assert_close(y.cpu(), program(x.cpu())[0], rtol=0, atol=0)


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_call_waits_for_the_callers_stream(program, own_stream, memory_format):
    x = image()
    late = torch.zeros_like(x, memory_format=memory_format)
    (expected,) = program(x)
    program(late)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
        torch.cuda._sleep(500_000_000)
        late.copy_(x)
        (y,) = program(late)
    torch.testing.assert_close(y, expected, rtol=0, atol=0)
