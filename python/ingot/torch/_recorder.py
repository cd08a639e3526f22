"""Runs PyTorch code on meta tensors and writes down, as one Function, what it would compute."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from ingot._core import VariableId
from ingot.torch import _schemas
from ingot.torch._builder import Builder, NotRecordableError, literal
from ingot.torch._decompositions import OVERRIDES, Decomposition, aten, decomposition_of
from ingot.torch._layout import is_dense


@dataclass
class Number:
    """An argument whose value is an input of the function."""

    example: float
    variable: VariableId


@dataclass
class Memory:
    """A meta storage. `owner` is the tensor that it was made for; others that use it are views."""

    owner: torch.Tensor
    input_index: int | None = None
    input_variable: VariableId | None = None
    writes: int = 0


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.builder = Builder()
        self.memories: dict[int, Memory] = {}
        self._input_count = 0
        # By id. Each entry keeps its tensor alive, and knows how many writes its memory had seen.
        self._values: dict[int, tuple[torch.Tensor, VariableId, int]] = {}
        self._decomposing: set[Any] = set()

    def tensor_input(self, real: torch.Tensor) -> torch.Tensor:
        if real.layout != torch.strided:
            raise NotRecordableError(f"a tensor has the layout {real.layout}")
        meta = torch.empty_strided(real.shape, real.stride(), dtype=real.dtype, device="meta")
        memory, value = self.builder.load(meta)
        self.memories[meta.untyped_storage()._cdata] = Memory(meta, self._input_count, memory)
        self._input_count += 1
        self._define(meta, value)
        return meta

    def number_input(self, example: float) -> Number:
        return Number(example, self.builder.number_input(example))

    def memory_of(self, tensor: torch.Tensor) -> Memory:
        return self.memories.setdefault(tensor.untyped_storage()._cdata, Memory(tensor))

    def value_of(self, tensor: torch.Tensor) -> VariableId:
        if id(tensor) not in self._values:
            if not tensor.is_cpu or tensor.dim() > 0:
                raise NotRecordableError("it uses a tensor that is no argument")
            with torch.utils._python_dispatch._disable_current_modes():
                return self.builder.apply("aten::scalar_tensor", [literal(tensor.item())], tensor.dtype, [])
        _, variable, writes = self._values[id(tensor)]
        if writes != self.memory_of(tensor).writes:
            raise NotRecordableError("it reads a view of a tensor that has changed")
        return variable

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, args, kwargs or {})

    def call(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op in OVERRIDES:
            results = self._decompose(op, OVERRIDES[op], args, kwargs)
            if results is not NotImplemented:
                return results
        if _schemas.is_random(op) or torch.Tag.data_dependent_output in op.tags:
            raise NotRecordableError(f"{op.name()} needs the host")
        if op is aten.as_strided.default:
            return self._as_strided(*args, **kwargs)
        if op._schema.is_mutable and _schemas.functional_form(op):
            return self._mutate(op, args, kwargs)
        failure = NotRecordableError(f"Ingot does not have {op.name()}")
        if _schemas.is_in_table(op) and not op._schema.is_mutable:
            try:
                return self._from_table(op, args, kwargs)
            except NotRecordableError as error:
                failure = error
        decomposition = decomposition_of(op)
        results = self._decompose(op, decomposition, args, kwargs) if decomposition else NotImplemented
        if results is NotImplemented:
            raise failure
        return results

    def _define(self, tensor: torch.Tensor, variable: VariableId) -> None:
        self._values[id(tensor)] = (tensor, variable, self.memory_of(tensor).writes)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.value_of(value)
        if isinstance(value, list | tuple):
            return [self._argument(item) for item in value]
        return value.variable if isinstance(value, Number) else literal(value)

    def _from_table(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        named = _schemas.by_name(op, args, kwargs)
        arguments = self._argument(list(named.values()))
        args, kwargs = tree_map_only(Number, lambda number: number.example, (args, kwargs))
        results = op(*args, **({**kwargs, "device": "meta"} if "device" in named else kwargs))
        if not _schemas.is_view(op):
            results = tree_map_only(torch.Tensor, self._in_new_memory, results)
        tensors = tree_leaves(results)
        if not all(tensor is None or isinstance(tensor, torch.Tensor) for tensor in tensors):
            raise NotRecordableError(f"{op.name()} gives a number")
        declare = self.builder.declare
        variables = [declare(torch.float32, [0]) if t is None else declare(t.dtype, t.shape) for t in tensors]
        self.builder.append(op._schema.name, op._schema.overload_name, arguments, variables)
        for tensor, variable in zip(tensors, variables, strict=True):
            if tensor is not None:
                self._define(tensor, variable)
        return results

    @staticmethod
    def _in_new_memory(result: torch.Tensor) -> torch.Tensor:
        """Meta kernels are careless: some return an argument, or a part of something larger."""
        return torch.empty_like(result, device="meta")

    def _decompose(
        self, op: Any, function: Decomposition, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if any(isinstance(value, Number) for value in (*args, *kwargs.values())):
            return NotImplemented
        if op in self._decomposing:
            return NotImplemented
        known = len(self.memories)
        self._decomposing.add(op)
        try:
            with self:
                results = function(*args, **kwargs)
        finally:
            self._decomposing.remove(op)
        if results is NotImplemented or _schemas.is_view(op) or op._schema.is_mutable or op._can_decompose():
            return results
        older = set(list(self.memories)[:known])

        def unaliased(result: Any) -> Any:
            if not isinstance(result, torch.Tensor):
                return result
            is_new = result.untyped_storage()._cdata not in older and is_dense(result)
            return result if is_new else self._from_table(aten.clone.default, (result,), {})

        return tree_map(unaliased, results)

    def _mutate(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outs = _schemas.out_names(op)
        targets = [kwargs[name] for name in outs] or [args[0]]
        rest = {name: value for name, value in kwargs.items() if name not in outs}
        results = tree_leaves(self.call(_schemas.functional_form(op), args, rest))
        for target, result in zip(targets, results, strict=True):
            if result.shape != target.shape or not torch.can_cast(result.dtype, target.dtype):
                raise NotRecordableError("its result does not fit the tensor that it is written to")
            memory = self.memory_of(target)
            if memory.owner is not target:
                raise NotRecordableError("it writes to a view")
            value = self.builder.apply("ingot::assign", [self.value_of(result)], target.dtype, target.shape)
            memory.writes += 1
            self._define(target, value)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _as_strided(self, x: torch.Tensor, size: Any, stride: Any, storage_offset: int | None = None) -> Any:
        memory = self.memory_of(x)
        if memory.input_index is not None and storage_offset is not None:
            raise NotRecordableError("it depends on where an argument lies in its storage")
        view = x.as_strided(size, stride, storage_offset)
        stored = self.builder.store(self.value_of(memory.owner), memory.owner)
        arguments = [stored, list(size), list(stride), view.storage_offset()]
        self._define(view, self.builder.apply("aten::as_strided_copy", arguments, x.dtype, size))
        return view
