"""PyTorch's own samples for each operator, against eager. docs/operators.md describes the comparison."""

import itertools
import random
import warnings

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import ingot
import opinfo_exceptions
from ingot._torch_dtypes import DTYPE_CODES
from operator_check import TABLE, Recorder, difference, run_calls

CALLS_PER_PROGRAM = 24
SAMPLES_IN_SUBSET = 3
LARGEST_IN_SUBSET = 20_000

NAMES = {entry.split("::")[1].split(".")[0] for entry in TABLE}
# These lead to operators of the table that have other names.
NAMES |= {"__getitem__", "__rpow__", "cdist", "embedding_bag", "grid_sample", "instance_norm", "interpolate"}
NAMES |= {"pdist", "selu", "to", "vector_norm"}
NAMES |= {"stft", "istft"} | {
    f"{kind}fft{dims}" for kind in ("", "i", "r", "ir", "h", "ih") for dims in ("", "2", "n")
}
# The samples of this never reach the dispatcher.
NAMES -= {"contiguous"}
OTHER_VARIANTS = ("complex", "without_cudnn")
INFOS = [i for i in op_db if i.name.split(".")[-1] in NAMES and not i.name.startswith(("masked.", "sparse."))]
INFOS = [i for i in INFOS if i.variant_test_name not in OTHER_VARIANTS and i.name != "linalg.polar"]
COMPLEX_INFOS = [info for info in INFOS if torch.complex64 in info.supported_dtypes("cpu")]
WITHOUT_COMPLEX_FORM = ("Ingot does not have it for complex numbers", "Ingot cannot reinterpret complex")


def input_size(sample):
    return sample.input.numel() if isinstance(sample.input, torch.Tensor) else 0


def chosen_samples(info, amount, dtypes=DTYPE_CODES):
    """Without an amount: a few in float32 and in one other dtype. The choice is the same in every run."""
    chooser = random.Random(info.full_name)
    dtypes = [dtype for dtype in dtypes if dtype in info.supported_dtypes("cpu")] or [torch.complex64]
    if amount is None:
        dtypes = sorted(dtypes, key=lambda dtype: (dtype != torch.float32, chooser.random()))[:2]
    for dtype in dtypes:
        torch.default_generator.manual_seed(0)
        # Seeding every device again for each sample takes longer than all the rest.
        samples = list(info.sample_inputs("cpu", dtype, set_seed=False))
        if amount != "all":
            samples = [sample for sample in samples if input_size(sample) <= LARGEST_IN_SUBSET] or samples[:1]
        count = len(samples) if amount == "all" else int(amount or SAMPLES_IN_SUBSET)
        yield from chooser.sample(samples, min(count, len(samples)))


def recorded_calls(info, samples):
    calls = []
    # In inference mode the recorder sees composite operators whole, as the partitioner keeps some of them.
    with torch.inference_mode(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for sample in samples:
            with Recorder() as recorder:
                info(sample.input, *sample.args, **sample.kwargs)
            calls += recorder.calls
    for call in calls[1::2]:
        call.as_out_variant = True
    return calls


def failure(call, results):
    found = str(results) if isinstance(results, Exception) else difference(results, call.expected)
    return None if found is None or opinfo_exceptions.excuse(call, results) else found


def check(info, samples, device, refusals=()):
    calls = recorded_calls(info, samples)
    if refusals and not calls:
        pytest.skip("its samples have complex numbers outside tensors")
    assert calls, "its samples call no operator of the table"
    failures = []
    for start in range(0, len(calls), CALLS_PER_PROGRAM):
        batch = calls[start : start + CALLS_PER_PROGRAM]
        for call, results in zip(batch, run_calls(batch, device), strict=True):
            if (found := failure(call, results)) and not any(words in found for words in refusals):
                failures.append(f"{call}: {found}")
    if failures:
        pytest.fail(f"{len(failures)} of {len(calls)} calls differ:\n" + "\n".join(failures), pytrace=False)


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
def test_samples_match_eager(info, device, request):
    check(info, chosen_samples(info, request.config.getoption("--opinfo-samples")), device)


@pytest.mark.parametrize("info", COMPLEX_INFOS, ids=lambda info: info.full_name)
def test_complex_samples_match_eager_or_are_refused(info, device, request):
    samples = chosen_samples(info, request.config.getoption("--opinfo-samples"), [torch.complex64])
    check(info, samples, device, WITHOUT_COMPLEX_FORM)


@pytest.fixture(scope="module")
def vulkan(request):
    if request.config.getoption("--device"):
        pytest.skip("--device names the devices")
    if not any(found.available and found.name.startswith("vulkan") for found in ingot.devices()):
        pytest.skip("there is no vulkan device")
    return "vulkan"


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.full_name)
def test_one_sample_matches_eager_on_vulkan(info, vulkan):
    """Without a GPU, each kernel takes the software driver a good part of a second."""
    check(info, itertools.islice(chosen_samples(info, None), 1), vulkan)
