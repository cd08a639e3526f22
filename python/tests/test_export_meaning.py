"""What PyTorch's and ExecuTorch's passes would change about a module: state, strides and numbers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import ingot
from helpers import WrittenFile, export_with_partitioner, has_early_hook, module_of

pytestmark = [pytest.mark.filterwarnings("ignore:Mutation on a buffer")]
either_way = pytest.mark.parametrize(
    "export", [ingot.export, export_with_partitioner], ids=["export", "partitioner"]
)
CALLS = [[torch.tensor([1.5, 2.75]) * call] for call in (1, 2, 3, 4)]


@torch.no_grad()
def assert_same_calls(path, model, calls):
    program = ingot.load(path, "cpu")
    for inputs in calls:
        torch.testing.assert_close(
            list(program(*inputs)), tree_leaves(model(*inputs)), rtol=0, atol=0, equal_nan=True
        )


def delay_line():
    def forward(self, x):
        result = x + 10 * self.first + 100 * self.second
        self.second.copy_(self.first)
        self.first.copy_(x)
        return result

    return module_of(forward, first=torch.zeros(2), second=torch.ones(2))


@pytest.mark.oldest
@either_way
def test_a_delay_line_lives_in_the_delegate(path, export):
    export(delay_line(), CALLS[0], path)
    assert WrittenFile(path).kernels == []
    assert_same_calls(path, delay_line(), CALLS)


def test_a_graph_lowered_whole_assigns_its_states_at_once(path):
    from executorch import exir
    from executorch.exir.backend.backend_api import to_backend

    edge = exir.to_edge(torch.export.export(delay_line(), tuple(CALLS[0])))
    lowered = to_backend("IngotBackend", edge.exported_program(), [])
    path.write_bytes(exir.to_edge(torch.export.export(lowered, tuple(CALLS[0]))).to_executorch().buffer)
    assert_same_calls(path, delay_line(), CALLS)


@pytest.mark.oldest
def test_buffers_that_are_assigned_each_other(path):
    def forward(self, x):
        self.first, self.second, self.third = x, self.first, self.second
        return self.second + 10 * self.third

    def make():
        return module_of(forward, first=torch.zeros(2), second=torch.ones(2), third=torch.zeros(2))

    ingot.export(make(), CALLS[0], path)
    assert_same_calls(path, make(), CALLS)


def converting_copies():
    def forward(self, x):
        self.rows.copy_(x)
        with torch.no_grad():
            self.whole.copy_(x * 3)
        return self.rows.sum(), self.whole * 1.0

    return module_of(forward, rows=torch.zeros(3, 2), whole=torch.zeros(2, dtype=torch.int64))


@pytest.mark.oldest
@either_way
def test_a_copy_into_a_buffer_broadcasts_and_casts(path, export):
    if export is export_with_partitioner and not has_early_hook():
        with pytest.warns(UserWarning, match="dropped the broadcast or cast of a copy_ into (rows|whole)"):
            export(converting_copies(), CALLS[0], path)
    else:
        export(converting_copies(), CALLS[0], path)
        assert_same_calls(path, converting_copies(), CALLS)


def counting_parameter():
    return module_of(
        lambda self, x: self.total.add_(x) * 2, total=nn.Parameter(torch.ones(2), requires_grad=False)
    )


@pytest.mark.oldest
def test_the_partitioner_makes_state_of_a_changed_parameter(path):
    export_with_partitioner(counting_parameter(), CALLS[0], path)
    assert_same_calls(path, counting_parameter(), CALLS)


@pytest.mark.oldest
def test_whatever_is_changed_in_place_is_state(path):
    def forward(self, x):
        self.average.data += x
        self.plain.sub_(x)
        self.tied.mul_(2)
        self.keys.add_(x)
        return self.average * self.plain + self.same + self.values

    def make():
        both, tied = torch.arange(4.0), torch.ones(2)
        model = module_of(
            forward,
            average=nn.Parameter(torch.ones(2)),
            same=tied,
            tied=tied,
            keys=both[::2],
            values=both[1::2],
        )
        model.register_buffer("both", both)
        model.plain = torch.ones(2)
        return model

    model = make()
    ingot.export(model, CALLS[0], path)
    assert_same_calls(path, make(), CALLS)
    torch.testing.assert_close(model.state_dict(), make().state_dict())


def test_state_that_a_file_cannot_hold_is_refused(path):
    def assign_data(self, x):
        self.part.data = x

    def grow(self, x):
        self.part = torch.cat([self.part, x])

    whole = torch.zeros(4)
    for forward, message in [
        (assign_data, r"tensor\.data\.copy_"),
        (grow, r"the buffer part is torch.float32 \[2\] and is assigned torch.float32 \[4\]"),
        (lambda self, x: self.part.add_(x) + self.whole.sum(), "part and whole overlap"),
    ]:
        with pytest.raises(ingot.UnsupportedError, match=message):
            ingot.export(module_of(forward, part=whole[:2], whole=whole), CALLS[0], path)


@pytest.mark.oldest
def test_a_method_that_only_writes_a_parameter_of_another(path):
    model = module_of(
        lambda self, x: self.memory * x, memory=nn.Parameter(torch.zeros(2)), layer=nn.Linear(2, 2)
    )

    def put(self, x):
        self.memory.copy_(self.layer(x))

    type(model).put = put
    ingot.export(model, {"put": CALLS[0], "forward": CALLS[0]}, path)
    program, (x,) = ingot.load(path, "cpu"), CALLS[1]
    assert program.method("put")(x) == ()
    torch.testing.assert_close(program(x)[0], model.layer(x) * x)


def test_the_partitioner_takes_a_method_that_returns_nothing(path):
    def forward(self, x):
        self.memory.copy_(self.layer(x))

    export_with_partitioner(module_of(forward, memory=torch.zeros(2), layer=nn.Linear(2, 2)), CALLS[0], path)
    assert ingot.load(path, "cpu")(*CALLS[0]) == ()


@pytest.mark.oldest
@either_way
def test_a_changed_input_comes_back_as_the_first_output(path, export):
    model, x = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(2, 3)).eval(), torch.tensor([[-1.0, 2.0]])
    export(model, [x.clone()], path)
    torch.testing.assert_close(ingot.load(path, "cpu")(x), (x.relu(), model(x.clone())))


def test_after_to_edge_the_partitioner_warns_of_what_is_lost(path):
    def forward(self, x):
        self.second.copy_(self.first)
        self.first.copy_(x)
        self.total.add_(x)
        return (x * self.square).t().as_strided([2], [1]) + 1

    model = module_of(
        forward,
        first=torch.zeros(3, 2),
        second=torch.zeros(3, 2),
        square=torch.eye(2),
        total=nn.Parameter(torch.ones(2), requires_grad=False),
    )
    with pytest.warns(UserWarning) as caught:
        export_with_partitioner(model, CALLS[0], path, after_to_edge=True)
    told = "\n".join(str(warning.message) for warning in caught)
    for words in ("parameter total", "copy_ into first", "second takes the old value", "as_strided_copy at"):
        assert words in told


def windows(x):
    """Pairs of neighbours along the last dim."""
    return x.as_strided([*x.shape[:-1], x.size(-1) - 1, 2], [*x.stride(), x.stride(-1)])


@either_way
def test_strides_address_the_storage_in_any_layout(path, export):
    def forward(self, x, image, part):
        views = [
            x.t(),
            (x * 2).t(),
            (x * 3)[1:, ::2],
            x[:, None].expand(3, 2, 4),
            image,
            image * 2,
            part,
            self.turned,
            self.part,
        ]
        absolute = [
            (x * 3)[2:].as_strided([4], [1], 0),
            image.as_strided([5], [3], 2),
            self.part.as_strided([6], [2], 1),
        ]
        scattered = torch.as_strided_scatter(x.t() * 2, x[0], [4], [2], 1)
        return [windows(view) + 1 for view in views] + [view + 1 for view in absolute] + [scattered]

    table = torch.arange(24.0).view(4, 6)
    model = module_of(forward, turned=table.clone().t(), part=table[1:3, 2:5])
    image = torch.arange(24.0).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    inputs = [torch.arange(12.0).view(3, 4), image, (table * 2)[1:, 1:4]]
    export(model, inputs, path)
    assert WrittenFile(path).kernels == []
    assert_same_calls(path, model, [inputs])


@pytest.mark.oldest
def test_strides_follow_dynamic_dims(path):
    model = module_of(lambda self, x: (windows((x * 2).t()), windows(x[-1]), windows(x[1:].t()[2:]) + 1))
    dims = ({0: Dim("rows", min=4, max=9), 1: Dim("columns", min=4, max=9)},)
    ingot.export(model, torch.randn(5, 6), path, dynamic_shapes=dims)
    assert_same_calls(path, model, [[torch.randn(shape)] for shape in ((4, 9), (9, 4), (7, 7))])


@pytest.mark.oldest
def test_writes_through_strides_and_windows(path):
    def forward(self, x):
        self.table.t().as_strided([2], [4], 1).add_(x)
        result = self.table * 2
        result.t().unfold(0, 1, 2).neg_()
        copied = result.expand(2, 2, 3).flatten()
        copied.as_strided([2], [5]).add_(x)
        return result, copied

    def make():
        return module_of(forward, table=torch.arange(6.0).view(3, 2).t())

    ingot.export(make(), CALLS[0], path)
    assert_same_calls(path, make(), CALLS)


def test_strides_that_reach_beside_an_input_are_refused(path):
    with pytest.raises(ingot.UnsupportedError, match=r"as_strided at .*beside the elements of x"):
        ingot.export(module_of(lambda self, x: x.as_strided([4], [1], 0) + 1), torch.ones(8)[4:], path)


def test_strides_in_a_file_without_delegates(path):
    from executorch import exir

    model = module_of(lambda self, x: x.as_strided([5], [3], 2))
    image = torch.arange(24.0).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    path.write_bytes(exir.to_edge(torch.export.export(model, (image,))).to_executorch().buffer)
    assert_same_calls(path, model, [[image]])


def beside_numbers(self, *tensors):
    results = []
    for x in tensors:
        results += [x * 1e5, x / 1e-8, x + 0.1, 0.1 - x, x // 1.001, x[0] * 1e5, 0.1 - x[1], x * self.scale]
        results += [
            torch.div(x, 1.001, rounding_mode="trunc"),
            F.leaky_relu(-x, 1e-8),
            F.threshold(x, 0.1, 2),
        ]
    return results


@pytest.mark.oldest
@either_way
def test_numbers_keep_their_precision(path, export):
    model = module_of(beside_numbers, scale=torch.tensor(1e5))
    inputs = [torch.tensor([0.1, 1000, 3]).to(dtype) for dtype in (torch.float16, torch.bfloat16)]
    export(model, inputs, path)
    assert_same_calls(path, model, [inputs])


def test_numbers_beside_float64_and_a_dynamic_size_beside_half(path):
    model = module_of(lambda self, x, y: (x * 0.1, 0.1 - x, x[0].int() + 1, y[:1] / (y.size(0) * 4099)))
    inputs = [torch.tensor([3.0, 7.0], dtype=torch.float64), torch.full([20], 1000.0).half()]
    ingot.export(model, inputs, path, dynamic_shapes=(None, {0: Dim("n", max=32)}))
    assert_same_calls(path, model, [inputs])
