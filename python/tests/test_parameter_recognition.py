"""Each rule for static data and state, checked in the written file and by running it."""

import pytest
import torch
from torch import nn

import ingot
from helpers import WrittenFile, assert_matches_eager, module_of, random_parameter
from ingot.executorch import IngotPartitioner

pytestmark = [pytest.mark.oldest, pytest.mark.filterwarnings("ignore::ingot.NotDelegatedWarning")]
X = torch.randn(4, 16)


def export(model, path, calls=1):
    ingot.export(model, (X,), path)
    assert_matches_eager(path, model, X, calls=calls)
    return WrittenFile(path)


def test_parameters_buffers_and_lifted_constants_go_into_the_delegate(path):
    model = module_of(
        lambda self, x: (
            x * self.weight + self.buffer + self.scratch + self.plain + torch.tensor([1.5] * 16) + 2
        ),
        weight=random_parameter(16),
        buffer=torch.randn(16),
    )
    model.register_buffer("scratch", torch.randn(16), persistent=False)
    model.plain = torch.randn(16)
    file = export(model, path)
    assert (file.backends, file.kernels, file.argument_counts) == (["IngotBackend"], [], [2])
    assert [file.copies_of(t) for t in (model.weight, model.buffer, model.scratch, model.plain)] == [1] * 4


def test_get_attr_values_go_into_the_delegate(path):
    from executorch.exir import to_edge

    model = module_of(lambda self, x, y: x * y)
    edge = to_edge(torch.export.export(model, (X, X + 1)))
    module, scale = edge.exported_program().graph_module, torch.randn(4, 16)
    module.register_buffer("scale", scale)
    _, second, product, _ = module.graph.nodes
    with module.graph.inserting_before(product):
        attribute = module.graph.get_attr("scale")
    attribute.meta["val"] = second.meta["val"]
    product.replace_input_with(second, attribute)
    module.recompile()
    path.write_bytes(edge.to_backend(IngotPartitioner()).to_executorch().buffer)

    file = WrittenFile(path)
    assert (file.kernels, file.argument_counts, file.copies_of(scale)) == ([], [2], 1)
    torch.testing.assert_close(ingot.load(path, "cpu")(X, X)[0], X * scale)


def test_a_weight_that_views_a_larger_tensor_is_written_alone(path):
    large = torch.randn(32, 32)
    model = module_of(lambda self, x: x @ self.part * self.one, part=large[3:19, 8:24].T, one=large[1:2, 5])
    file = export(model, path)
    assert (file.copies_of(model.part), file.copies_of(large[31])) == (1, 0)


def test_an_unused_weight_is_not_written(path):
    model = module_of(lambda self, x: x + 1, unused=random_parameter(16), idle=torch.randn(16))
    file = export(model, path)
    assert file.copies_of(model.unused) == file.copies_of(model.idle) == 0


def test_a_weight_of_two_partitions_is_stored_once(path, sin_is_unsupported):
    model = module_of(lambda self, x: (x @ self.weight).sin() @ self.weight.T, weight=random_parameter(16, 8))
    file = export(model, path)
    assert (file.kernels, file.argument_counts, file.copies_of(model.weight)) == (["aten::sin"], [2, 2], 1)


def test_a_weight_of_two_partitions_is_on_the_device_once(path, sin_is_unsupported):
    model = module_of(
        lambda self, x: self.table[(self.table[x.argmax(1)][:, :16]).sin().argmax(1)][:, :16],
        table=random_parameter(16, 65536),
    )
    ingot.export(model, (X,), path)
    method = ingot.load(path, "cpu").method()
    method(X)
    assert model.table.nbytes <= method.device_bytes < 2 * model.table.nbytes


def test_a_weight_in_a_list_is_shared_like_any_other(path, sin_is_unsupported):
    model = module_of(
        lambda self, x: torch.cat([self.row, (x * self.row).sin()]) * 2, row=random_parameter(1, 16)
    )
    file = export(model, path)
    assert (file.argument_counts, file.copies_of(model.row)) == ([2, 2], 1)


