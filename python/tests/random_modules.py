"""Seeded small modules with buffers, views, in-place operators, mixed dtypes and dynamic dims.

Each is exported, and held against eager PyTorch over several calls. Values are small multiples of 1/8, and a
module is kept only while eager computes it without rounding, so the results must be equal in every dtype.

    python python/tests/random_modules.py COUNT [FIRST_SEED]
"""

import gc
import random
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import ingot
from helpers import export_with_partitioner, has_early_hook
from ingot._quiet import quiet_dependencies
from ingot.executorch import _nodes, _partitioner

DTYPES = [torch.float32] * 4 + [torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.int32]
EXAMPLE_ROWS, MOST_ROWS = 5, 9
# The rows of each call to a dynamic module.
ROWS = [EXAMPLE_ROWS, MOST_ROWS, 1, 3, 0, 2]


class UnsuitableError(Exception):
    """Eager's result is not one that an export must give exactly."""


class ExactArithmetic(TorchDispatchMode):
    """Lets through only values that even bfloat16 holds, and only sums that any order gives exactly."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.numel() > 0 and not operator.is_view:
            limit = 15 if result.dtype == torch.bfloat16 else 120
            eighths = result.double() * 8
            if "empty" not in operator.name() and not (
                eighths.abs().max() <= 8 * limit and torch.equal(eighths, eighths.round())
            ):
                raise UnsuitableError
        return result


def overlaps_itself(tensor):
    places = torch.arange(tensor.untyped_storage().nbytes()).as_strided(tensor.shape, tensor.stride())
    return places.unique().numel() < tensor.numel()


def written(target, source=None):
    """Refuses the writes whose result PyTorch leaves undefined."""
    if not torch.compiler.is_exporting():
        with torch.utils._python_dispatch._disable_current_modes():
            shares = isinstance(source, torch.Tensor) and source.untyped_storage() is target.untyped_storage()
            if shares or overlaps_itself(target):
                raise UnsuitableError
    return target


@dataclass
class TensorPlan:
    """`None` in the shape stands for the dynamic number of rows."""

    shape: list
    dtype: torch.dtype
    layout: str
    seed: int

    def make(self, rows=EXAMPLE_ROWS, call=0):
        shape = [rows if size is None else size for size in self.shape]
        generator = torch.Generator().manual_seed(self.seed + call)
        values = torch.randint(-4, 5, shape, generator=generator)
        values = (values / 2 if self.dtype.is_floating_point else values).to(self.dtype)
        if self.layout == "reversed":
            order = list(reversed(range(len(shape))))
            return values.permute(order).contiguous().permute(order)
        if self.layout == "offset":
            return torch.cat([values.new_zeros(3), values.flatten()])[3:].view(shape)
        return values


@dataclass
class RandomModule:
    inputs: dict = field(default_factory=dict)
    state: dict = field(default_factory=dict)
    parameters: set = field(default_factory=set)
    lines: list = field(default_factory=list)
    returned: list = field(default_factory=list)

    @property
    def source(self):
        body = [*self.lines, f"return ({''.join(name + ', ' for name in self.returned)})"]
        return f"def forward(self, {', '.join(self.inputs)}):\n" + "".join(f"    {line}\n" for line in body)

    @property
    def is_dynamic(self):
        return any(None in plan.shape for plan in self.inputs.values())

    @property
    def needs_ingots_trace(self):
        """By itself, torch.export gets assignments and `.data` wrong or refuses them."""
        return any(line.startswith("self.") or ".data." in line for line in self.lines)

    def __str__(self):
        plans = [f"{name}: {plan}" for name, plan in (self.inputs | self.state).items()]
        return "\n".join([*plans, f"parameters: {sorted(self.parameters)}", self.source])

    def build(self):
        scope = {"torch": torch, "written": written}
        exec(self.source, scope)
        module = type("Random", (torch.nn.Module,), {"forward": scope["forward"]})()
        for name, plan in self.state.items():
            if name in self.parameters:
                module.register_parameter(name, torch.nn.Parameter(plan.make(), requires_grad=False))
            else:
                module.register_buffer(name, plan.make())
        return module

    def calls(self):
        rows = ROWS if self.is_dynamic else [EXAMPLE_ROWS] * 3
        return [[plan.make(count, call) for plan in self.inputs.values()] for call, count in enumerate(rows)]

    def run_eagerly(self):
        """The results of each call."""
        module, calls, results, sharing = self.build(), self.calls(), [], set()
        with torch.no_grad(), ExactArithmetic():
            for inputs in calls:
                returned = module(*inputs)
                storages = [result.untyped_storage()._cdata for result in returned]
                sharing.add(tuple(map(storages.index, storages)))
                results.append([result.clone() for result in returned])
        # Whether `contiguous` or `flatten` copies may depend on a size being 0 or 1, which no trace can tell.
        if len(sharing) > 1:
            raise UnsuitableError
        return results


class Generator:
    """Adds a line at a time, and takes it back unless eager runs the module at every size."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.module = RandomModule()
        # For each tensor that a line may name, its value in the first call and whether each dim is dynamic.
        self.known = {}

    def generate(self):
        pick, module = self.random.choice, self.module
        columns, is_dynamic = pick([2, 3, 4]), self.random.random() < 0.4
        for name in ("input", "y")[: pick([1, 1, 2])]:
            rows = None if is_dynamic else pick([1, 2, 3])
            module.inputs[name] = self.plan(
                pick([[rows, columns], [rows, columns], [rows], [rows, 2, columns]])
            )
        for name in "abc"[: pick([0, 1, 2, 2, 3, 3])]:
            module.state[name] = self.plan(pick([[columns], [columns], [2, columns], [columns, columns], []]))
            if self.random.random() < 0.2:
                module.parameters.add(name)
        if len(module.state) > 1 and self.random.random() < 0.5:
            module.state["b"].shape, module.state["b"].dtype = (
                module.state["a"].shape,
                module.state["a"].dtype,
            )
        self.observe([*module.inputs, *(f"self.{name}" for name in module.state)])

        length = self.random.randint(3, 10)
        kinds = [
            self.view,
            self.view,
            self.compute,
            self.compute,
            self.write,
            self.write,
            self.update,
            self.update,
            self.stride,
            self.assign,
        ]
        for _ in range(8 * length):
            if len(module.lines) < length:
                self.attempt(pick(kinds))
        names = list(self.known)
        module.returned = list(dict.fromkeys([names[-1], *self.random.sample(names, min(len(names), 3))]))
        return module

    def plan(self, shape):
        layout = self.random.choice(["plain", "plain", "plain", "reversed", "offset"])
        return TensorPlan(shape, self.random.choice(DTYPES), layout, self.random.randrange(2**30))

    def observe(self, names):
        self.module.returned = names
        results = self.module.run_eagerly()
        if any(result.dim() > 4 or result.numel() > 500 for result in results[1]):
            raise UnsuitableError
        known = {}
        for name, *values in zip(names, *results, strict=True):
            is_dynamic = [len({value.shape[dim] for value in values}) > 1 for dim in range(values[0].dim())]
            # PyTorch would assume that a size stays above 1, and Ingot would then rightly refuse the others.
            for dim in filter(is_dynamic.__getitem__, range(len(is_dynamic))):
                if values[0].shape[dim] % EXAMPLE_ROWS or values[4].shape[dim] != 0:
                    raise UnsuitableError
            known[name] = (values[0], is_dynamic)
        self.known = known

    def attempt(self, kind):
        name, lines = f"v{len(self.module.lines)}", self.module.lines
        try:
            line = kind()
        except (IndexError, ValueError):
            return
        defines = line.startswith("= ")
        lines.append(f"{name} {line}" if defines else line)
        try:
            self.observe([*self.known, name] if defines else list(self.known))
        except (UnsuitableError, RuntimeError, IndexError, TypeError):
            lines.pop()

    def tensor(self):
        """Later ones are likelier, which makes chains."""
        names = list(self.known)
        return self.random.choice(names + names[-2:] * 2)

    def fixed_dim(self, name):
        value, is_dynamic = self.known[name]
        dim = self.random.choice([dim for dim in range(value.dim()) if not is_dynamic[dim]])
        return dim, value.shape[dim]

    def number(self):
        return self.random.choice([2, -1, 3, 0.5, -1.5, 0.25])

    def operand(self):
        return self.random.choice([self.tensor, self.tensor, self.number])()

    def view(self):
        x, pick = self.tensor(), self.random.choice
        rank = self.known[x][0].dim()
        if self.random.random() < 0.5:
            order = self.random.sample(range(rank), rank)
            return "= " + pick(
                [
                    f"{x}.permute({order})",
                    f"{x}.transpose(0, -1)",
                    f"{x}.unsqueeze({pick([0, -1])})",
                    f"{x}.flatten()",
                    f"{x}.expand(2, *{x}.shape)",
                    f"{x}.detach()",
                    f"{x}.contiguous()",
                ]
            )
        dim, size = self.fixed_dim(x)
        start, before = self.random.randrange(size), ":, " * dim
        return "= " + pick(
            [
                f"{x}[{before}{start}:]",
                f"{x}[{before}::2]",
                f"{x}[{before}{start}]",
                f"{x}.narrow({dim}, {start}, 1)",
                f"{x}.unfold({dim}, {pick([1, 2])}, {pick([1, 2])})",
                f"{x}.split({start + 1}, {dim})[-1]",
                f"{x}.squeeze({dim})",
                f"{x}.diagonal(0, {dim}, {self.fixed_dim(x)[0]})",
            ]
        )

    def stride(self):
        """A view within the tensor's own elements, or anywhere in a storage that the module made."""
        x, pick = self.tensor(), self.random.choice
        value, is_dynamic = self.known[x]
        if self.random.random() < 0.5:
            dim, size = self.fixed_dim(x)
            sizes = [f"{x}.size({d})" if d != dim else str(size - 1) for d in range(value.dim())]
            strides = [f"{x}.stride({d})" for d in (*range(value.dim()), dim)]
            if size < 2:
                raise ValueError
            return f"= {x}.as_strided([{', '.join(sizes)}, 2], [{', '.join(strides)}])"
        if self.module.is_dynamic or any(is_dynamic):
            raise ValueError
        sizes = [pick([1, 2, 3]) for _ in range(pick([1, 2]))]
        strides, offset = [pick([0, 1, 2, 3]) for _ in sizes], pick([None, 3, 4])
        return f"= {x}.as_strided({sizes}, {strides}, {offset})"

    def compute(self):
        x, y, pick = self.tensor(), self.operand(), self.random.choice
        dim = self.random.randrange(max(self.known[x][0].dim(), 1))
        return "= " + pick(
            [
                f"{x} + {y}",
                f"{x} * {y}",
                f"{y} - {x}",
                f"{x} / 2",
                f"{x}.sum({dim})",
                f"{x}.sum({dim})",
                f"{x}.cumsum({dim})",
                f"{x}.clone()",
                f"{x}.to({pick(DTYPES)})",
                f"{x}.to({pick(DTYPES)}, copy=True)",
                f"{x}.relu()",
                f"{x}.flip({dim})",
                f"torch.where({x} > 0, {x}, {y})",
                f"torch.cat([{x}, {self.tensor()}], {dim})",
                f"{x} * {self.tensor()}.size(0)",
                f"{x}.clamp(-1, 2)",
            ]
        )

    def write(self):
        x, y, source, pick = self.tensor(), self.operand(), self.tensor(), self.random.choice
        return pick(
            [
                f"written({x}, {y}).add_({y})",
                f"written({x}, {y}).mul_({y})",
                f"written({x}, {source}).copy_({source})",
                f"written({x}).relu_()",
                f"written({x}).neg_()",
                f"written({x}).fill_({self.number()})",
                f"written({x}).clamp_(-2, 1)",
                f"written({x}).masked_fill_({source} > 0, 1)",
                f"written({x}).tril_()",
                f"with torch.no_grad(): written({x}, {y}).sub_({y})",
            ]
        )

    def update(self):
        pick, source = self.random.choice, self.tensor()
        first, second = (f"self.{pick(list(self.module.state))}" for _ in range(2))
        return pick(
            [
                f"written({first}, {source}).copy_({source})",
                f"written({first}, {second}).copy_({second})",
                f"written({first}, {source}).add_({source})",
                f"written({first}).data.mul_(-1)",
                f"= {first}.clone()",
            ]
        )

    def assign(self):
        """A buffer keeps its shape, dtype and layout, and shares memory with no other."""
        module, source = self.module, self.tensor()
        plain = [
            name
            for name, plan in module.state.items()
            if plan.layout == "plain" and name not in module.parameters
        ]
        first, second = (f"self.{self.random.choice(plain)}" for _ in range(2))
        old, other = self.known[first][0], self.known[second][0]
        if first != second and (old.shape, old.dtype) == (other.shape, other.dtype):
            return self.random.choice(
                [f"{first}, {second} = {second}, {first}", f"{first}, {second} = {second} + 1, {first}"]
            )
        if self.known[source][0].shape != old.shape or any(self.known[source][1]):
            raise ValueError
        return f"{first} = {source}.to({old.dtype}).clone(memory_format=torch.contiguous_format)"


