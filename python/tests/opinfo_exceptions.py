"""Where a result may miss eager's at PyTorch's default tolerances, why, and what it must meet instead."""

import torch

from operator_check import difference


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


def resizes_bytes(call, results):
    """PyTorch resizes uint8 images in fixed point, and Ingot in floats: at most one level apart."""
    if "upsample" not in call.name or results[0].dtype != torch.uint8:
        return False
    return (results[0].int() - call.expected[0].int()).abs().max() <= 1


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


EXCEPTIONS = [
    is_unspecified,
    orders_ties_differently,
    resizes_bytes,
    omits_training_results,
    has_float32_mask,
    is_closer_to_float64,
]
# Calls that Ingot refuses with these words.
REFUSALS = ["attention with dropout is for training"]


def excuse(call, results):
    """The name of the exception that covers these results, or this error."""
    if isinstance(results, Exception):
        return next((refusal for refusal in REFUSALS if refusal in str(results)), None)
    return next((exception.__name__ for exception in EXCEPTIONS if exception(call, results)), None)
