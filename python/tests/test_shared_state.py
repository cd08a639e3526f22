"""Methods of one file that have mutable buffers in common."""

import copy

import pytest
import torch
from executorch import exir
from executorch.exir.passes import MemoryPlanningPass

import ingot
from helpers import WrittenFile, module_of
from ingot.executorch import IngotPartitioner, _tracing

X = torch.arange(4.0)


def tally(**methods):
    """`add` changes `total`, `forward` only reads it, `set` only writes it, and `take` returns it."""

    def add(self, x):
        return self.total.add_(x) * self.calls.add_(1)

    def overwrite(self, x):
        self.total.copy_(x * 3)
        return x + 1

    def fetch(self, x):
        return self.total.sub_(x)

    model = module_of(lambda self, x: x + self.total, total=torch.ones(4), calls=torch.zeros(1))
    for name, method in ({"add": add, "set": overwrite, "take": fetch} | methods).items():
        setattr(type(model), name, method)
    return model


METHODS = dict.fromkeys(["forward", "add", "set", "take"], X)


def assert_shares(method_named, model, names=("forward", "add", "take", "add", "set", "forward")):
    eager, methods = copy.deepcopy(model), {name: method_named(name) for name in names}
    for name in names:
        expected = getattr(eager, name)(X)
        outputs = methods[name](X)
        if expected is not None:
            torch.testing.assert_close(outputs[0], expected)


def in_executorch(path, **options):
    from executorch.runtime import Runtime

    ingot.executorch.register_runtime()
    program = Runtime.get().load_program(path, **options)
    return lambda name: lambda x, method=program.load_method(name): method.execute([x])  # noqa: B008


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "model.pte"
    ingot.export(tally(), METHODS, path)
    return path


@pytest.mark.oldest
def test_the_methods_of_a_program_share_until_reset(shared):
    program = ingot.load(shared, "cpu")
    assert_shares(program.method, tally())
    program.reset_state()
    assert_shares(program.method, tally())


def test_the_buffer_lives_in_the_delegates(shared, device):
    for name in METHODS:
        assert (WrittenFile(shared, name).kernels, WrittenFile(shared, name).argument_counts) == ([], [2])
    assert_shares(ingot.load(shared, device).method, tally())


def test_other_instances_start_afresh(shared):
    program = ingot.load(shared, "cpu")
    program.method("add")(X)
    assert_shares(program.new_instance().method, tally())
    torch.testing.assert_close(program.new_method("forward")(X)[0], X + 1)
    torch.testing.assert_close(program(X)[0], 2 * X + 1)


def test_each_program_in_executorch_has_one_state(shared):
    first, second = in_executorch(shared), in_executorch(shared)
    assert_shares(first, tally())
    assert_shares(second, tally())


def test_sharing_in_executorch_with_a_data_file(path):
    model = tally(forward=lambda self, x: x * torch.tensor([1.0, 2, 3, 4]) + self.total)
    ingot.export(model, METHODS, path, external_weights=True)
    assert_shares(in_executorch(path, data_path=path.with_suffix(".ptd")), model)


def test_a_buffer_that_no_delegate_can_hold_is_shared_by_executorch(path):
    def clear(self, x):
        self.total.mul_(x)

    model, names = tally(clear=clear), ("forward", "add", "clear", "forward")
    ingot.export(model, dict.fromkeys(names, X), path)
    assert_shares(ingot.load(path, "cpu").method, model, names)
    assert_shares(in_executorch(path), model, names)

    programs = _tracing.made_ready(_tracing.trace_methods(model, {"clear": X}, {}, {}), {})
    with pytest.raises(ingot.UnsupportedError, match="total cannot live inside one delegate"):
        exir.to_edge_transform_and_lower(programs, partitioner=[IngotPartitioner(shared_buffers=["total"])])


def test_the_partitioner_shares_only_what_it_is_told_to(path):
    programs = _tracing.made_ready(_tracing.trace_methods(tally(), {"forward": X, "add": X}, {}, {}), {})
    edge = exir.to_edge_transform_and_lower(programs, partitioner=[IngotPartitioner()])
    program = ingot.load(edge.to_executorch().buffer, "cpu")
    program.method("add")(X)
    torch.testing.assert_close(program(X)[0], X + 1)


def test_a_file_without_delegates_that_asks_for_sharing(device):
    model = tally()
    model.total.zero_()
    config = exir.ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True))
    content = (
        exir.to_edge(_tracing.made_ready(_tracing.trace_methods(model, METHODS, {}, {}), {}))
        .to_executorch(config)
        .buffer
    )
    program = ingot.load(content, device)
    assert_shares(program.method, model)
    assert_shares(program.new_instance().method, model)
