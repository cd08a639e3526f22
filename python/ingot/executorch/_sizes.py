"""The symbols of a traced method, and the rules that the sizes of its inputs must keep."""

import builtins
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._subclasses import FakeTensor
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from ingot import _core
from ingot._errors import UnsupportedError
from ingot.executorch._expressions import postfix

_UNBOUNDED = 2**63 - 1
_DEFAULT_MAX = 1024
# PyTorch traces as if no size were 0 or 1, so a min up to this says nothing about the model.
_ASSUMED_MIN = 2


@dataclass(frozen=True)
class Source:
    """Dim `dim` of input `position` is `scale * symbol + offset`. A number counts as its own dim 0."""

    position: int
    dim: int
    scale: int = 1
    offset: int = 0


@dataclass(frozen=True)
class _Traced:
    """What PyTorch knew when Ingot first met the program. Lowering it adds guards and may narrow ranges."""

    ranges: dict[Any, Any]
    guard_count: int


_traced: "weakref.WeakKeyDictionary[Any, _Traced]" = weakref.WeakKeyDictionary()


def expression_of(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def sizes_of(node: Node) -> Sequence[Any]:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        return value.shape
    return [value] if isinstance(value, torch.SymInt) else []


def _symbolic_sizes(inputs: Sequence[Node]) -> Iterator[tuple[int, int, torch.SymInt]]:
    for position, node in enumerate(inputs):
        for dim, size in enumerate(sizes_of(node)):
            if isinstance(size, torch.SymInt):
                yield position, dim, size


def _shape_env(inputs: Sequence[Node]) -> Any:
    return next((size.node.shape_env for _, _, size in _symbolic_sizes(inputs)), None)


def user_inputs(program: ExportedProgram) -> list[Node]:
    """Those that a call passes. None and strings were fixed at export."""
    pairs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    return [
        node
        for node, spec in pairs
        if spec.kind == InputKind.USER_INPUT and not isinstance(getattr(spec.arg, "value", 0), str | None)
    ]


def as_the_user_wrote(name: str) -> str:
    """A graph calls `input` "input_1", so as not to hide the builtin."""
    return name.removesuffix("_1") if name.removesuffix("_1") in vars(builtins) else name


def _input_name(node: Node) -> str:
    return as_the_user_wrote(node.name)


def is_dynamic(node: Node) -> bool:
    return any(not expression_of(size).is_number for size in sizes_of(node))


def find_sources(inputs: Sequence[Node]) -> dict[Any, Source]:
    """Where each symbol can be read. A size such as `m * n` that cannot be solved is a symbol by itself."""
    sizes = [(position, dim, expression_of(size)) for position, dim, size in _symbolic_sizes(inputs)]
    sources: dict[Any, Source] = {}
    for position, dim, size in sorted(sizes, key=lambda entry: not entry[2].is_Symbol):
        offset, rest = size.as_coeff_Add()
        scale, symbol = rest.as_coeff_Mul()
        if symbol.is_Symbol and scale.is_Integer and scale > 0:
            sources.setdefault(symbol, Source(position, dim, int(scale), int(offset)))
    for position, dim, size in sizes:
        if not size.free_symbols.issubset(sources):
            sources.setdefault(size, Source(position, dim))
    return sources


def _shape_env_of_graph(graph: Graph) -> Any:
    values = (node.meta.get("val") for node in graph.find_nodes(op="placeholder"))
    return next((value.fake_mode.shape_env for value in values if isinstance(value, FakeTensor)), None)


def remembered_env(graph: Graph) -> Any:
    """The ShapeEnv of a graph that comes from a program given to `remember`, or else None."""
    env = _shape_env_of_graph(graph)
    return env if env is not None and env in _traced else None


def remember(program: ExportedProgram) -> None:
    """Notes the ranges and guards of the trace, unless that was done before."""
    if (env := _shape_env_of_graph(program.graph)) is not None and env not in _traced:
        _traced[env] = _Traced(dict(env.var_to_range), len(env.guards))


def narrowed_sizes(program: ExportedProgram) -> list[str]:
    """Describes each dim of an input that no longer has the range that it was exported with."""
    inputs, found = user_inputs(program), []
    for position, dim, size in _symbolic_sizes(inputs):
        env: Any = size.node.shape_env
        place, left = f"dim {dim} of input {_input_name(inputs[position])}", env.bound_sympy(size.node.expr)
        if env not in _traced:
            # Too late to know the ranges, but `map` is the one call that is known to fix a size.
            if size.node.expr.is_number and _has_map(program):
                found.append(f"{place} was exported as dynamic, but is now fixed at {size.node.expr}")
            continue
        # `expr` has been simplified by all that was learnt since, and may be a mere number by now.
        asked = bound_sympy(size.node._expr, _traced[env].ranges)
        if left.upper < asked.upper or left.lower > max(asked.lower, _lowest_traced(size.node.expr)):
            found.append(
                f"{place} was to go from {asked.lower} to {asked.upper}, but lowering left only "
                f"{left.lower} to {left.upper}"
            )
    return found


def _has_map(program: ExportedProgram) -> bool:
    return bool(program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.map_impl))


