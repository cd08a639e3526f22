"""Records the operator calls that PyTorch makes, and repeats them with Ingot."""

import functools
from dataclasses import dataclass, field

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import ingot
from ingot import _core, _interop
from ingot._torch_dtypes import DTYPE_CODES

TABLE = frozenset(_core.operator_names())
_CODES = DTYPE_CODES | {torch.complex64: 9, torch.complex128: 10}
_FACTORY_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


def table_entry(name, overload):
    """The key under which the table serves this overload, if it does."""
    name = name if name.endswith("__") else name.removesuffix("_")
    return next((key for key in (f"{name}.{overload}", name) if key in TABLE), None)


@functools.cache
def out_variant(operator):
    """The schema that a .pte file would call in this one's place, if there is one."""

    def inputs(schema):
        kept = [a for a in schema.arguments if not a.is_out and a.name not in _FACTORY_OPTIONS]
        return [(argument.name, str(argument.type)) for argument in kept]

    for name in operator.overloadpacket.overloads():
        schema = getattr(operator.overloadpacket, name)._schema
        if any(a.is_out for a in schema.arguments) and inputs(schema) == inputs(operator._schema):
            return schema
    return None


def _copied(tree):
    return tree_map_only(torch.Tensor, lambda x: x.clone(memory_format=torch.contiguous_format), tree)


def is_complex(value):
    return isinstance(value, torch.Tensor) and value.is_complex()


def _is_computable(value):
    if isinstance(value, torch.Tensor):
        return value.dtype in _CODES and value.layout == torch.strided and value.is_cpu
    if isinstance(value, torch.dtype):
        return value in _CODES
    return not isinstance(value, complex | torch.Generator)


@dataclass
class RecordedCall:
    operator: torch._ops.OpOverload
    arguments: dict  # by name, as they were before the call
    as_out_variant: bool = False
    expected: list = field(init=False)

    def __post_init__(self):
        self.expected = self.run_eagerly(self.arguments)

    @classmethod
    def of(cls, operator, /, *args, **kwargs):
        defaults = {argument.name: argument.default_value for argument in operator._schema.arguments}
        return cls(operator, _copied(defaults | dict(zip(defaults, args, strict=False)) | kwargs))

    @property
    def name(self):
        return self.operator._schema.name

    @property
    def written(self):
        """The names of the arguments that the call changes."""
        return [argument.name for argument in self.operator._schema.arguments if argument.is_write]

    def run_eagerly(self, arguments):
        """The results, and then the arguments that were written."""
        arguments = _copied(arguments)
        schema = self.operator._schema
        named = {a.name: arguments[a.name] for a in schema.arguments if a.kwarg_only}
        results = self.operator(*(arguments[a.name] for a in schema.arguments if not a.kwarg_only), **named)
        return (tree_leaves(results) if schema.returns else []) + [arguments[name] for name in self.written]

    def in_float64(self):
        """What eager gives without its own rounding errors, or None if it cannot tell."""

        def widen(value):
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                return value.double()
            if isinstance(value, torch.Tensor) and value.is_complex():
                return value.cdouble()
            return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value

        try:
            return self.run_eagerly(tree_map(widen, self.arguments))
        except RuntimeError:
            return None

    def __str__(self):
        def brief(tensor):
            return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"

        return f"{self.operator}{tree_map_only(torch.Tensor, brief, self.arguments)}".replace("'", "")


class Recorder(TorchDispatchMode):
    """Collects the calls to operators of the table, and those that such a call is composed of."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        schema = operator._schema
        is_wanted = table_entry(schema.name, schema.overload_name) and not any(
            a.is_out for a in schema.arguments
        )
        # A shape that changes in place never survives export.
        is_wanted = is_wanted and torch.Tag.inplace_view not in operator.tags
        if is_wanted and all(map(_is_computable, tree_leaves((args, kwargs)))):
            call = RecordedCall.of(operator, *args, **kwargs)
            if all(map(_is_computable, call.expected)):
                self.calls.append(call)
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), composite):
            with self:
                return operator._op_dk(composite, *args, **kwargs)
        return operator(*args, **kwargs)


class _Builder:
    def __init__(self):
        self.function = _core.Function()
        self.inputs = []
        self.tensors = []
        self.body = []

    def declare(self, value):
        if value is None:
            value = torch.empty(0)
        if isinstance(value, torch.Tensor):
            dtype = str(value.dtype).removeprefix("torch.")
            return self.function.add_variable(_core.Kind.Tensor, dtype, list(value.shape), False, "")
        kind = {bool: _core.Kind.Bool, int: _core.Kind.Int, float: _core.Kind.Double}[type(value)]
        return self.function.add_variable(kind, "int64", [], False, "")

    def reinterpreted(self, operator, source, example):
        """Complex tensors enter and leave as pairs of floats."""
        result = self.declare(example)
        self.body.append(_core.Call(f"aten::{operator}", "", [source], [result]))
        return result

    def argument(self, value):
        if is_complex(value):
            return self.reinterpreted("view_as_complex", self.argument(torch.view_as_real(value)), value)
        if isinstance(value, torch.Tensor):
            self.inputs.append(self.declare(value))
            self.tensors.append(_interop.view(value))
            return self.inputs[-1]
        if isinstance(value, list | tuple):
            return [self.argument(item) for item in value]
        if isinstance(value, torch.dtype):
            return _CODES[value]
        return None if isinstance(value, torch.device | torch.layout | torch.memory_format) else value

    def call(self, recorded):
        """Adds the call, and gives the variables that hold what `recorded.expected` lists."""
        schema = (recorded.as_out_variant and out_variant(recorded.operator)) or recorded.operator._schema
        names = [argument.name for argument in schema.arguments if not argument.is_out]
        arguments = {name: self.argument(recorded.arguments.get(name)) for name in names}
        returned = recorded.expected[: len(recorded.expected) - len(recorded.written)]
        results = [self.declare(value) for value in returned]
        self.body.append(_core.Call(schema.name, schema.overload_name, list(arguments.values()), results))
        results += [arguments[name] for name in recorded.written]
        return [
            self.reinterpreted("view_as_real", result, torch.view_as_real(value.resolve_conj()))
            if is_complex(value)
            else result
            for result, value in zip(results, recorded.expected, strict=True)
        ]


def run_calls(calls, device):
    """The results of each call, or the error that it met. They share a program, to compile quickly."""
    builder = _Builder()
    built = [builder.call(call) for call in calls]
    builder.function.inputs = builder.inputs
    builder.function.body = builder.body
    builder.function.outputs = [result for results in built for result in results]
    try:
        outputs = _core.run_function(builder.function, builder.tensors, device)
    except ingot.Error as error:
        return [error] if len(calls) == 1 else [run_calls([call], device)[0] for call in calls]
    tensors = (torch.from_dlpack(output.to("cpu").__dlpack__()) for output in outputs)
    return [
        [
            torch.view_as_complex(next(tensors).clone(memory_format=torch.contiguous_format))
            if is_complex(value)
            else next(tensors)
            for value in call.expected
        ]
        for call in calls
    ]


def difference(results, expected):
    """How the results miss PyTorch's default tolerances, or None."""
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if wanted is None:
            continue
        wanted = torch.as_tensor(wanted, dtype=result.dtype)
        if torch.equal(result, wanted):
            continue
        try:
            torch.testing.assert_close(result, wanted, equal_nan=True)
        except AssertionError as error:
            return f"result {index}: {' '.join(str(error).split())}"
    return None
