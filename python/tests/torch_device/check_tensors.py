import gc
import os
import threading

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

import ingot.torch
from ingot.torch import _abi, _kernels


def assert_matches_cpu(function, *inputs):
    moved = tree_map_only(torch.Tensor, lambda tensor: tensor.to("ingot"), inputs)
    torch.manual_seed(1)
    results = tree_leaves(function(*moved))
    torch.manual_seed(1)
    for result, expected in zip(results, tree_leaves(function(*inputs)), strict=True):
        assert result.device == torch.device("ingot:0")
        torch.testing.assert_close(result.cpu(), expected)
    torch.testing.assert_close(moved, inputs, check_device=False)


def test_device_module():
    assert torch.ingot.is_available()
    assert torch.ingot.device_count() == 1
    assert torch.ingot.backing_device().startswith(os.environ.get("INGOT_TORCH_DEVICE", ""))
    torch.ingot.synchronize()
    with pytest.raises(RuntimeError, match="ingot:1"):
        torch.empty(1, device="ingot:1")


def test_memory_counters():
    gc.collect()
    before = torch.ingot.current_allocated_memory()
    torch.ingot.reset_peak_memory_stats()
    tensor = torch.empty(1 << 20, device="ingot")
    assert torch.ingot.current_allocated_memory() == before + (4 << 20)
    assert torch.ingot.driver_allocated_memory() >= 4 << 20
    del tensor
    torch.ingot.empty_cache()
    assert torch.ingot.current_allocated_memory() == before
    assert torch.ingot.max_allocated_memory() == before + (4 << 20)


def test_an_impossible_allocation_raises():
    with pytest.raises(RuntimeError, match="memory"):
        torch.empty(1 << 44, device="ingot")


@pytest.mark.parametrize(
    "make",
    [
        lambda device: torch.zeros(2, 3, device=device),
        lambda device: torch.ones((), dtype=torch.bool, device=device),
        lambda device: torch.full((2,), 7, dtype=torch.int16, device=device),
        lambda device: torch.arange(1, 3, 0.25, device=device),
        lambda device: torch.linspace(0, 1, 5, device=device),
        lambda device: torch.eye(3, device=device),
        lambda device: torch.tensor([[1, 2]], device=device),
        lambda device: torch.zeros(0, 3, device=device),
        lambda device: torch.randn(5, device=device),
        lambda device: torch.randperm(9, device=device),
        lambda device: torch.ones_like(torch.empty(2, 3, device=device).t()),
    ],
)
def test_factories(make):
    result = make("ingot")
    torch.manual_seed(0)
    expected = make("cpu")
    assert (result.device.type, result.stride()) == ("ingot", expected.stride())
    torch.testing.assert_close(result.cpu(), expected)


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.complex64, torch.uint16, torch.float8_e4m3fn, torch.bool]
)
def test_every_dtype_goes_there_and_back(dtype):
    host = torch.arange(12).reshape(3, 4).to(dtype)
    back = host.to("ingot").t()[1:].to("cpu", non_blocking=True)
    assert torch.equal(back.contiguous().view(torch.uint8), host.t()[1:].contiguous().view(torch.uint8))


def test_lazy_signs_survive_copies():
    host = torch.randn(3, dtype=torch.complex64)
    assert torch.equal(host.to("ingot").conj().cpu().resolve_conj(), host.conj())
    assert torch.equal(host.conj().to("ingot").clone().cpu(), host.conj())
    assert torch.equal(host.to("ingot").conj().imag.cpu(), -host.imag)


def write_through_views(x):
    x[1] = 0
    x[:, 2] += x[:, 1]
    x.t()[3:, ::2].mul_(2)
    x[2, 1:3] = torch.tensor([5, 6])
    x.diagonal().copy_(x[3, :4].clone())
    x[x > 1] = -1
    return x


