"""Files that were delegated to XNNPACK, against ExecuTorch's own runtime."""

import subprocess

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import ingot
import ingot.executorch
from bench.miniatures import catalog
from helpers import BUILD, WrittenFile, module_of, run_program
from xnnpack_flow import assert_agrees, lower, run_in_executorch, with_int4_weights, with_pt2e

# A rounding that falls the other way moves a quantised value by one of its 255 steps.
QUANTISED = 0.01


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def functions(self, x, y):
    positive = x.abs() + 1
    unary = (torch.sigmoid, torch.floor, torch.ceil, torch.neg, torch.tanh, torch.exp, torch.sin, torch.cos)
    activations = (functional.hardswish, functional.gelu, functional.relu, functional.relu6)
    return (
        *(function(x) for function in unary + activations),
        *(function(positive) for function in (torch.sqrt, torch.rsqrt, torch.log, torch.square)),
        *(function(x, y) for function in (torch.add, torch.sub, torch.mul, torch.minimum, torch.maximum)),
        y / positive,
        (x + y).relu(),
        x.clamp(-0.5, 0.25),
        x.softmax(-1),
        functional.leaky_relu(x, 0.2),
        functional.elu(x, 0.7),
        functional.gelu(x, approximate="tanh"),
    )


def movements(self, x, y):
    x = x + 1
    return (
        x.permute(2, 0, 1).reshape(5, -1) * 2,
        x[:, 1:3] * 2,
        functional.pad(x, (1, 2, 0, 3), value=1.5),
        *(torch.cat([x * factor for factor in range(2, 2 + count)], 1) for count in (2, 3, 4, 5)),
        torch.bmm(x, x.transpose(1, 2)),
        x.clone() + y,
    )


def images(self, x):
    return (
        *(layer(x) for layer in self.layers),
        x.mean((2, 3), keepdim=True),
        x.amax(2, keepdim=True),
        functional.interpolate(x, (13, 7), mode="bilinear"),
        functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
    )


def image_layers():
    return nn.ModuleList(
        [
            nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2)),
            nn.Conv2d(4, 6, 3, groups=2, bias=False),
            nn.Conv2d(4, 8, 3, groups=4, padding=1),
            nn.ConvTranspose2d(4, 6, (3, 2), stride=2, padding=(1, 0)),
            nn.ConvTranspose2d(4, 6, 3, groups=2),
            nn.MaxPool2d(3, 2, 1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            nn.PReLU(4),
            nn.BatchNorm2d(4),
        ]
    )


def small_cnn():
    layers = [
        nn.Conv2d(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.ReLU6(),
        nn.MaxPool2d(2),
    ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)).eval()


def small_mlp(width=64):
    return nn.Sequential(nn.Linear(width, 96), nn.GELU(), nn.Linear(96, 10, bias=False)).eval()


def check(model, inputs, path, device, tolerance=1e-4):
    assert lower(model, inputs, path)
    assert_agrees(path, inputs, device, tolerance)


@pytest.mark.oldest
@pytest.mark.parametrize("forward", [functions, movements])
def test_nodes_without_weights(forward, path, device):
    check(module_of(forward), (torch.randn(2, 4, 5), torch.randn(4, 1)), path, device)


def test_layers_on_images(path, device):
    check(module_of(images, layers=image_layers()), (torch.randn(2, 4, 9, 11),), path, device)


def test_channels_last_arguments(path, device):
    x = torch.randn(2, 3, 8, 6).contiguous(memory_format=torch.channels_last)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval()
    assert lower(model, (x,), path)
    assert_agrees(path, (x,), device, expected=[model(x).detach()])


def test_half_precision(path, device):
    check(small_mlp().half(), (torch.randn(3, 64).half(),), path, device, 5e-3)


@pytest.mark.oldest
@pytest.mark.parametrize("per_channel", [False, True])
def test_static_int8(per_channel, path, device):
    inputs = (torch.randn(2, 3, 12, 12),)
    check(with_pt2e(small_cnn(), inputs, is_per_channel=per_channel), inputs, path, device, QUANTISED)


def test_dynamic_int8(path, device):
    inputs = (torch.randn(2, 3, 64),)
    check(with_pt2e(small_mlp(), inputs, is_per_channel=True, is_dynamic=True), inputs, path, device, 2e-3)


@pytest.mark.oldest
@pytest.mark.parametrize("group_size", [32, None])
def test_int4_weights(group_size, path, device):
    check(with_int4_weights(small_mlp(), group_size), (torch.randn(2, 3, 64),), path, device, 2e-3)


