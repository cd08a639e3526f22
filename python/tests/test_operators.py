"""Operators for which PyTorch has no OpInfo samples, against their own eager kernels."""

import builtins
import math
import operator
import re
from importlib.resources import files

import executorch.exir.passes._quant_patterns_and_replacements
import executorch.exir.passes.executorch_prim_ops_registry
import executorch.extension.llm.custom_ops.custom_ops  # noqa: F401
import pytest
import torch
import torchao.quantization.quant_primitives  # noqa: F401

from operator_check import RecordedCall, difference, run_calls, table_entry

aten, llama, prim = torch.ops.aten, torch.ops.llama, torch.ops.executorch_prim
quantized, torchao_ops = torch.ops.quantized_decomposed, torch.ops.torchao
call = RecordedCall.of


@pytest.fixture(autouse=True)
def seeded():
    torch.default_generator.manual_seed(0)


def check(device, *calls):
    for made, results in zip(calls, run_calls(calls, device), strict=True):
        assert not isinstance(results, Exception), f"{made}: {results}"
        assert difference(results, made.expected) is None, made


def integers(*shape, low=-128, high=128, dtype=torch.int8):
    return torch.randint(low, high, shape, dtype=dtype)


def scales(*shape):
    return torch.rand(shape) / 50 + 0.01


def test_every_portable_kernel_is_in_the_table():
    listed = files("executorch") / "kernels/portable/functions.yaml"
    names = re.findall(r"^- (?:op|func): ([\w:]+)\.?(\w*)", listed.read_text(), re.MULTILINE)
    assert len(names) > 190
    assert [n for n, overload in names if not table_entry(n if "::" in n else f"aten::{n}", overload)] == []


def test_every_prim_operator_is_in_the_table():
    names = {
        name.split(".")[0] for name in torch._C._dispatch_get_all_op_names() if "executorch_prim" in name
    }
    assert len(names) > 15
    assert [name for name in names if not table_entry(name, "Scalar")] == []


@pytest.mark.parametrize("rows", [1, 3])
def test_attention_over_a_cache(device, rows):
    query, key, value = torch.randn(2, rows, 4, 8), torch.randn(2, rows, 2, 8), torch.randn(2, rows, 2, 8)
    keys, values = torch.randn(2, 10, 2, 8), torch.randn(2, 10, 2, 8)
    mask = torch.where(torch.rand(rows, 10) < 0.7, torch.randn(rows, 10), -torch.inf)
    check(
        device,
        call(llama.custom_sdpa.default, query, keys, values, 4, None, 0.0, True),
        call(llama.custom_sdpa.default, query, keys, values, 4, None, 0.0, False, 0.2),
        call(llama.custom_sdpa.default, query, keys, values, 4, mask),
        call(llama.sdpa_with_kv_cache.default, query, key, value, keys, values, 5, rows, None, 0.0, True),
    )


@pytest.mark.parametrize("heads_first", [False, True])
def test_attention_over_a_quantized_cache(device, heads_first):
    shapes = [(1, heads, n, 8) if heads_first else (1, n, heads, 8) for n, heads in [(2, 4), (9, 2), (9, 2)]]
    tensors = [integers(*shape, low=-40, high=40) for shape in shapes]
    parameters = [
        p for shape in shapes for p in (integers(*shape[:3], 1, low=-4, high=4), scales(*shape[:3], 1))
    ]
    check(
        device,
        call(
            llama.custom_quantized_sdpa.default, *tensors, 3, None, 0.0, True, None, *parameters, heads_first
        ),
    )


def test_cache_updates(device):
    update, cache = torch.randn(2, 3, 2, 4), torch.randn(2, 7, 2, 4)
    calls = [
        call(llama.update_cache.default, update, cache, 2),
        call(llama.update_cache_with_indices.default, update, cache, 0, torch.tensor([[6, 0, 1], [2, 5, 3]])),
    ]
    for made in calls:
        made.expected[0].zero_()  # a placeholder, which ExecuTorch leaves uninitialised
    check(device, *calls)


def test_quantize_and_dequantize(device):
    x, q, int8 = torch.randn(3, 4, 16), integers(3, 4, 16), (-128, 127, torch.int8)
    scale, zero = torch.tensor(0.02), torch.tensor(3)
    channel = (scales(4), integers(4, low=-5, high=5, dtype=torch.int64), 1)
    token = (scales(3, 4, 1), integers(3, 4, 1, low=-5, high=5, dtype=torch.int64))
    group = (scales(4, 2), integers(4, 2, low=-5, high=5).float())
    check(
        device,
        call(quantized.quantize_per_tensor.default, x, 0.01, 3, 0, 255, torch.uint8),
        call(quantized.quantize_per_tensor.tensor, x.half(), scale, zero, *int8),
        call(quantized.quantize_per_channel.default, x, *channel, *int8),
        call(quantized.quantize_per_token.default, x, *token, *int8),
        call(quantized.quantize_per_channel_group.default, x[0], *group, -8, 7, torch.int8, 8),
        call(quantized.dequantize_per_tensor.default, q, 0.01, 3, *int8),
        call(quantized.dequantize_per_tensor.tensor, q, scale, zero, *int8, out_dtype=torch.float16),
        call(quantized.dequantize_per_channel.default, q, *channel, *int8),
        call(quantized.dequantize_per_channel.default, q, scales(3), None, 0, *int8),
        call(quantized.dequantize_per_token.default, q, *token, *int8, torch.float32),
        call(quantized.dequantize_per_channel_group.default, q[0], *group, *int8, 8, torch.float32),
    )