def test_a_weight_of_two_methods_is_stored_once(path):
    model = module_of(lambda self, x: self.layer(x), layer=nn.Linear(16, 16))
    type(model).twice = lambda self, x: self.layer(self(x))
    ingot.export(model, {"forward": (X,), "twice": (X,)}, path)
    assert WrittenFile(path).copies_of(model.layer.weight) == 1
    assert WrittenFile(path, "twice").argument_counts == [2]
    torch.testing.assert_close(ingot.load(path, "cpu").method("twice")(X)[0], model.twice(X))


def test_a_weight_stays_available_to_an_undelegated_operator(path, sin_is_unsupported):
    model = module_of(lambda self, x: x * self.weight + self.weight.sin(), weight=random_parameter(16))
    file = export(model, path)
    assert (file.kernels, file.passes_constants()) == (["aten::sin"], False)


def test_a_returned_weight_stays_available(path):
    model = module_of(lambda self, x: (x * self.weight, self.weight), weight=random_parameter(16))
    file = export(model, path)
    assert (file.argument_counts, file.passes_constants()) == ([2], False)


def test_tied_weights_stay_tied_under_their_first_name(path):
    model = module_of(
        lambda self, x: self.second(self.first(x)), first=nn.Linear(16, 16), second=nn.Linear(16, 16)
    )
    model.second.weight = model.first.weight
    assert export(model, path).copies_of(model.first.weight) == 1
    model.first.weight.data = torch.randn(16, 16)
    assert_matches_eager(path, model, X, weights={"first.weight": model.first.weight})


def accumulate(self, x):
    self.total.add_(x)
    return self.total * 2


def test_a_mutated_buffer_lives_inside_its_delegate(path):
    model = module_of(accumulate, total=torch.randn(4, 16))
    file = export(model, path, calls=3)
    assert (file.kernels, file.argument_counts, file.copies_of(model.total)) == ([], [2], 1)


def test_a_buffer_that_starts_at_zero_takes_no_room(path):
    def forward(self, x):
        self.cache[:4, :16] += x
        return self.cache.sum(1) * 2

    file = export(module_of(forward, cache=torch.zeros(256, 256)), path, calls=2)
    assert len(file.bytes) < 16_000


def test_a_buffer_follows_its_reader_into_a_later_partition(path, sin_is_unsupported):
    def forward(self, x):
        self.count.add_(1)
        return (x * 2).sin() * self.count

    file = export(module_of(forward, count=torch.ones(1)), path, calls=3)
    assert (file.kernels, file.argument_counts) == (["aten::sin"], [2, 2])


def read_then_count(self, x):
    result = x + self.total
    self.total.copy_((self.total + 1).tanh() + x)
    return result


def update_across_partitions(self, x):
    self.total.copy_((self.total + x).sin() + self.total)
    return self.total + 1


def return_the_buffer(self, x):
    return self.total.add_(x)


@pytest.mark.parametrize("forward", [read_then_count, update_across_partitions, return_the_buffer])
def test_a_buffer_keeps_its_meaning_wherever_it_lives(path, sin_is_unsupported, forward):
    export(module_of(forward, total=torch.randn(4, 16)), path, calls=3)


def test_a_delegate_that_only_updates_a_buffer_is_kept(path, sin_is_unsupported):
    def forward(self, x):
        result = (x * 2).sin()
        self.total.add_(result)
        return result

    assert len(export(module_of(forward, total=torch.zeros(4, 16)), path).backends) == 2


def test_partitions_form_no_cycle(path, sin_is_unsupported):
    def forward(self, x):
        first = x * 2
        second = first.sin() + first
        return second.sin() * second + first

    file = export(module_of(forward), path)
    assert (len(file.backends), file.kernels) == (3, ["aten::sin"] * 2)


def test_a_partition_that_only_moves_data_is_not_made(path, sin_is_unsupported):
    file = export(module_of(lambda self, x: x.T.sin() * 2), path)
    assert (len(file.backends), file.kernels) == (1, ["aten::permute_copy", "aten::sin"])
