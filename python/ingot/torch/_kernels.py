"""Recorded work, compiled and ready to run on real tensors."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ingot import _core, _interop
from ingot._torch_dtypes import DTYPE_CODES
from ingot.torch._abi import shim
from ingot.torch._families import Family
from ingot.torch._memory import new_tensor
from ingot.torch._recorder import Recorder

_CAPACITY = 8192


def signature(value: Any, tensors: list[torch.Tensor]) -> Hashable:
    """All that a recording can depend on. Appends the tensors that it meets to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return (value.dtype, value.shape, value.stride(), value.device)
    if isinstance(value, list | tuple):
        return tuple([signature(item, tensors) for item in value])
    # Python takes 1, 1.0 and True for equal, as it does 0.0 and -0.0.
    return ("number", repr(value)) if isinstance(value, float | bool | complex) else value


class _Result(NamedTuple):
    """A tensor among the inputs followed by the new tensors, or a view of it."""

    source: int
    view: tuple[Sequence[int], Sequence[int], int] | None


class Kernel:
    """Computes `results`, a structure of the recorder's tensors and constants, and repeats its writes."""

    def __init__(
        self, recorder: Recorder, inputs: Sequence[torch.Tensor], results: Any, device: torch.device
    ) -> None:
        self._device = device
        self._new: list[tuple[Sequence[int], Sequence[int], torch.dtype]] = []
        outputs = []
        sources: dict[int, int] = {}
        self._leaves, self._structure = tree_flatten(results)
        for place, leaf in enumerate(self._leaves):
            if not isinstance(leaf, torch.Tensor):
                continue
            recorder.value_of(leaf)  # refuses a stale view
            memory = recorder.memory_of(leaf)
            owner = memory.owner
            if memory.input_index is None and id(owner) not in sources:
                sources[id(owner)] = len(inputs) + len(self._new)
                self._new.append((owner.shape, owner.stride(), owner.dtype))
                outputs.append(recorder.builder.store(recorder.value_of(owner), owner))
            source = sources[id(owner)] if memory.input_index is None else memory.input_index
            view = (leaf.shape, leaf.stride(), int(leaf.storage_offset()))
            self._leaves[place] = _Result(source, None if leaf is owner else view)

        self._written = []
        for memory in recorder.memories.values():
            if memory.input_index is not None and memory.writes:
                self._written.append(memory.input_index)
                value = recorder.value_of(memory.owner)
                outputs.append(recorder.builder.store(value, memory.owner, memory.input_variable))

        builder = recorder.builder
        function = builder.finish(outputs)
        on_host = [tensor.is_cpu for tensor in inputs] + [True] * (len(function.inputs) - len(inputs))
        self._native: _core.EagerKernel | _core.TorchKernel | None = None
        shapes = [builder.shapes[output.index] for output in outputs]
        if outputs and device.type == "ingot":
            key = builder.outline(outputs)
            family = cache.get(key) or cache.put(key, Family())
            self._native = family.kernel(builder, on_host, len(self._new), shapes)
        elif outputs:
            self._native = _core.TorchFunction(function, str(device)).at(
                [shape for _, shape in builder.input_types()], on_host, shapes
            )

    def teach_shim(self, varying: Sequence[int]) -> None:
        """Lets the shim repeat the call that it has passed on, which this kernel has answered."""
        is_plain = all(leaf is None or (type(leaf) is _Result and leaf.view is None) for leaf in self._leaves)
        if shim and is_plain and isinstance(self._native, _core.EagerKernel):
            made = [(shape, strides, DTYPE_CODES[dtype]) for shape, strides, dtype in self._new]
            results = [-1 if leaf is None else leaf.source for leaf in self._leaves]
            shim.remember(self._native, made, self._written, results, varying)

    def __call__(self, inputs: list[torch.Tensor], numbers: Sequence[torch.Tensor] = ()) -> Any:
        made = [allocate(*layout, self._device) for layout in self._new]
        if self._native:
            written = made + [inputs[index] for index in self._written]
            launch(self._native, [*inputs, *numbers], written, self._device)
        sources = inputs + made
        leaves = [_resolve(leaf, sources) if type(leaf) is _Result else leaf for leaf in self._leaves]
        return tree_unflatten(leaves, self._structure)


def allocate(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    if device.type == "ingot" and not shim:
        return new_tensor(shape, strides, dtype)
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def launch(
    native: _core.EagerKernel | _core.TorchKernel,
    inputs: list[torch.Tensor],
    outputs: list[torch.Tensor],
    device: torch.device,
) -> None:
    read, written = [tensor.data_ptr() for tensor in inputs], [tensor.data_ptr() for tensor in outputs]
    if isinstance(native, _core.EagerKernel):
        native.run(read, written)
    else:
        native.run(
            read, written, _interop.stream_for(inputs + outputs, str(device)) if device.type == "cuda" else 0
        )


def _resolve(result: _Result, sources: list[torch.Tensor]) -> torch.Tensor:
    base = sources[result.source]
    if result.view is None:
        return base
    shape, strides, offset = result.view
    return base.detach().as_strided(shape, strides, base.storage_offset() + offset).detach()


class Cache:
    """Forgets what was used longest ago. Safe to use from any thread."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = lock = threading.RLock()
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is not None:
                self._entries.move_to_end(key)
            return entry

    def put(self, key: Hashable, entry: Any) -> Any:
        with self._lock:
            self._entries[key] = entry
            if len(self._entries) > _CAPACITY:
                self._entries.popitem(last=False)
        return entry

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


cache = Cache()
