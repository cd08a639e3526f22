import inspect

import pytest
import torch
from torch import nn
from torch.export import Dim

import ingot
from helpers import WrittenFile, assert_matches_eager, module_of, run_python
from ingot.executorch import IngotPartitioner

pytestmark = [pytest.mark.oldest, pytest.mark.filterwarnings("error::ingot.NotDelegatedWarning")]
X = torch.randn(4, 16)


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8)).eval()


def attention_block():
    def forward(self, x):
        heads = self.projection(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.rms(attended.transpose(1, 2).flatten(2))

    return module_of(forward, norm=nn.LayerNorm(16), projection=nn.Linear(16, 48), rms=nn.RMSNorm(16))


def test_a_network_becomes_one_delegate(path, device):
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    ).eval()
    image = torch.randn(2, 3, 10, 10)
    assert ingot.export(model, image, path) == []
    file = WrittenFile(path)
    assert (file.backends, file.kernels, file.argument_counts) == (["IngotBackend"], [], [2])
    assert_matches_eager(path, model, image, device=device)


def test_linear_attention_and_norms_stay_whole(path):
    model, x = attention_block(), torch.randn(2, 5, 16)
    ingot.export(model, (x,), path)
    content = path.read_bytes()
    for name in (b"linear", b"scaled_dot_product_attention", b"layer_norm", b"rms_norm"):
        assert b"aten::" + name in content
    assert b"softmax" not in content
    assert_matches_eager(path, model, x)


def test_dynamic_shapes(path, device):
    model = attention_block()
    dims = ({0: Dim("batch", max=4), 1: Dim("length", max=32)},)
    ingot.export(model, (torch.randn(2, 5, 16),), path, dynamic_shapes=dims)
    assert WrittenFile(path).kernels == []
    for batch, length in [(1, 1), (3, 7), (4, 32)]:
        assert_matches_eager(path, model, torch.randn(batch, length, 16), device=device)
    with pytest.raises(ingot.BadInputError, match="33"):
        ingot.load(path, device)(torch.randn(1, 33, 16))


def test_a_dynamic_size_passes_between_partitions(path, sin_is_unsupported):
    model = module_of(lambda self, x: ((x * 2).sin() + 1).reshape(x.shape[0] * 2, 8))
    with pytest.warns(ingot.NotDelegatedWarning, match="1 call"):
        ingot.export(model, (X,), path, dynamic_shapes=({0: Dim("rows", max=8)},))
    assert_matches_eager(path, model, torch.randn(7, 16))


def test_a_position_read_from_a_tensor(path):
    def forward(self, x, position):
        start = position.item()
        torch._check(start >= 0)
        torch._check(start <= 2)
        return x.narrow(0, start, 2) * 2

    model = module_of(forward)
    ingot.export(model, (X, torch.tensor(1)), path)
    assert WrittenFile(path).kernels == []
    assert_matches_eager(path, model, X, torch.tensor(2))


def test_cond_is_part_of_the_delegate(path):
    model = module_of(
        lambda self, x: torch.cond(x.sum() > 0, lambda y: self.layer(y), lambda y: y.cos(), (x,)) + 1,
        layer=nn.Linear(16, 16),
    )
    ingot.export(model, (X,), path)
    file = WrittenFile(path)
    assert (file.kernels, file.argument_counts) == ([], [2])
    program = ingot.load(path, "cpu")
    torch.testing.assert_close(program(X.abs())[0], model.layer(X.abs()) + 1)
    torch.testing.assert_close(program(-X.abs())[0], X.cos() + 1)


def test_while_loop_is_part_of_the_delegate(path):
    def forward(self, x, turns):
        return torch.while_loop(
            lambda n, a, b: n > 0, lambda n, a, b: (n - 1, b * 1, a + b), (turns, x, x * 2)
        )[2]

    ingot.export(module_of(forward), (X, torch.tensor(1)), path)
    assert WrittenFile(path).kernels == []
    program = ingot.load(path, "cpu")
    for turns, factor in [(0, 2), (3, 8)]:
        torch.testing.assert_close(program(X, torch.tensor(turns))[0], X * factor)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types(path, dtype):
    model = mlp().to(dtype)
    ingot.export(model, (X.to(dtype),), path)
    assert_matches_eager(path, model, X.to(dtype), tolerance=max(2 * torch.finfo(dtype).eps, 1e-12))


