"""The cases of ExecuTorch's backend test suite, from the installed package. All but a few need --large."""

import functools
import gc
import importlib.util
import pkgutil
import random
from unittest import mock

import pytest
import torch

from backend_flow import Runner
from xnnpack_flow import SuiteRunner

SUITE = "executorch.backends.test.suite"
ALWAYS_RUN = ("test_add_f32_alpha", "test_conv2d_groups", "test_median_with_indices", "test_view_dtype")
LARGE = pytest.mark.large(listed=False)
DIFFERS_FROM_EAGER = {
    "test_embedding_bag_include_last_offset": "the last offset is not the number of indices, as PyTorch "
    "requires; eager then divides the sum of 4 rows by 8, and Ingot by 4",
}


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Exporting makes much garbage, and each collection would walk all of PyTorch's modules."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def test_runner(request, device, path, record_property):
    through_xnnpack = request.config.getoption("--through-xnnpack")
    if not through_xnnpack and (reason := DIFFERS_FROM_EAGER.get(request.node.originalname)):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    # The suite draws its seeds from Python's generator, and a test its first inputs from PyTorch's.
    random.seed(request.node.originalname)
    torch.manual_seed(random.getrandbits(32))
    record = functools.partial(record_property, "outcome")
    return (
        SuiteRunner(path, device, record)
        if through_xnnpack
        else Runner(request.node.originalname, device, record)
    )


def class_of(package, name):
    """A class for each of the suite's modules, because they use the same names for different tests."""
    if name == "test_torchaudio" and not importlib.util.find_spec("torchaudio"):
        tests = {name: lambda: pytest.skip("needs torchaudio")}
    else:
        members = vars(importlib.import_module(f"{SUITE}.{package}.{name}"))
        tests = {key: test for key, test in members.items() if key.startswith("test_") and callable(test)}
    marked = {key: test if key in ALWAYS_RUN else LARGE(test) for key, test in tests.items()}
    methods = {key: staticmethod(test) for key, test in marked.items()}
    return type(f"Test_{package}_{name.removeprefix('test_')}", (), methods)


def classes_of(package):
    folders = importlib.import_module(f"{SUITE}.{package}").__path__
    classes = [class_of(package, module.name) for module in pkgutil.iter_modules(folders)]
    return {tests.__name__: tests for tests in classes}


# The suite skips its cases of NaN, infinity and in-place activations, which other backends fail.
with mock.patch("unittest.skip", lambda reason: lambda test: test):
    globals().update(classes_of("operators"))
globals().update(classes_of("models"))