def test_choosing_scales(device):
    x = torch.randn(3, 4, 16)
    check(
        device,
        call(quantized.choose_qparams.tensor, x, -128, 127, 1e-5, torch.int8),
        call(quantized.choose_qparams_symmetric.tensor, x, 0, 255, 1e-5, torch.uint8),
        call(quantized.choose_qparams_per_token.default, x, torch.int8),
        call(quantized.choose_qparams_per_token_asymmetric.default, x, torch.int8),
    )


@pytest.mark.parametrize("mapping", ["SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR", "ASYMMETRIC"])
@pytest.mark.parametrize("block", [[1, 8], [1, 32], [6, 32], [2, 1]], ids=str)
def test_affine_quantization(device, mapping, block):
    x = torch.randn(6, 32)
    choose = call(
        torchao_ops.choose_qparams_affine.default,
        x,
        mapping,
        block,
        torch.int8,
        -8,
        7,
        None,
        None,
        torch.int8,
    )
    quantize = call(torchao_ops.quantize_affine.default, x, block, *choose.expected, torch.int8, -8, 7)
    back = (*quantize.expected, block, *choose.expected, torch.int8, -8, 7, torch.float32)
    check(device, choose, quantize, call(torchao_ops.dequantize_affine.default, *back))


def test_quantized_embeddings(device):
    indices, packed = torch.tensor([[4, 0], [2, 4]]), integers(5, 8, low=0, high=256, dtype=torch.uint8)
    check(
        device,
        call(quantized.embedding_byte.default, integers(5, 8), scales(5), None, -128, 127, indices),
        call(
            quantized.embedding_byte.default, integers(5, 8), scales(5, 2), scales(5, 2), -128, 127, indices
        ),
        call(quantized.embedding_4bit.dtype, packed, scales(5, 4), None, -8, 7, indices, dtype=torch.float16),
        call(quantized.embedding_2bit.default, packed, scales(5, 2), None, -2, 1, indices),
    )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("stride", "dilation", "groups"), [(1, 1, 1), (2, 1, 2), (3, 2, 2)])
def test_convolution_backward(device, transposed, stride, dilation, groups):
    x, weight = torch.randn(2, 4, 9, 8), torch.randn(4, 4 // groups, 3, 2) / 4
    geometry = (
        [stride] * 2,
        [1, 0],
        [dilation] * 2,
        transposed,
        [stride - 1, 0] if transposed else [0, 0],
        groups,
    )
    gradient = torch.randn_like(aten.convolution(x, weight, None, *geometry)) / 4
    check(device, call(aten.convolution_backward.default, gradient, x, weight, [4], *geometry, [True] * 3))


def test_overloads_without_samples(device):
    x, image = torch.randn(2, 8, 9), torch.randn(1, 2, 9, 7)
    channels = (torch.randn(8), torch.randn(8), torch.randn(8), torch.rand(8) + 0.5)
    check(
        device,
        call(aten.col2im.default, x, [4, 4], [2, 2], [1, 1], [0, 1], [1, 2]),
        call(aten._upsample_bicubic2d_aa.default, image, [4, 11], False),
        call(aten._native_batch_norm_legit_no_training.default, x, *channels, 0.1, 1e-3),
        call(aten._native_batch_norm_legit_functional.default, x, *channels, True, 0.1, 1e-3),
        call(aten.split_copy.Tensor, x, 4, -1),
        call(aten.view_copy.dtype, integers(3, 4), torch.uint8),
    )


class NumberCall(RecordedCall):
    """The prim operators stand for Python's own, and their eager kernels take only symbolic numbers."""

    def run_eagerly(self, arguments):
        name = self.name.split("::")[1].removeprefix("sym_")
        function = next(getattr(home, name) for home in (operator, math, builtins) if hasattr(home, name))
        return [function(*arguments.values())]


def test_arithmetic_on_numbers():
    binary = ["add", "sub", "mul", "floordiv", "truediv", "mod", "sym_min", "sym_max"]
    binary += ["eq", "lt", "le", "gt", "ge"]
    unary = ["neg", "ceil", "round", "trunc", "sym_float"]
    cases = [(name, pair) for name in binary for pair in [(-7, 2), (7, -2), (3, 3)]]
    cases += [(name, [number]) for name in unary for number in (-2.5, 3.5, 4)]
    check("interpreter", *(NumberCall.of(getattr(prim, name).Scalar, *numbers) for name, numbers in cases))