def test_channels_last(path):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()).to(memory_format=torch.channels_last).eval()
    image = torch.randn(2, 3, 6, 6).contiguous(memory_format=torch.channels_last)
    ingot.export(model, image, path)
    assert_matches_eager(path, model, image)


def test_precision_reaches_the_file(path, tmp_path):
    model = mlp()
    ingot.export(model, X, path, precision="fp16")
    specs = WrittenFile(path).plan.delegates[0].compile_specs
    assert [bytes(spec.value) for spec in specs if spec.key == "precision"] == [b"fp16"]
    with pytest.raises(ingot.BadInputError, match="one of default, fp32"):
        ingot.export(model, X, tmp_path / "other.pte", precision="half")


def test_external_weights(path):
    model, other = mlp(), mlp()
    ingot.export(model, X, path, external_weights=True)
    assert sorted(file.name for file in path.parent.iterdir()) == ["model.ptd", "model.pte"]
    assert WrittenFile(path).copies_of(model[0].weight) == 0
    assert_matches_eager(path, model, X, data=path.with_suffix(".ptd"))
    assert_matches_eager(path, other, X, weights=other.state_dict())
    with pytest.raises(ingot.BadInputError, match=r"\.ptd"):
        ingot.load(path, "cpu")(X)


def test_to_backend_after_to_edge(path):
    from executorch.exir import to_edge

    model, x = attention_block(), torch.randn(2, 5, 16)
    path.write_bytes(
        to_edge(torch.export.export(model, (x,))).to_backend(IngotPartitioner()).to_executorch().buffer
    )
    assert WrittenFile(path).argument_counts == [2]
    assert_matches_eager(path, model, x)


def test_another_backend_keeps_its_share(path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(
        module_of(lambda self, x: self.layer(x).cumsum(0), layer=nn.Linear(16, 4)), (X,)
    )
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner(), IngotPartitioner()])
    path.write_bytes(edge.to_executorch().buffer)
    assert WrittenFile(path).backends == ["XnnpackBackend", "IngotBackend"]


@torch.library.custom_op("ingot_test::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


opaque.register_fake(lambda x: torch.empty_like(x))
LIBRARY = torch.library.Library("ingot_test", "FRAGMENT")
LIBRARY.define("opaque.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")


class WithCustomOperator(nn.Module):
    def forward(self, x):
        return opaque(x * 2) + 1


def test_the_report_names_operator_line_and_reason(path):
    with pytest.warns(ingot.NotDelegatedWarning, match="1 call was not delegated") as caught:
        (call,) = ingot.export(WithCustomOperator(), X, path)
    line = inspect.getsourcelines(WithCustomOperator.forward)[1] + 1
    assert (call.operator, call.source) == ("ingot_test::opaque", f"{__file__}:{line}")
    assert f"ingot_test::opaque at {call.source}: {call.reason}" in str(caught[0].message)
    assert [warning.filename for warning in caught] == [__file__]
    assert WrittenFile(path).kernels == ["ingot_test::opaque"]


def test_support_depends_on_the_dtype(path):
    model = module_of(lambda self, x, z: (x * x, z * z))
    with pytest.warns(ingot.NotDelegatedWarning, match="aten::mul: a complex tensor would enter"):
        assert len(ingot.export(model, (X, torch.ones(2, dtype=torch.complex64)), path)) == 1
    assert b"IngotBackend" in path.read_bytes()


def test_a_failed_export_leaves_the_old_file(path):
    path.write_bytes(b"old")
    with pytest.raises(ingot.UnsupportedError, match="ingot_test::opaque at"):
        ingot.export(WithCustomOperator(), X, path, require_full_delegation=True)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_bad_arguments(path):
    with pytest.raises(ingot.BadInputError, match="does not exist"):
        ingot.export(mlp(), X, path / "inner.pte")
    with pytest.raises(ingot.BadInputError, match="has no method 'input'"):
        ingot.export(mlp(), {"input": X}, path)
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        ingot.export(torch.relu, X, path)


def test_importing_and_exporting_are_silent_and_leave_logging_alone(path):
    process = run_python(
        """
import logging, sys, ingot
assert "torch" not in sys.modules
import torch
root = logging.getLogger()
before = root.level, list(root.handlers)
class Model(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) * self.count.add_(1)
model = Model(2, 2)
model.register_buffer("count", torch.zeros(1))
ingot.export(model, torch.ones(1, 2), sys.argv[1], external_weights=True)
assert (root.level, root.handlers) == before
""",
        path,
    )
    assert process.stdout + process.stderr == ""
