"""A few seeds of the module generator; scripts/random-modules runs thousands."""

import pytest

import random_modules


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=pytest.mark.oldest) for seed in (3, 4)] + [6, 8, 9, 12]
)
def test_a_random_module_gives_eagers_results(path, seed):
    assert random_modules.check(seed, path)
