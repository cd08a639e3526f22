"""Models that torchao has quantised, from export to result."""

import pytest
import torch
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    Int8WeightOnlyConfig,
    IntxWeightOnlyConfig,
    PerAxis,
    PerGroup,
    quantize_,
)

import ingot
from helpers import WrittenFile, assert_matches_eager

WIDTH = 256
TOKENS = torch.tensor([[3, 200, 17]])


def embedding_and_linear():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Embedding(WIDTH, WIDTH), torch.nn.Linear(WIDTH, WIDTH)).eval()


def is_layer(module, _name):
    return isinstance(module, torch.nn.Linear | torch.nn.Embedding)


@pytest.mark.parametrize(
    ("dtype", "granularity", "most_bytes_per_weight"),
    [(torch.int4, PerGroup(32), 0.75), (torch.int8, PerAxis(0), 1.1)],
    ids=["int4", "int8"],
)
def test_weights_stay_packed_on_the_device(path, device, dtype, granularity, most_bytes_per_weight):
    model = embedding_and_linear()
    quantize_(model, IntxWeightOnlyConfig(weight_dtype=dtype, granularity=granularity), is_layer)
    ingot.export(model, (TOKENS,), path)
    assert WrittenFile(path).kernels == []
    program = ingot.load(path, device)
    torch.testing.assert_close(program(TOKENS)[0], model(TOKENS), rtol=1e-4, atol=1e-4)
    assert program.method().device_bytes < 2 * WIDTH * WIDTH * most_bytes_per_weight


@pytest.mark.parametrize(
    "config",
    [Int8WeightOnlyConfig(), Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))],
    ids=["int8 weights", "int8 activations, int4 weights"],
)
def test_quantized_linear(path, device, config):
    model = embedding_and_linear()
    quantize_(model, config)
    ingot.export(model, (TOKENS,), path)
    assert WrittenFile(path).kernels == []
    assert_matches_eager(path, model, TOKENS, device=device)


def test_a_pt2e_graph(path, device):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(36, 5)]
    x = torch.randn(2, 3, 5, 5)
    quantizer = xnnpack.XNNPACKQuantizer().set_global(
        xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    )
    observed = prepare_pt2e(
        torch.export.export(torch.nn.Sequential(*layers).eval(), (x,)).module(), quantizer
    )
    observed(x)
    model = convert_pt2e(observed)
    ingot.export(model, (x,), path)
    assert WrittenFile(path).kernels == []
    assert_matches_eager(path, model, x, device=device)