def unmet_bounds(program: ExportedProgram, dynamic_shapes: Any) -> list[str]:
    """PyTorch holds a named Dim to its max, but lets the model lower that of `Dim.DYNAMIC` in silence."""
    inputs = user_inputs(program)
    bounds = {
        f"{upper_bound(size)} for dim {dim} of {_input_name(inputs[position])}": upper_bound(size)
        for position, dim, size in _symbolic_sizes(inputs)
    }
    hints = [hint for hint in tree_leaves(dynamic_shapes) if isinstance(hint, type(Dim.DYNAMIC))]
    unmet = Counter(hint.max for hint in hints if hint.max is not None) - Counter(bounds.values())
    return [
        f"a dim was given max={asked}, but the model does not go so far; the bounds are {', '.join(bounds)}"
        for asked in unmet
    ]


def _lowest_traced(size: Any) -> Any:
    return size.xreplace(dict.fromkeys(size.free_symbols, _ASSUMED_MIN)) if size.free_symbols else 0


def bound_by_default(program: ExportedProgram) -> None:
    """Gives a max to each dynamic dim of an input that has none, as with `Dim.AUTO`."""
    inputs = user_inputs(program)
    for position, _, size in _symbolic_sizes(inputs):
        if not isinstance(inputs[position].meta["val"], torch.Tensor):
            continue
        symbolic: Any = size.node
        env = symbolic.shape_env
        # A dim that was found to equal another has a symbol of its own too.
        for symbol in symbolic.expr.free_symbols | symbolic._expr.free_symbols:
            if not env.var_to_range[symbol].upper.is_Integer:
                example = int(env.backed_var_to_val.get(symbol, 0))
                bounded = ValueRanges(env.var_to_range[symbol].lower, max(_DEFAULT_MAX, 4 * example))
                env._update_var_to_range(symbol, bounded)
    if (env := _shape_env(inputs)) is not None:
        known = program.range_constraints.items()
        program._range_constraints = {key: env.bound_sympy(key) & old for key, old in known}


def unbounded_sizes(program: ExportedProgram) -> list[str]:
    """ExecuTorch takes the example's size as the bound of these, so larger inputs fail only when run."""
    inputs = user_inputs(program)
    return [
        f"dimension {dim} of input {_input_name(inputs[position])} is dynamic but has no upper bound; "
        'give it one, as in torch.export.Dim("batch", max=64)'
        for position, dim, size in _symbolic_sizes(inputs)
        if isinstance(inputs[position].meta["val"], torch.Tensor) and upper_bound(size) is None
    ]