def is_rightly_refused(module, error):
    """A tensor with an offset has other memory before it, which a file does not hold."""
    plans = (module.inputs | module.state).values()
    return "reaches memory beside" in str(error) and any(plan.layout == "offset" for plan in plans)


def leaving_outside(operators):
    """Ingot still runs these, as kernel calls between the delegates."""
    ask_table = _partitioner.why_unsupported
    return mock.patch.object(
        _partitioner,
        "why_unsupported",
        lambda node: "the test says so" if _nodes.operator_name(node) in operators else ask_table(node),
    )


def compare(module, program):
    for call, (inputs, expected) in enumerate(zip(module.calls(), module.run_eagerly(), strict=True)):
        # The new values of changed inputs come first.
        results = program(*inputs)
        assert len(expected) <= len(results) <= len(expected) + len(inputs)
        torch.testing.assert_close(
            list(results[-len(expected) :]),
            expected,
            rtol=0,
            atol=0,
            msg=lambda text, call=call: f"call {call}: {text}",
        )


def check(seed, path):
    """Raises unless the module of this seed gives eager's results. Returns False if it is rightly refused."""
    module = Generator(seed).generate()
    rows = torch.export.Dim("rows", max=MOST_ROWS)
    dims = tuple({0: rows} for _ in module.inputs) if module.is_dynamic else None
    export = (
        export_with_partitioner
        if seed % 4 == 0 and has_early_hook() and not module.needs_ingots_trace
        else ingot.export
    )
    try:
        with (
            leaving_outside(["aten::relu", "aten::flip", "aten::sub"] if seed % 3 == 0 else []),
            quiet_dependencies(),
        ):
            warnings.simplefilter("ignore", ingot.NotDelegatedWarning)
            warnings.filterwarnings("ignore", "erase_node")
            export(module.build(), module.calls()[0], path, dynamic_shapes=dims)
        compare(module, ingot.load(path, "cpu"))
    except Exception as error:
        if isinstance(error, ingot.UnsupportedError) and is_rightly_refused(module, error):
            return False
        raise AssertionError(f"seed {seed}:\n{module}") from error
    return True


def main(count, first=1):
    torch.set_num_threads(1)
    # Tracing makes many small objects, and searching PyTorch's own for garbage each time is slow.
    gc.freeze()
    gc.set_threshold(100_000)
    failed, refused, start = [], 0, time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                refused += not check(seed, Path(folder) / "model.pte")
            except AssertionError as error:
                failed.append(seed)
                print(
                    error, *traceback.format_exception(error.__cause__ or error, limit=-2), sep="", flush=True
                )
            if (done := seed - first + 1) % 100 == 0 or done == count:
                cost = (time.process_time() - start) / done
                print(
                    f"seeds {first} to {seed}: {len(failed)} failed, {refused} refused, {cost:.2f} s each",
                    flush=True,
                )
    return failed


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
