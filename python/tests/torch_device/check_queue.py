"""Operators that are repeated without Python and without waiting."""

import io
import sys
import zipfile

import pytest
import torch

import ingot.torch
from ingot.torch import _abi, _eager, _families

needs_shim = pytest.mark.skipif(not _abi.shim, reason="there is no shim for this PyTorch")


def calls_in_python(work):
    calls = []
    sys.setprofile(
        lambda frame, event, _: calls.append(event) if frame.f_code.co_filename == _eager.__file__ else None
    )
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(calls)


@needs_shim
def test_a_repeated_operator_stays_out_of_python():
    x = torch.randn(5, 7)
    ours = x.to("ingot")

    def work(x):
        return (x.t() @ x + 2).relu_().half().max(0)

    assert calls_in_python(lambda: work(ours)) > 0
    assert calls_in_python(lambda: work(ours)) == 0
    for got, expected in zip(work((-x).to("ingot")), work(-x), strict=True):
        torch.testing.assert_close(got.cpu(), expected)


def test_repeated_calls_differ_in_numbers_layouts_and_dtypes():
    x = torch.arange(12.0).view(3, 4)
    ours = x.to("ingot")
    for _ in range(2):
        for number in (2, 3, 2.5, -0.0, True, 2, torch.tensor(4.0), torch.tensor(5.0)):
            for view in (
                lambda x: x,
                lambda x: x.t(),
                lambda x: x[1:, 1:],
                lambda x: x[1, 1:],
                lambda x: x.int(),
            ):
                torch.testing.assert_close((view(ours) * number).cpu(), view(x) * number)
        for alpha in (1, 2, 3):
            torch.testing.assert_close(torch.add(ours, 7, alpha=alpha).cpu(), x + 7 * alpha)


def test_the_default_dtype_decides_each_time():
    x = torch.arange(4).to("ingot")
    try:
        for dtype in (torch.float32, torch.float16, torch.float32):
            torch.set_default_dtype(dtype)
            assert (x / x).dtype == dtype
    finally:
        torch.set_default_dtype(torch.float32)


def test_memory_is_used_again_in_order():
    x = torch.arange(4096.0).view(64, 64) % 7
    ours = x.to("ingot")
    for step in range(300):
        for tensor in (x, ours):
            tensor.add_(tensor.t().flip(0) % 3).mul_(0.5).sub_(step % 5).floor_()
            tensor[1:].copy_(tensor[:-1].clone())
    torch.testing.assert_close(ours.cpu(), x)


def test_a_repeated_operator_fails_where_it_is_called():
    table = torch.arange(4.0).to("ingot")
    good, bad = torch.tensor([1]).to("ingot"), torch.tensor([9]).to("ingot")
    for _ in range(3):
        assert table[good].item() == 1
        with pytest.raises(ingot.BadInputError, match="9"):
            table[bad]


def test_saving_waits_for_queued_work(tmp_path):
    x = torch.zeros(256, 256, device="ingot")
    for _ in range(200):
        x += 1
    ingot.checkpoint.save({"x": x}, tmp_path / "ours.pt")
    torch.save({"x": x.add_(1)}, tmp_path / "theirs.pt")
    assert (torch.load(tmp_path / "ours.pt", map_location="cpu")["x"] == 200).all()
    assert (torch.load(tmp_path / "theirs.pt", map_location="cpu")["x"] == 201).all()


def test_a_growing_length_shares_what_is_compiled(monkeypatch):
    loaded = []
    load = _families._core.EagerFunction
    monkeypatch.setattr(_families._core, "EagerFunction", lambda function: loaded.append(1) or load(function))
    cache, row = torch.randn(3, 40, 11), torch.randn(3, 1, 11)
    ours = cache.to("ingot")
    for _ in range(20):
        cache, ours = torch.cat([cache, row], 1), torch.cat([ours, row.to("ingot")], 1)
        torch.testing.assert_close(ours.softmax(1).cpu(), cache.softmax(1))
    assert len(loaded) == 2 * 3


def test_events_time_operators():
    start, end = (torch.ingot.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.ones(8, device="ingot").exp()
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(end)
    end.record()
    assert end.query()
    assert start.elapsed_time(end) > 0


@needs_shim
def test_generators_follow_those_of_the_cpu():
    ours, theirs = torch.Generator("ingot").manual_seed(3), torch.Generator().manual_seed(3)
    assert ours.device == torch.device("ingot", 0)
    for _ in range(3):
        got = torch.randn(5, device=ours.device, generator=ours)
        ours = ours.clone_state()
        torch.testing.assert_close(got.cpu(), torch.randn(5, generator=theirs))
    torch.accelerator.synchronize()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    layer, x = torch.nn.Linear(4, 3).to("ingot"), torch.randn(2, 4, device="ingot")
    with torch.autocast("ingot", dtype=dtype):
        y = layer(x)
        shares = y.softmax(1)
    assert (y.dtype, shares.dtype, layer(x).dtype) == (dtype, torch.float32, torch.float32)
    torch.testing.assert_close(y.float().cpu(), layer(x).cpu(), atol=0.03, rtol=0.03)
    shares[0, 0].backward()
    assert layer.weight.grad.dtype == torch.float32


def test_torchscript_files_from_mps():
    model, x, saved, tagged = torch.nn.Linear(3, 2), torch.randn(2, 3), io.BytesIO(), io.BytesIO()
    torch.jit.save(torch.jit.trace(model, x), saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tagged, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"\x03\0\0\0cpu", b"\x03\0\0\0mps"))
    ingot.torch.load_mps_as_ingot()
    try:
        for file, location, device in (
            (tagged, None, "ingot"),
            (saved, "mps", "ingot"),
            (saved, None, "cpu"),
        ):
            file.seek(0)
            torch.testing.assert_close(torch.jit.load(file, location)(x.to(device)).cpu(), model(x))
    finally:
        ingot.torch.load_mps_as_ingot(False)
