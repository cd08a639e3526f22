"""The ranges of dynamic dims reach the file, and a call that breaks the export's assumptions is refused."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import ingot
from helpers import assert_matches_eager, export_with_partitioner, module_of

pytestmark = [pytest.mark.filterwarnings("ignore::ingot.NotDelegatedWarning")]
either_way = pytest.mark.parametrize(
    "export", [ingot.export, export_with_partitioner], ids=["export", "partitioner"]
)


def ones(*shapes):
    return [torch.ones(shape) for shape in shapes]


def related():
    """`y` is read only for its size, and `z` only by a call that may stay outside the delegates."""
    model = module_of(lambda self, x, y, z: (x.sum(1) / x.size(1) * y.size(0), z.sin().sum()))
    rows = Dim("rows", min=3, max=8)
    return model, ones((4, 6), 4, 5), ({0: rows}, {0: rows}, {0: 2 * Dim("pairs", max=5) + 1})


BROKEN = {
    r"dim 1 of input 0 \(x\) is 3, but export fixed it at 6": ones((4, 3), 4, 5),
    r"dim 0 of input 0 \(x\) is 2, .* rows must be at least 3": ones((2, 6), 2, 5),
    r"dim 0 of input 1 \(y\) is 8, but must equal rows, and rows is 4 from dim 0 of input 0": ones(
        (4, 6), 8, 5
    ),
    r"dim 0 of input 2 \(z\) is 4, but was exported as 2 \* pairs \+ 1, .* whole number": ones((4, 6), 4, 4),
}


@pytest.mark.oldest
@either_way
def test_a_broken_rule_is_named(path, export, sin_is_unsupported):
    model, inputs, dims = related()
    export(model, inputs, path, dynamic_shapes=dims)
    for shapes in [((3, 6), 3, 1), ((8, 6), 8, 11)]:
        assert_matches_eager(path, model, *ones(*shapes))
    program = ingot.load(path, "cpu")
    for message, inputs in (BROKEN | {"is 9, .* rows must be at most 8": ones((9, 6), 9, 5)}).items():
        with pytest.raises(ingot.BadInputError, match=message):
            program(*inputs)


@pytest.mark.oldest
def test_a_guard_of_the_trace_is_kept(path):
    model = module_of(lambda self, x, y: x.reshape(-1, 4) * (2 if y.size(0) > x.size(0) else 3))
    ingot.export(
        model, ones(8, 11), path, dynamic_shapes=({0: Dim.DYNAMIC(max=20)}, {0: Dim.DYNAMIC(max=30)})
    )
    assert_matches_eager(path, model, *ones(12, 13))
    program = ingot.load(path, "cpu")
    with pytest.raises(
        ingot.BadInputError, match=r"assumed that x.size\(0\) % 4 == 0, but x.size\(0\) is 10 from dim 0"
    ):
        program(*ones(10, 11))
    with pytest.raises(ingot.BadInputError, match=r"assumed that x.size\(0\) < y.size\(0\)"):
        program(*ones(12, 12))


def test_a_method_that_only_moves_data_is_checked_too(path):
    ingot.export(
        module_of(lambda self, x: x.t().squeeze()), ones((4, 6)), path, dynamic_shapes=({0: Dim("n", max=8)},)
    )
    with pytest.raises(ingot.BadInputError, match="export fixed it at 6"):
        ingot.load(path, "cpu")(torch.ones(4, 3))
    with pytest.raises(ingot.BadInputError, match="name the dims to squeeze"):
        ingot.load(path, "cpu")(torch.ones(1, 6))


def test_a_number_input_is_held_to_its_guards(path):
    model = module_of(lambda self, x, count: x * (count if count > 4 else 0))
    ingot.export(model, (torch.ones(2), 6), path, dynamic_shapes=(None, Dim.DYNAMIC))
    assert_matches_eager(path, model, torch.ones(2), 9)
    with pytest.raises(ingot.BadInputError, match=r"input 1 \(count\) is 4, .* at least 5"):
        ingot.load(path, "cpu")(torch.ones(2), 4)


def test_sizes_0_and_1_are_right(path):
    def forward(self, x, y):
        return x.sum(0), x @ x.t(), x.softmax(0), torch.ones(10 - x.size(0)) * 2, x + y[1:]

    model, rows = module_of(forward), Dim("rows", min=2, max=8)
    ingot.export(model, ones((4, 3), (5, 1)), path, dynamic_shapes=({0: rows}, {0: rows + 1}))
    for count in (0, 1, 8):
        assert_matches_eager(path, model, torch.randn(count, 3), torch.randn(count + 1, 1))


@pytest.mark.oldest
@either_way
def test_bounds_are_those_asked_for(path, export):
    def forward(self, image, sound, rows):
        return (
            self.flat(image),
            self.line(sound),
            torch._higher_order_ops.map(lambda row: row.softmax(0), rows),
        )

    model = module_of(forward, flat=nn.Conv2d(3, 4, 3), line=nn.Conv1d(80, 4, 3, padding=1))
    dims = ({0: Dim("batch", max=64)}, {2: Dim("length", max=3000)}, {0: Dim("rows", max=20)})
    export(model, ones((2, 3, 8, 8), (1, 80, 100), (3, 2)), path, dynamic_shapes=dims)
    assert_matches_eager(path, model, torch.randn(64, 3, 8, 8), torch.randn(1, 80, 3000), torch.randn(20, 2))


def test_a_max_that_the_model_does_not_reach_is_warned_of(path):
    model = module_of(lambda self, x: x * (2 if x.size(0) <= 10 else 3))
    with pytest.warns(UserWarning, match="max=64, .* the bounds are 10 for dim 0 of x"):
        ingot.export(model, ones(4), path, dynamic_shapes=({0: Dim.DYNAMIC(max=64)},))


def test_a_range_that_lowering_narrows_is_refused_or_warned_of(path, monkeypatch):
    from executorch.exir import program

    lower = program._program._generate_edge_program

    def narrowing(config, exported, **options):
        assert exported.graph.find_nodes(op="placeholder")[0].meta["val"].size(0) < 6
        return lower(config, exported, **options)

    monkeypatch.setattr(program._program, "_generate_edge_program", narrowing)
    model, dims = module_of(lambda self, x: x * 2), ({0: Dim("n", max=8)},)
    message = "dim 0 of input x was to go from 2 to 8, but lowering left only 2 to 5"
    with pytest.raises(ingot.UnsupportedError, match=message):
        ingot.export(model, ones(4), path, dynamic_shapes=dims)
    with pytest.warns(UserWarning, match=message):
        export_with_partitioner(model, ones(4), path, dims)
