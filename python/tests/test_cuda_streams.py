"""Needs a GPU, and of the Python packages only PyTorch."""

import numpy as np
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


@pytest.mark.parametrize("own_stream", [False, True])
def test_started_calls_are_work_on_the_callers_stream(program, own_stream):
    images = [image() for _ in range(20)]
    expected = [program(x)[0] * 2 for x in images]
    late = torch.zeros_like(images[0])
    results = []
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
        [x * 2 for x in expected]  # fills PyTorch's pool for this stream, which may otherwise wait
        torch.cuda._sleep(2_000_000_000)
        for x in images:
            late.copy_(x)
            event = program.start(late)
            results.append(event.outputs[0] * 2)
        assert not event.done()
    event.wait()
    torch.cuda.synchronize()
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


def test_calls_on_two_streams_keep_their_order(program):
    x = image()
    (expected,) = program(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        first = program.start(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        second = program.start(x)
        torch.cuda.current_stream().synchronize()
    assert first.done()
    torch.testing.assert_close([*first.result(), *second.result()], [expected] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("way", ["start", "call"])
def test_a_call_replays_from_a_graph(program, way):
    x = image()
    program(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = x * 2
        (y,) = program.start(doubled).outputs if way == "start" else program(doubled)
        z = y + 1
    for _ in range(3):
        x.copy_(image())
        graph.replay()
        torch.testing.assert_close(z, program(x * 2)[0] + 1, rtol=0, atol=0)


def test_a_graph_advances_the_state_with_each_replay():
    folder = PROJECT / "tests/data/programs/plain/mutable_buffer"
    x = torch.from_numpy(np.load(folder / "input0.npy")).cuda()
    captured, plain = (ingot.load(folder / "model.pte", "cuda") for _ in range(2))
    captured(x)
    captured.reset_state()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = captured(x)
    for _ in range(3):
        graph.replay()
        torch.testing.assert_close(outputs, plain(x), rtol=0, atol=0)


def test_what_a_graph_cannot_replay_is_refused(program):
    strided = image().contiguous(memory_format=torch.channels_last)
    folder = PROJECT / "tests/data/programs/current/shape_from_data"
    waits = ingot.load(folder / "model.pte", "cuda")
    inputs = [torch.from_numpy(np.load(path)).cuda() for path in sorted(folder.glob("input*.npy"))]
    plain = image()
    waits(*inputs)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        strided.mul_(1)
        with pytest.raises(ingot.UnsupportedError, match="call it once"):
            program(plain)
        with pytest.raises(ingot.BadInputError, match="each replay"):
            program(strided)
        with pytest.raises(ingot.UnsupportedError, match="depends on the data"):
            waits.start(*inputs)
