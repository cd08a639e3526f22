"""Random operators, against the samples that PyTorch draws."""

import pytest
import torch
from torch import distributions

import ingot
from helpers import module_of

COUNT = 40_000
# Two samples of one distribution differ by more once in a million times (Kolmogorov and Smirnov).
LARGEST_GAP = 2.7 * (2 / COUNT) ** 0.5


def sample(kind, *parameters):
    return lambda ones: kind(*(ones * parameter for parameter in parameters), validate_args=False).sample()


def weights(ones):
    return ones[:, None] * torch.tensor([0.0, 1, 0, 5, 2, 0])


SAMPLERS = {
    "normal": sample(distributions.Normal, 1, 2),
    "normal in place": lambda ones: ones.clone().normal_(3, 0.5),
    "uniform": lambda ones: ones.clone().uniform_(-2, 5),
    "exponential": sample(distributions.Exponential, 3),
    "cauchy": sample(distributions.Cauchy, 1, 2),
    "log-normal": lambda ones: ones.clone().log_normal_(0.5, 1),
    "geometric": lambda ones: ones.clone().geometric_(0.2),
    "bernoulli": sample(distributions.Bernoulli, 0.3),
    "bernoulli in place": lambda ones: ones.clone().bernoulli_(0.8),
    "laplace": sample(distributions.Laplace, 0, 1),
    "gamma below one": sample(distributions.Gamma, 0.3, 1),
    "gamma": sample(distributions.Gamma, 7, 2),
    "beta": sample(distributions.Beta, 0.5, 3),
    "poisson, small": sample(distributions.Poisson, 3.5),
    "poisson": sample(distributions.Poisson, 11),
    "poisson, large": sample(distributions.Poisson, 1e5),
    "integers": lambda ones: torch.randint_like(ones, 3, 9),
    "categorical": lambda ones: distributions.Categorical(weights(ones), validate_args=False).sample(),
    "with replacement": lambda ones: torch.multinomial(weights(ones), 3, True).sum(1),
    "without replacement": lambda ones: torch.multinomial(weights(ones), 2).diff()[:, 0],
}


@pytest.fixture(scope="module")
def samplers(tmp_path_factory):
    model = module_of(lambda self, ones: [draw(ones) for draw in SAMPLERS.values()])
    path = tmp_path_factory.mktemp("distributions") / "model.pte"
    ingot.export(model, torch.ones(COUNT), path, require_full_delegation=True)
    return path


def gap(first, second):
    """The largest difference between the two empirical distribution functions."""
    points = torch.cat([first, second])
    below = [torch.searchsorted(values.sort().values, points, right=True) for values in (first, second)]
    return (below[0] - below[1]).abs().max().item() / COUNT


@pytest.mark.devices("cpu", "cuda", "vulkan")
def test_samples_are_distributed_as_pytorchs(samplers, device):
    torch.manual_seed(0)
    drawn = ingot.load(samplers, device)(ones := torch.ones(COUNT))
    gaps = {name: gap(ours, draw(ones)) for (name, draw), ours in zip(SAMPLERS.items(), drawn, strict=True)}
    assert {name: found for name, found in gaps.items() if not found < LARGEST_GAP} == {}
    assert set(drawn[list(SAMPLERS).index("categorical")].tolist()) == {1, 3, 4}


def test_the_seed_chooses_the_sequence(path, device):
    ingot.export(module_of(lambda self, x: x + torch.randn_like(x)), x := torch.zeros(8), path)

    def sequence(program):
        return [tuple(program(x)[0].tolist()) for _ in range(3)]

    seeded = ingot.load(path, device, seed=1)
    first = sequence(seeded)
    seeded.reset_state()
    assert sequence(seeded) == sequence(ingot.load(path, device, seed=1)) == first
    others = [sequence(ingot.load(path, device, seed=seed)) for seed in (None, 0, 2, 2**64 - 2)]
    assert len({draw for draws in (first, *others) for draw in draws}) == 15
    with pytest.raises(ingot.BadInputError, match="seed must be"):
        ingot.load(path, device, seed=-1)
