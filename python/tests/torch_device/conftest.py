"""../test_torch_device.py runs these. To run them directly, name the files and set INGOT_TORCH_DEVICE."""

import warnings

import pytest


@pytest.fixture(autouse=True)
def no_fallback():
    import torch

    import ingot.torch

    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ingot.torch.FallbackWarning)
        yield