def test_int4_rows_of_odd_length(path, device):
    """Against eager, because XNNPACK itself misreads what ExecuTorch writes for these."""
    inputs = (torch.randn(3, 33),)
    model = with_pt2e(
        small_mlp(33), inputs, is_per_channel=True, is_dynamic=True, weight_qmin=-8, weight_qmax=7
    )
    assert lower(model, inputs, path)
    assert_agrees(path, inputs, device, 2 * QUANTISED, [model(*inputs)])


def test_int4_weights_stay_packed(path):
    x = torch.randn(1, 1024)
    lower(with_int4_weights(nn.Sequential(nn.Linear(1024, 1024)), 32), (x,), path)
    (method := ingot.load(path, "cpu").method())(x)
    assert method.device_bytes < 1024 * 1024


def test_dynamic_shapes(path, device):
    shapes = ({0: torch.export.Dim("batch", max=8), 2: 2 * torch.export.Dim("half", min=4, max=16)},)
    assert lower(small_cnn(), (torch.randn(2, 3, 12, 12),), path, shapes)
    for batch, height in [(8, 32), (1, 8), (3, 14)]:
        assert_agrees(path, (torch.randn(batch, 3, height, 12),), device)


def test_external_weights(path):
    model, x = small_mlp(), torch.randn(3, 64)
    lower(model, (x,), path, external_weights=True)
    with pytest.raises(ingot.BadInputError, match="stored outside the program"):
        ingot.load(path, "cpu")(x)
    data, migrated = path.with_suffix(".ptd"), path.with_name("migrated.pte")
    run_program("ingot", "migrate", "--xnnpack", "--data", data, path, migrated)
    for program in (path, migrated):
        torch.testing.assert_close(ingot.load(program, "cpu", data=data)(x)[0], model(x))


def test_migration_needs_the_flag_and_gives_a_file_for_both_runtimes(path):
    inputs = (torch.randn(2, 3, 12, 12),)
    lower(with_pt2e(small_cnn(), inputs, is_per_channel=True), inputs, path)
    migrated = path.with_name("migrated.pte")
    refused = subprocess.run([BUILD / "ingot", "migrate", path, migrated], capture_output=True, text=True)
    assert (refused.returncode, "--xnnpack" in refused.stderr, migrated.exists()) == (2, True, False)

    assert "XNNPACK delegate" in run_program("ingot", "migrate", "--xnnpack", path, migrated).stdout
    assert set(WrittenFile(migrated).backends) == {"IngotBackend"}
    assert_agrees(migrated, inputs, "cpu", QUANTISED, run_in_executorch(path, inputs))
    ingot.executorch.register_runtime()
    assert_agrees(path, inputs, "cpu", 1e-6, run_in_executorch(migrated, inputs))


def test_the_model_can_be_recovered(path):
    x = torch.randn(2, 64)
    lower(with_int4_weights(small_mlp(), 32), (x,), path)
    recovered = ingot.to_exported_program(path).module()(x)
    assert_agrees(path, (x,), "cpu", 2e-3, list(recovered) if isinstance(recovered, tuple) else [recovered])


ARCHITECTURES = [
    *(
        ("torchvision/" + name, None)
        for name in ("resnet18", "mobilenet_v3_small", "squeezenet1_1", "googlenet")
    ),
    *(("transformers/" + name, None) for name in ("bert", "vit", "wav2vec2", "t5")),
    *(("torchvision/" + name, "int8") for name in ("resnet18", "squeezenet1_1", "mnasnet0_5")),
    *(("transformers/" + name, "8da4w") for name in ("llama", "qwen3")),
]


@pytest.mark.large(listed=False)
@pytest.mark.parametrize(("name", "recipe"), ARCHITECTURES)
def test_whole_models(name, recipe, path):
    network, given = catalog()[name]()
    names = [key for key, value in given.items() if isinstance(value, torch.Tensor)]

    def forward(self, *inputs):
        return tree_leaves(self.network(**(given | dict(zip(names, inputs, strict=True)))))[0]

    model, inputs = module_of(forward, network=network), tuple(given[key] for key in names)
    model = with_pt2e(model, inputs, is_per_channel=True) if recipe == "int8" else model
    model = with_int4_weights(model, 32) if recipe == "8da4w" else model
    assert lower(model, inputs, path)
    expected = run_in_executorch(path, inputs)
    for device in sorted(found.name for found in ingot.devices() if found.available):
        try:
            assert_agrees(path, inputs, device, 3 * QUANTISED if recipe else 1e-4, expected)
        except ingot.UnsupportedError as error:
            if "driver allows" not in str(error):
                raise
            pytest.skip(f"{device}: {error}")
