"""Runs one operator: as a cached kernel, else as the operators that it decomposes into, else on the CPU."""

import threading
from collections.abc import Hashable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ingot import _core
from ingot._errors import CancelledError, DeviceError, UnsupportedError
from ingot._torch_dtypes import DTYPE_CODES
from ingot.torch import _schemas
from ingot.torch._decompositions import OVERRIDES, decomposition_of
from ingot.torch._fallback import on_cpu, warn_once
from ingot.torch._kernels import Kernel, cache, signature
from ingot.torch._memory import is_ours
from ingot.torch._recorder import Recorder

_Arguments = dict[int | str, Any]
_INDEXING = ("aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_")
_NUMBER_DTYPES = {int: torch.int64, float: torch.float64}


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.decomposing: set[Any] = set()


_thread = _ThreadState()


def _split(arguments: _Arguments) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args = tuple(value for key, value in arguments.items() if isinstance(key, int))
    return args, {key: value for key, value in arguments.items() if isinstance(key, str)}


def _record(op: Any, arguments: _Arguments, tensors: list[torch.Tensor], varying: _Arguments) -> Kernel | str:
    """A kernel that takes the `varying` numbers as inputs, or why there is none."""
    recorder = Recorder()
    try:
        metas = tree_map_only(torch.Tensor, recorder.tensor_input, arguments)
        metas |= {key: recorder.number_input(number) for key, number in varying.items()}
        return Kernel(recorder, tensors, recorder.call(op, *_split(metas)), torch.device("ingot", 0))
    except (DeviceError, CancelledError):
        raise
    except Exception as error:
        # If the call itself is wrong, the CPU will say so in PyTorch's own words.
        return str(error).partition("\n")[0] or type(error).__name__


def _try_kernel(
    op: Any,
    key: Hashable,
    arguments: _Arguments,
    tensors: list[torch.Tensor],
    varying: _Arguments,
    teaches: bool,
) -> Any:
    """The operator's results, or a string that says why no kernel gives them."""
    kernel = cache.get(key) or cache.put(key, _record(op, arguments, tensors, varying))
    if isinstance(kernel, str):
        return kernel
    numbers = [
        torch.tensor(number, dtype=_NUMBER_DTYPES[type(number)], device="cpu") for number in varying.values()
    ]
    try:
        results = kernel(tensors, numbers)
    except UnsupportedError as error:
        return cache.put(key, str(error))
    if teaches and _schemas.returns_tensors(op):
        kernel.teach_shim([_schemas.position_of(op, place) for place in varying])
    return results


def _operands(op: Any, arguments: _Arguments) -> _Arguments:
    places = _schemas.number_parameters(op)
    return {key: value for key, value in arguments.items() if type(value) in _NUMBER_DTYPES and key in places}


def _with_kernel(op: Any, arguments: _Arguments, teaches: bool) -> Any:
    numbers = _operands(op, arguments)
    tensors: list[torch.Tensor] = []
    parts = [(key, type(value) if key in numbers else value) for key, value in arguments.items()]
    key = (op, signature(parts, tensors), torch.get_default_dtype())
    for tensor in tensors:
        if not is_ours(tensor) and (tensor.dim() > 0 or not tensor.is_cpu):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found ingot:0 and {tensor.device}"
            )
    # A number is compiled in until the call comes with another, as an optimizer's does at every step.
    values = signature(list(numbers.values()), [])
    first_values = cache.get((key, "first")) or cache.put((key, "first"), values) if numbers else values
    if values != first_values and tensors and _core.torch_device.has_float64():
        results = _try_kernel(op, (key, "varying"), arguments, tensors, numbers, teaches)
        if not isinstance(results, str) or (not _schemas.is_in_table(op) and decomposition_of(op)):
            return results
    return _try_kernel(op, (key, values), arguments, tensors, {}, teaches)


def _decomposed(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    if op in _thread.decomposing or any(tensor.dtype not in DTYPE_CODES for tensor in tensors):
        return NotImplemented
    _thread.decomposing.add(op)
    try:
        with torch.no_grad():
            results = OVERRIDES[op](*args, **kwargs) if op in OVERRIDES else NotImplemented
            if (
                results is NotImplemented
                and not _schemas.is_in_table(op)
                and (function := decomposition_of(op))
            ):
                results = function(*args, **kwargs)
            return results
    finally:
        _thread.decomposing.remove(op)


def _into_outs(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    functional = _schemas.functional_form(op)
    outs = [kwargs.pop(name) for name in _schemas.out_names(op)]
    parameters = {parameter.name for parameter in functional._schema.arguments}
    if "device" in parameters:
        kwargs |= {"dtype": outs[0].dtype, "device": outs[0].device}
    for out, result in zip(outs, tree_leaves(run(functional, *args, **kwargs)), strict=True):
        if not torch.can_cast(result.dtype, out.dtype):
            raise RuntimeError(
                f"result type {result.dtype} can't be cast to the desired output type {out.dtype}"
            )
        out.resize_(result.shape).copy_(result)
    return outs[0] if len(outs) == 1 else tuple(outs)


def _indices_on_device(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """PyTorch lets CPU tensors index those of any device."""
    if not is_ours(args[0]):
        return args
    return (args[0], [None if index is None else index.to(args[0].device) for index in args[1]], *args[2:])


def run(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _run(op, args, kwargs, teaches=False)


def answer(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The same, for the very call that PyTorch has dispatched, which the shim may then repeat."""
    return _run(op, args, kwargs, teaches=True)


def _run(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], teaches: bool) -> Any:
    if _schemas.is_random(op) and op not in OVERRIDES:
        return on_cpu(op, args, kwargs)
    if _schemas.out_names(op) and _schemas.functional_form(op):
        return _into_outs(op, args, kwargs)
    if op._schema.name in _INDEXING:
        teaches &= all(index is None or is_ours(index) for index in args[1])
        args = _indices_on_device(args)
    results = _with_kernel(op, dict(enumerate(args)) | kwargs, teaches)
    if not isinstance(results, str):
        return results
    reason = results
    results = _decomposed(op, args, kwargs)
    if results is NotImplemented:
        results = on_cpu(op, args, kwargs)
        warn_once(
            op._schema.name, f"{op.name()} runs on the CPU, which copies its tensors there and back: {reason}"
        )
    return results
