import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ingot.torch
from ingot.torch import _kernels


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_device=False)


def test_resnet18():
    model = pytest.importorskip("torchvision.models").resnet18()
    images = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        model(images)  # gives the batch norms statistics
        expected = model.eval()(images)
        assert_close(model.to("ingot")(images.to("ingot")), expected)


def test_distilbert():
    transformers = pytest.importorskip("transformers")
    model = transformers.DistilBertModel(transformers.DistilBertConfig(vocab_size=1000)).eval()
    tokens = torch.randint(1000, (2, 9))
    mask = (torch.arange(9) < torch.tensor([[9], [5]])).long()
    with torch.no_grad():
        expected = model(tokens, mask).last_hidden_state
        assert_close(model.to("ingot")(tokens.to("ingot"), mask.to("ingot")).last_hidden_state, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 3),
        lambda: nn.GRU(4, 3),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    ],
)
def test_layers_that_pytorch_fuses_on_accelerators(make):
    layer, x = make().eval(), torch.randn(2, 2, 4)
    moved = copy.deepcopy(layer).to("ingot")
    with torch.no_grad():
        assert_close(moved(x.to("ingot")), layer(x))
    moved(x.to("ingot"))[0].square().sum().backward()
    layer(x)[0].square().sum().backward()
    assert_close([part.grad for part in moved.parameters()], [part.grad for part in layer.parameters()])


def test_a_data_loader_may_ask_for_pinned_memory():
    (batch,) = torch.utils.data.DataLoader(torch.arange(3), batch_size=3, pin_memory=True)
    assert batch.to("ingot", non_blocking=True).tolist() == [0, 1, 2]


def small_network():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(36, 8),
        nn.LayerNorm(8),
        nn.GELU(),
        nn.Linear(8, 3),
    )


def train(model, optimizer, steps):
    device = next(model.parameters()).device
    losses = []
    for _ in range(steps):
        images, labels = torch.randn(5, 2, 6, 6, device=device), torch.randint(3, (5,), device=device)
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda model: torch.optim.AdamW(model.parameters(), 0.01),
        lambda model: torch.optim.SGD(model.parameters(), 0.1, momentum=0.9),
    ],
)
def test_training_matches_the_cpu_and_resumes(tmp_path, make_optimizer):
    reference = small_network()
    model = copy.deepcopy(reference).to("ingot")
    torch.manual_seed(1)
    expected = train(reference, make_optimizer(reference), 6)

    torch.manual_seed(1)
    optimizer = make_optimizer(model)
    losses = train(model, optimizer, 3)
    torch.save([model.state_dict(), optimizer.state_dict(), torch.ingot.get_rng_state()], tmp_path / "a.pt")
    losses += train(model, optimizer, 3)
    assert_close(losses, expected)
    assert_close(model.state_dict(), reference.state_dict())

    resumed = small_network().to("ingot")
    optimizer = make_optimizer(resumed)
    weights, moments, generator = torch.load(tmp_path / "a.pt", map_location="ingot")
    resumed.load_state_dict(weights)
    optimizer.load_state_dict(moments)
    torch.ingot.set_rng_state(generator)
    assert train(resumed, optimizer, 3) == pytest.approx(losses[3:], rel=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, (4, 3)),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: F.embedding(torch.tensor([1, 1, 3], device=x.device), x[0, 0]),
        lambda x: F.mse_loss(F.silu(x[:, [1, 1]]), x.tanh()),
    ],
)
def test_gradients(function):
    def gradient(x):
        return torch.autograd.grad(function(x.requires_grad_()).square().sum(), x)

    host = torch.randn(1, 2, 6, 7)
    assert_close(gradient(host.to("ingot")), gradient(host))


@pytest.fixture
def kernels(monkeypatch):
    """Lists every kernel that runs."""
    torch.compiler.reset()
    ran, call = [], _kernels.Kernel.__call__
    monkeypatch.setattr(
        _kernels.Kernel, "__call__", lambda self, *args: ran.append(self) or call(self, *args)
    )
    return ran


@pytest.mark.parametrize("place", ["ingot", "cpu", "cuda"])
def test_compile_runs_a_model_as_one_graph(kernels, place):
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA device")
    model = small_network().eval()
    compiled = torch.compile(copy.deepcopy(model).to(place), backend="ingot", fullgraph=True)
    for batch in (2, 3, 5):
        images = torch.randn(batch, 2, 6, 6)
        with torch.no_grad():
            result = compiled(images.to(place))
        assert result.device.type == place
        assert_close(result, model(images))
    # From the second shape on, the batch is a symbol.
    assert len(kernels) == 1


def test_compile_trains(kernels):
    reference = small_network()
    model = copy.deepcopy(reference).to("ingot")
    torch.manual_seed(1)
    expected = train(reference, torch.optim.SGD(reference.parameters(), 0.1), 3)
    torch.manual_seed(1)
    losses = train(torch.compile(model, backend="ingot"), torch.optim.SGD(model.parameters(), 0.1), 3)
    assert_close(losses, expected)
    assert_close(model.state_dict(), reference.state_dict())


def test_compile_keeps_views_writes_and_graph_breaks(kernels):
    def function(x):
        x[0] += 1
        y = (x * 2).t()
        torch._dynamo.graph_break()
        return y[1:], x[1], y + y.sum().item()

    host = torch.randn(3, 4)
    x = host.to("ingot")
    results = torch.compile(function, backend="ingot")(x)
    assert_close(results, function(host))
    assert_close(x, host)
    assert results[1].data_ptr() == x[1].data_ptr()


def test_compile_splits_at_a_missing_operator(kernels):
    def function(x):
        return torch.special.airy_ai(x + 1) * 2

    x = torch.randn(5)
    with pytest.warns(ingot.torch.FallbackWarning, match="airy_ai"):
        assert_close(torch.compile(function, backend="ingot")(x), function(x))
    assert len(kernels) == 2
