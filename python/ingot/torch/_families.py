"""Lets recordings that differ only in a length share what is compiled, as those of a growing cache do."""

from collections import Counter, deque
from collections.abc import Sequence

from ingot import _core
from ingot._errors import Error
from ingot.torch._builder import Builder

# For each variable of a function.
_Shapes = Sequence[tuple[int, ...]]
# The same, with this for the extents that vary.
_BOUND = 1 << 16
_MOST_VARYING_DIMS = 2


def _pattern(first: _Shapes, second: _Shapes) -> tuple[tuple[int, ...], ...]:
    return tuple(
        tuple(a if a == b else _BOUND for a, b in zip(*shapes, strict=True))
        for shapes in zip(first, second, strict=True)
    )


class Family:
    """The recordings with one outline. Fixed shapes make faster kernels, so only the third that fits a
    pattern gets a dynamic function."""

    def __init__(self) -> None:
        self._recent: deque[_Shapes] = deque(maxlen=16)
        self._dynamic: dict[_Shapes, _core.EagerFunction] = {}

    def kernel(
        self, builder: Builder, on_host: Sequence[bool], new_outputs: int, output_shapes: _Shapes
    ) -> _core.EagerKernel:
        arguments = (builder.input_types(), on_host, new_outputs)
        if function := self._dynamic_function(builder):
            try:
                kernel = function.at(*arguments)
                if list(map(tuple, kernel.output_shapes)) == list(output_shapes):
                    return kernel
            except Error:
                pass  # an operator needs its shapes fixed, or else the error comes again below
        return _core.EagerFunction(builder.function).at(*arguments)

    def _dynamic_function(self, builder: Builder) -> _core.EagerFunction | None:
        shapes = builder.shapes
        for pattern, function in list(self._dynamic.items()):
            if _pattern(pattern, shapes) == pattern:
                return function
        patterns = Counter(_pattern(earlier, shapes) for earlier in list(self._recent))
        if shapes not in list(self._recent):
            self._recent.append(shapes)
        for pattern, count in patterns.most_common():
            if count >= 2 and all(shape.count(_BOUND) <= _MOST_VARYING_DIMS for shape in pattern):
                general = builder.function.copy()
                for variable, bounds in enumerate(pattern):
                    if _BOUND in bounds:
                        general.set_bounds(variable, bounds)
                return self._dynamic.setdefault(pattern, _core.EagerFunction(general))
        return None