def upper_bound(size: Any) -> int | None:
    """Over all the inputs that are accepted, which have sizes of 0 and 1 too: `8 - n` can be 8."""
    expression = expression_of(size)
    if expression.is_number:
        return int(expression)
    ranges = {symbol: size.node.shape_env.var_to_range[symbol] for symbol in expression.free_symbols}
    for lowest in range(_ASSUMED_MIN + 1):
        widened = {
            symbol: ValueRanges(lowest, known.upper) if lowest < known.lower <= _ASSUMED_MIN else known
            for symbol, known in ranges.items()
        }
        if (bound := bound_sympy(expression, widened).upper).is_Integer:
            return int(bound)
    return None


def _is_about_layout(guard: Any) -> bool:
    """Rerunning an operator on fake tensors compares sizes with 1 and with each other, to choose strides."""
    if isinstance(guard, sympy.And | sympy.Or):
        return any(_is_about_layout(part) for part in guard.args)
    return isinstance(guard, sympy.Ne)


def _follows_from_ranges(guard: Any, env: Any) -> bool:
    """Such a guard could refuse nothing more than the sizes 0 and 1."""
    return guard.is_Relational and env.bound_sympy(guard).lower is sympy.true


def _guards(env: Any) -> list[Any]:
    traced = _traced[env].guard_count if env in _traced else len(env.guards)
    guards = [guard.expr for guard in env.guards[:traced]]
    guards += [guard.expr for guard in env.guards[traced:] if not _is_about_layout(guard.expr)]
    guards += [check.expr for checks in env.deferred_runtime_asserts.values() for check in checks]
    # Not env.replace, which would also simplify by the ranges and so by the very guards.
    replaced = (
        guard.xreplace({symbol: env._find(symbol) for symbol in guard.free_symbols}) for guard in guards
    )
    return [
        guard
        for guard in dict.fromkeys(replaced)
        if guard.free_symbols and not _follows_from_ranges(guard, env)
    ]


def _name_of(symbol: Any, env: Any) -> str | None:
    """That of the user's Dim."""
    for source in env.var_to_sources.get(symbol, ()):
        name = source.name() if callable(source.name) else source.name
        if (name := env.source_name_to_debug_name.get(name, name)).isidentifier():
            return str(name)
    return None


def _declare_symbol(symbol: Any, source: Source, node: Node, env: Any) -> _core.Symbol:
    known = env.bound_sympy(symbol)
    is_tensor = isinstance(node.meta["val"], torch.Tensor)
    lowest = int(known.lower) if known.lower.is_Integer else -_UNBOUNDED
    if not symbol.is_Symbol or (is_tensor and lowest <= _ASSUMED_MIN):
        lowest = 0 if is_tensor else -_UNBOUNDED
    highest = min(int(known.upper), _UNBOUNDED) if known.upper.is_Integer and symbol.is_Symbol else _UNBOUNDED
    size = _input_name(node) + (f".size({source.dim})" if is_tensor else "")
    name = _name_of(symbol, env) or (size if (source.scale, source.offset) == (1, 0) else str(symbol))
    return _core.Symbol(name, lowest, highest, source.position, source.dim, source.scale, source.offset)


def declare(inputs: Sequence[Node]) -> tuple[_core.DeclaredSizes, list[str]] | None:
    """The rules that these inputs alone can be held to, and a note on each that a file cannot hold."""
    sources, env = find_sources(inputs), _shape_env(inputs)
    if not sources:
        return None
    positions = {symbol: position for position, symbol in enumerate(sources)}
    symbols = [_declare_symbol(key, source, inputs[source.position], env) for key, source in sources.items()]
    sizes = [
        _core.InputSizes(
            _input_name(node), [postfix(expression_of(size), positions) for size in sizes_of(node)]
        )
        for node in inputs
    ]
    guards, left_out = [], []
    for guard in _guards(env):
        if guard.free_symbols.issubset(sources):
            try:
                guards.append(postfix(guard, positions))
            except UnsupportedError as error:
                left_out.append(
                    f"the trace assumed that {guard}, and calls will not be checked for it: {error}"
                )
    return _core.DeclaredSizes(symbols, sizes, guards), left_out
