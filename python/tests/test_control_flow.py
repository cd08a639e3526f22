"""Loops and branches: a body is compiled once, and only a costly branch that is taken runs."""

import numpy as np
import pytest
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import while_loop
from torch._higher_order_ops.scan import scan
from torch.export import Dim

import ingot
from helpers import module_of, plans_made, random_parameter, run_program

pytestmark = pytest.mark.devices("cpu", "vulkan", "cuda")


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def repeat(body, count, x):
    start = torch.zeros((), dtype=torch.long)
    return while_loop(lambda i, _: i < count, lambda i, x: (i + 1, body(x)), (start, x))[1]


def test_a_while_loop_compiles_no_more_for_more_trips(path, device, dump):
    x = torch.arange(4.0)
    ingot.export(module_of(lambda _, x, n: repeat(lambda x: x + 1, n, x)), (x, torch.tensor(3)), path)
    program = ingot.load(path, device)
    assert program(x, torch.tensor(2))[0].equal(x + 2)
    plans = plans_made(dump)
    for count in (0, 1, 70, 5000):
        assert program(x, torch.tensor(count))[0].equal(x + count)
    assert plans_made(dump) == plans

    bounded = ingot.load(path, device, max_trips=100)
    with pytest.raises(ingot.BadInputError, match=r"more than 100 times.*max_trips"):
        bounded(x, torch.tensor(101))
    assert bounded(x, torch.tensor(100))[0].equal(x + 100)


def test_loops_nest_beside_state(path, device):
    def forward(self, x, n):
        self.total.add_(x)
        y = repeat(lambda x: repeat(lambda x: x * self.gain + 1, n, x), n, self.total.clone())
        self.total.add_(1)
        return y

    model = module_of(forward, total=torch.zeros(3), gain=torch.full((3,), 0.5))
    ingot.export(model, (torch.ones(3), torch.tensor(2)), path)
    program, total = ingot.load(path, device), torch.zeros(3)
    for count in (3, 0, 1):
        x = torch.randn(3)
        expected = total = total + x
        for _ in range(count * count):
            expected = expected * 0.5 + 1
        total = total + 1
        torch.testing.assert_close(program(x, torch.tensor(count))[0], expected)


def test_a_scan_takes_any_length(path, device, dump):
    def step(state, row):
        state = (state + row).tanh()
        return state, state * 2

    def forward(_, x):
        last, rows = scan(step, torch.zeros(4), x)
        return last, rows + 1

    ingot.export(module_of(forward), (torch.randn(5, 4),), path, dynamic_shapes=({0: Dim("n", max=600)},))
    program, plans = ingot.load(path, device), {}
    for length in (1, 2, 130, 512, 300):
        x, state = torch.randn(length, 4), torch.zeros(4)
        rows = torch.stack([state := (state + row).tanh() for row in x])
        torch.testing.assert_close(list(program(x)), [state, rows * 2 + 1], rtol=1e-4, atol=1e-4)
        plans[length] = plans_made(dump)
    assert plans[130] == plans[300]


def test_a_map_goes_up_to_the_bound_of_its_dim(path, device):
    model = module_of(lambda _, x: map_rows(lambda row: row.softmax(0), x * 2) + 1)
    ingot.export(model, (torch.randn(3, 2),), path, dynamic_shapes=({0: Dim("n", max=20)},))
    program = ingot.load(path, device)
    for length in (3, 20, 1, 10):
        x = torch.randn(length, 2)
        torch.testing.assert_close(program(x)[0], (x * 2).softmax(1) + 1)


@pytest.mark.parametrize(("width", "runs_both"), [(4, True), (2048, False)])
def test_only_cheap_branches_both_run(path, device, width, runs_both, profile):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: (x @ self.weight).sin(), lambda x: x.cos(), (x,))

    model, x = module_of(forward, weight=random_parameter(width, width)), torch.rand(2, width) / width
    ingot.export(model, (x,), path)
    program = ingot.load(path, device)
    for given in (x, -x, x):
        torch.testing.assert_close(program(given)[0], model(given), rtol=1e-4, atol=1e-4)
    assert "aten::mm" in profile(path, device, x)
    assert ("aten::mm" in profile(path, device, -x)) == runs_both


@pytest.fixture
def profile(tmp_path):
    def kernels_run(path, device, x):
        np.save(tmp_path / "x.npy", x.numpy())
        arguments = ["--device", device, "--input", tmp_path / "x.npy", "--json"]
        return run_program("ingot", "profile", path, *arguments).stdout

    return kernels_run
