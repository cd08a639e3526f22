"""torch.compile with sizes that vary, and with frozen weights."""

import copy
import gc
import warnings

import pytest
import torch
from torch import nn

import ingot.torch
from ingot.torch import _kernels, _whole_graph


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_device=False)


@pytest.fixture(params=["ingot", "cpu", "cuda"])
def place(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA device")
    torch.compiler.reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error", ingot.torch.FallbackWarning)
        yield request.param


@pytest.fixture
def plans(dump_folder):
    """Counts the plans that have been made for graphs with inputs."""
    return lambda: sum("input 0" in path.read_text() for path in dump_folder.glob("*-plan.txt"))


@pytest.fixture
def dump_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_DUMP", str(tmp_path))
    return tmp_path


def encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
    return nn.Sequential(nn.Embedding(50, 16), layer)


def convolutions():
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 5, 3))
    model(torch.randn(4, 3, 9, 9))  # gives the batch norm statistics
    return model.eval()


def frozen(model):
    return torch.compile(model, backend="ingot", options={"freezing": True})


@torch.no_grad()
@pytest.mark.parametrize("freezing", [False, True])
def test_the_lengths_of_a_range_share_a_plan(place, plans, freezing):
    model = encoder().eval()
    compiled = torch.compile(
        copy.deepcopy(model).to(place), backend="ingot", dynamic=True, options={"freezing": freezing}
    )
    batches = [torch.randint(50, (2, length)) for length in (7, 9, 20, 31, 9)]
    moved = [tokens.to(place) for tokens in batches]
    before = plans()
    results = [compiled(tokens) for tokens in moved]
    assert plans() == before + 1
    assert_close(results, [model(tokens) for tokens in batches])
    with pytest.raises(ingot.BadInputError, match="out of range"):
        compiled((batches[0] + 50).to(place))
    assert_close(compiled(moved[0]), results[0])


def test_training_takes_any_length(place):
    if place == "cuda":
        pytest.skip("PyTorch's autograd serves one accelerator, and that is Ingot now")
    model = encoder()
    moved = copy.deepcopy(model).to(place)
    compiled = torch.compile(moved, backend="ingot", dynamic=True)
    for length in (7, 9, 40):
        tokens, weights = torch.randint(50, (3, length)), torch.randn(16)
        (model(tokens) * weights).sum().backward()
        (compiled(tokens.to(place)) * weights.to(place)).sum().backward()
    assert_close([x.grad for x in moved.parameters()], [x.grad for x in model.parameters()])


def test_sizes_layouts_and_changed_arguments(place):
    def function(x, total, count):
        total += x.sum()
        halves = x[:, : x.shape[1] // 2] * x.shape[0] ** 2
        return halves.t() / x.numel(), x.shape[1] + 1, x.repeat(count, 1), x, None

    compiled = torch.compile(function, backend="ingot", dynamic=True)
    for rows, count in [(4, 2), (6, 3)]:
        for cut in (lambda x: x, torch.t, lambda x: x[:, ::2]):
            x, totals = torch.randn(rows, rows + 6), (torch.ones(1), torch.ones(1, device=place))
            assert_close(compiled(cut(x.to(place)), totals[1], count), function(cut(x), totals[0], count))
            assert_close(*totals)


@torch.no_grad()
def test_a_decoder_of_transformers_is_frozen_whole(place):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 1}
    model = transformers.LlamaModel(transformers.LlamaConfig(vocab_size=50, **sizes)).eval()
    options = {"freezing": True}
    compiled = torch.compile(copy.deepcopy(model).to(place), backend="ingot", dynamic=True, options=options)
    tokens = torch.randint(50, (1, 7))
    assert_close(compiled(tokens.to(place))[0], model(tokens)[0])


@torch.no_grad()
def test_frozen_weights_are_folded_and_follow_changes(place, dump_folder):
    model, images = convolutions(), torch.randn(2, 3, 11, 11)
    moved, pictures = copy.deepcopy(model).to(place), images.to(place)
    compiled = frozen(moved)
    assert_close(compiled(pictures), model(images))
    (plan,) = [text for path in dump_folder.glob("*-plan.txt") if "input 0" in (text := path.read_text())]
    assert "input 1" not in plan
    assert "rsqrt" not in plan

    model = convolutions()
    moved.load_state_dict(model.state_dict())
    assert_close(compiled(pictures), model(images))
    model[0].weight.data = torch.randn(8, 3, 3, 3)
    moved[0].weight.data = model[0].weight.data.to(place)
    assert_close(compiled(pictures), model(images))


@torch.no_grad()
def test_models_of_one_class_keep_their_own_frozen_weights(place):
    models, images = [convolutions(), convolutions()], torch.randn(1, 3, 9, 9)
    compiled = [frozen(copy.deepcopy(model).to(place)) for model in models]
    for index in (0, 1, 0):
        assert_close(compiled[index](images.to(place)), models[index](images))

    def count():
        gc.collect()
        return sum(isinstance(entry, _whole_graph._Weights) for entry in _kernels.cache._entries.values())

    before = count()
    compiled.pop()
    assert count() == before - 1


@torch.no_grad()
def test_a_buffer_that_the_graph_changes_is_not_frozen(place):
    norm, x = nn.BatchNorm1d(4), torch.randn(5, 4)
    moved = copy.deepcopy(norm).to(place)
    compiled = frozen(moved)
    for _ in range(2):
        assert_close(compiled(x.to(place)), norm(x))
    assert_close(moved.state_dict(), norm.state_dict())


@torch.no_grad()
def test_freezing_says_when_it_cannot(place):
    layer, x = nn.Linear(4, 4).to(place), torch.ones(2, 4, device=place)
    with pytest.warns(ingot.torch.FallbackWarning, match="not frozen: a result is a view"):
        result, row = frozen(lambda x: (layer(x), x[0]))(x)
    ingot.torch._fallback._warned.clear()
    assert_close(result, layer(x))
    assert row.data_ptr() == x.data_ptr()
    with pytest.raises(Exception, match="no option frozen"):
        torch.compile(layer, backend="ingot", options={"frozen": True})(x)
