"""Recorded work, compiled and ready to run on real tensors."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from ingot import _core, _interop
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
        self._ingot_device = _core.torch_device.name() if device.type == "ingot" else str(device)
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

        function = recorder.builder.finish(outputs)
        on_host = [tensor.is_cpu for tensor in inputs] + [True] * (len(function.inputs) - len(inputs))
        self._native = (
            _core.TorchKernel(function, self._ingot_device, on_host, len(self._new)) if outputs else None
        )

    def __call__(self, inputs: list[torch.Tensor], numbers: Sequence[torch.Tensor] = ()) -> Any:
        made = [self._allocate(*layout) for layout in self._new]
        if self._native:
            stream = (
                _interop.stream_for(inputs + made, self._ingot_device) if self._device.type == "cuda" else 0
            )
            targets = made + [inputs[index] for index in self._written]
            self._native.run(
                [tensor.data_ptr() for tensor in (*inputs, *numbers)],
                [tensor.data_ptr() for tensor in targets],
                stream,
            )
        sources = inputs + made
        leaves = [_resolve(leaf, sources) if type(leaf) is _Result else leaf for leaf in self._leaves]
        return tree_unflatten(leaves, self._structure)

    def _allocate(self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        if self._device.type == "ingot":
            return new_tensor(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=self._device)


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

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


cache = Cache()