@pytest.mark.parametrize(
    "function",
    [
        write_through_views,
        lambda x: x.t().contiguous().view(-1)[3:9:2] + 1,
        lambda x: x[1:, 1:].half() * x[:1, 1:].double(),
        lambda x: x[0].expand(3, 5).unfold(1, 2, 1).sum(-1),
        lambda x: x.t().relu().t().view(-1),
        lambda x: (2 - x, 2 / x, x * torch.tensor(3.0), x.long() // 2, x.pow(2), x.pow(3)),
        lambda x: torch.add(x, x, out=x.new_empty(0)),
        lambda x: torch.cat([x, x.flip(0)]).softmax(-1).max(1),
        lambda x: (x[x > 0], x.gt(0).nonzero(), x.masked_select(x < 0), x[torch.tensor([2, 0])]),
        lambda x: (x.sort(descending=True), x.topk(2), x.cumsum(0), x.std(), x.norm(), x.argmax()),
        lambda x: (torch.einsum("ij,kj->ik", x, x), torch.addcmul(x, x, x, value=2), x.isfinite()),
        lambda x: F.dropout(x, 0.25),
        lambda x: x.clone().resize_(30)[:20],
    ],
)
def test_operators_match_the_cpu(function):
    assert_matches_cpu(function, torch.randn(4, 5))


def test_values_reach_python():
    tensor = torch.tensor([[1.5, 2], [3, 4]], device="ingot")
    assert (tensor[1, 0].item(), tensor.t().tolist()) == (3, [[1.5, 3], [2, 4]])
    assert torch.equal(tensor, tensor.clone()) and torch.allclose(tensor, tensor + 1e-9)
    assert repr(tensor[0]) == "tensor([1.5000, 2.0000], device='ingot:0')"


def test_changing_numbers_compile_nothing_new(monkeypatch):
    x = torch.zeros(3, device="ingot")
    for step in (0.25, 0.5, 1.25):
        x.add_(step).clone().addcmul_(x, x, value=step)
    monkeypatch.setattr(_kernels.Kernel, "__init__", lambda *args: pytest.fail("a kernel was compiled"))
    assert x.add_(2.5).addcmul_(x, x, value=2.0).tolist() == [45.0] * 3


def test_a_missing_operator_warns_once():
    matrix = torch.randn(3, 3)
    with pytest.warns(ingot.torch.FallbackWarning, match="linalg_inv") as caught:
        for _ in range(2):
            assert_matches_cpu(torch.linalg.inv, matrix)
    assert len([warning for warning in caught if "linalg_inv" in str(warning.message)]) == 1
    assert caught[0].filename == __file__


def test_mistakes_get_errors():
    x = torch.ones(2, 3, device="ingot")
    with pytest.raises(RuntimeError, match="must match"):
        x + x.t()
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2, 3)
    with pytest.raises(RuntimeError, match="can't be cast"):
        x.long().add_(x)
    with pytest.raises(RuntimeError, match="range"):
        x[torch.tensor([2])]
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(2, 3).add_(1)


def test_an_error_in_backward_is_raised():
    class Broken(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: gradient + gradient[:2])

    with pytest.raises(RuntimeError, match="must match"):
        Broken.apply(torch.ones(3, device="ingot", requires_grad=True)).sum().backward()

    indices = torch.tensor([1], device="ingot")
    picked = torch.ones(3, device="ingot", requires_grad=True).index_select(0, indices)
    indices.data.fill_(9)
    with pytest.raises(RuntimeError, match="range"):
        picked.sum().backward()


def test_threads_share_kernels():
    totals = {}

    def count(number):
        total = torch.zeros(8, device="ingot")
        for _ in range(50):
            total += number
        totals[number] = total.sum().item()

    threads = [threading.Thread(target=count, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {number: 400 * number for number in range(4)}


def test_another_allocator_interface_is_noticed():
    header = "struct C10_API Allocator {\n// virtual no();\nvirtual ~Allocator();\nvirtual int added();\n};"
    assert _abi.virtual_methods(header) == ["~Allocator", "added"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_number_beside_half_precision_is_exact_whatever_came_before(dtype):
    x = torch.tensor([0.1, 1000, -3]).to(dtype)
    for function in (torch.mul, torch.div, torch.add, torch.floor_divide, F.leaky_relu):
        for number in (1e5, 1e-8, 1.001, 1e5):
            result = function(x.to("ingot"), number).cpu()
            torch.testing.assert_close(result, function(x, number), rtol=0, atol=0)


def test_copies_by_strides_address_the_storage():
    def by_strides(x):
        return torch.as_strided_copy(x.t(), [4], [2], 1), torch.as_strided_scatter(x.t(), x[0], [4], [2], 1)

    with pytest.warns(ingot.torch.FallbackWarning, match="as_strided_scatter"):
        assert_matches_cpu(by_strides, torch.arange(12.0).view(3, 4))
