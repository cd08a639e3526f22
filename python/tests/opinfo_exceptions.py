"""Where a result may miss eager's at PyTorch's default tolerances, why, and what it must meet instead."""

import re

import torch
from torch.utils._pytree import tree_map_only

from operator_check import RecordedCall, difference

# PyTorch's defaults.
RELATIVE_TOLERANCE = {
    torch.float32: 1.3e-6,
    torch.float16: 1e-3,
    torch.bfloat16: 1.6e-2,
    torch.complex64: 1.3e-6,
}
SUMS_OF_PRODUCTS = r"aten::(conv\w+|linear|matmul|b?mm|mv|dot|addm[mv]|baddbmm|sum|cumsum)"


def is_unspecified(call, results):
    """Random and uninitialised values have only their shape and dtype in common with eager's."""
    is_random = torch.Tag.nondeterministic_seeded in call.operator.tags and "attention" not in call.name
    return is_random or "empty" in call.name


def orders_ties_differently(call, results):
    """PyTorch leaves the order of equal elements open. Ingot keeps them in place."""
    if call.name not in ("aten::topk", "aten::sort") or call.arguments.get("stable"):
        return False
    values, positions = results
    dim = call.arguments["dim"]
    is_distinct = (positions.sort(dim).values.diff(dim=dim) != 0).all()
    named = call.arguments["self"].gather(dim, positions)
    return is_distinct and difference([values, named], [call.expected[0]] * 2) is None


def omits_training_results(call, results):
    """The further results of _embedding_bag serve the backward pass, and differ between PyTorch's devices."""
    if "_embedding_bag" not in call.name:
        return False
    return any(difference(results[:1], wanted[:1]) is None for wanted in (call.expected, call.in_float64()))


def has_float32_mask(call, results):
    """Attention holds its mask in float32, so float64 attention with a float mask has that accuracy."""
    mask = call.arguments.get("attn_mask")
    return (
        mask is not None
        and mask.dtype == torch.float64
        and not difference([results[0].float()], call.expected)
    )


def is_closer_to_float64(call, results):
    """Eager's own rounding misses the tolerance. The result meets it against eager in float64."""
    exact = call.in_float64()
    return exact is not None and difference(results, exact) is None


def attends_no_worse_than_eager(call, results):
    """Large scores leave float32 too few digits. Against float64, the result errs no more than eager."""
    exact = call.in_float64() if "attention" in call.name else None
    if exact is None or difference([call.expected[0]], exact) is None:
        return False
    return (results[0] - exact[0]).abs().max() <= (call.expected[0] - exact[0]).abs().max()


def sums_in_another_order(call, results):
    """Where terms cancel, a float32 sum errs in proportion to the terms and not to the result, in eager too.

    Against eager in float64, float32's relative tolerance therefore applies to the sum of their magnitudes.
    """
    if not re.fullmatch(SUMS_OF_PRODUCTS, call.name) or results[0].dtype not in RELATIVE_TOLERANCE:
        return False
    magnitudes = tree_map_only((torch.Tensor, float), abs, call.arguments)
    exact, terms = call.in_float64()[0], RecordedCall(call.operator, magnitudes).in_float64()[0]
    allowed = RELATIVE_TOLERANCE[results[0].dtype] * exact.abs() + RELATIVE_TOLERANCE[torch.float32] * terms
    return ((results[0] - exact).abs() <= 1e-5 + allowed).all()


EXCEPTIONS = [
    is_unspecified,
    orders_ties_differently,
    omits_training_results,
    has_float32_mask,
    is_closer_to_float64,
    attends_no_worse_than_eager,
    sums_in_another_order,
]
# Calls that Ingot refuses with these words.
REFUSALS = ["attention with dropout is for training"]


def excuse(call, results):
    """The name of the exception that covers these results, or this error."""
    if isinstance(results, Exception):
        return next((refusal for refusal in REFUSALS if refusal in str(results)), None)
    return next((exception.__name__ for exception in EXCEPTIONS if exception(call, results)), None)
