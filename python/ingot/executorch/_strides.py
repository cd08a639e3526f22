"""Makes `as_strided` mean the same in any layout.

Strides address a tensor's storage, but ExecuTorch turns views into copies and Ingot has no layouts at all. So
each storage that is addressed by strides becomes a vector in the graph, and a vector has only one layout.
"""

import itertools
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node, map_arg

from ingot._errors import UnsupportedError
from ingot.executorch import _editing, _nodes, _sizes
from ingot.executorch._editing import Inserter, storage_of

aten = torch.ops.aten
_BY_STRIDES = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)
# PyTorch cannot undo these views, or does it wrongly, when something is written through them.
_ONE_WAY_VIEWS = (aten.as_strided.default, aten.unfold.default, aten.expand.default, aten.expand_as.default)
_LAYOUT_QUESTIONS = (aten.sym_stride.int, aten.sym_storage_offset.default)


class _OutOfReachError(UnsupportedError):
    pass


def _example(number: Any) -> int:
    return int(_nodes.typical(number.meta["val"] if isinstance(number, Node) else number))


def _expression(number: Any) -> Any:
    return _sizes.expression_of(number.meta["val"] if isinstance(number, Node) else number)


def _span(sizes: Any, strides: Any) -> Any:
    return 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def _dense_order(tensor: torch.Tensor) -> list[int] | None:
    """The dims from outermost to innermost, if the tensor has neither gaps nor overlaps."""
    sizes, strides = [*map(_example, tensor.shape)], [*map(_example, tensor.stride())]
    order = sorted(range(tensor.dim()), key=lambda dim: (-strides[dim], -sizes[dim]))
    is_dense = torch.empty_strided(sizes, strides, device="meta").permute(order).is_contiguous()
    return order if is_dense else None


def _starts_row_major(tensor: torch.Tensor) -> bool:
    with _editing.without_guards():
        return tensor.is_contiguous() and _example(tensor.storage_offset()) == 0


def _is_vector(node: Node) -> bool:
    tensor = node.meta["val"]
    return tensor.dim() == 1 and (_expression(tensor.stride(0)), _expression(tensor.storage_offset())) == (
        1,
        0,
    )


def _view_arguments(node: Node) -> tuple[Any, Any, Any]:
    """The sizes, strides and offset of a call by strides."""
    names = (parameter.name for parameter in _nodes.schema_of(node).arguments)
    given: dict[str, Any] = dict(zip(names, node.args, strict=False)) | node.kwargs
    offset = given.get("storage_offset")
    return (
        given["size"],
        given["stride"],
        given["self"].meta["val"].storage_offset() if offset is None else offset,
    )


def _stays_within(tensor: torch.Tensor, sizes: Any, strides: Any, offset: Any) -> bool:
    """Whether, in the example, the view has only elements that the tensor has too."""
    sizes, strides = [*map(_example, sizes)], [*map(_example, strides)]
    own_sizes, own_strides = [*map(_example, tensor.shape)], [*map(_example, tensor.stride())]
    start, length = _example(offset) - _example(tensor.storage_offset()), _span(own_sizes, own_strides)
    if 0 in sizes:
        return True
    if start < 0 or start + _span(sizes, strides) > length:
        return False
    if _dense_order(tensor) is not None:
        return True
    is_own = torch.zeros(length, dtype=torch.bool)
    is_own.as_strided(own_sizes, own_strides).fill_(True)
    return bool(is_own.as_strided(sizes, strides, start).all())


def _may_outgrow_strides(tensor: torch.Tensor) -> bool:
    """Whether a dynamic dim of a tensor with gaps can run into the next row of the example's layout."""
    dims = sorted(zip(tensor.stride(), tensor.shape, strict=True), key=lambda dim: _example(dim[0]))
    dims = [(stride, size) for stride, size in dims if _example(stride) > 0 and _expression(size) != 1]
    return any(
        not _expression(size).is_number
        and not _expression(outer).has(*_expression(size).free_symbols)
        and (_sizes.upper_bound(size) or _example(size)) * _example(stride) > _example(outer)
        for (stride, size), (outer, _) in itertools.pairwise(dims)
    )


def _is_written_through(node: Node) -> bool:
    """Whether a one-way view lies between the tensor and the owner of its storage."""
    while node.all_input_nodes:
        if node.target in _ONE_WAY_VIEWS:
            return True
        source = node.all_input_nodes[0]
        # A split has no storage to compare, and a `reshape` that copies is a view only by its schema.
        is_split = storage_of(node) is None and getattr(node.target, "is_view", False)
        if not (is_split or _nodes.is_getitem(node)) and storage_of(source) != storage_of(node):
            return False
        node = source
    return False


class _Storage:
    """The memory of `owner`, the first node that has it, as a vector."""

    def __init__(self, program: ExportedProgram, owner: Node, readers: list[Node], is_written: bool) -> None:
        self._owner, tensor = owner, owner.meta["val"]
        self._start = _expression(tensor.storage_offset())
        is_enough = all(_stays_within(tensor, *_view_arguments(node)) for node in readers)
        # A result may be a view inside, as that of `reshape` is, and PyTorch cannot write through two.
        if is_enough and _is_vector(owner) and (owner.op == "placeholder" or not is_written):
            self.vector = owner
            return
        around = None if is_enough else self._surroundings(program, is_written)
        first_call = next(node for node in owner.graph.nodes if node.op != "placeholder" and node > owner)
        insert, users = Inserter(first_call), list(owner.users)
        self.vector = self._as_vector(insert, around)
        if is_written:
            self._take_over(users, insert)

    def view(self, insert: Inserter, tensor: torch.Tensor, vector: Node | None = None) -> Node:
        return insert.call(aten.as_strided.default, vector or self.vector, *self._layout(insert, tensor))

    def offset(self, insert: Inserter, offset: Any) -> Node | int:
        return insert.size(_expression(offset) - self._start)

    def _layout(self, insert: Inserter, tensor: torch.Tensor) -> tuple[Any, Any, Any]:
        sizes, strides = (
            [insert.size(_expression(n)) for n in part] for part in (tensor.shape, tensor.stride())
        )
        return sizes, strides, self.offset(insert, tensor.storage_offset())

    def _surroundings(self, program: ExportedProgram, is_written: bool) -> Node:
        """All of the storage that a weight is a part of."""
        spec = dict(_editing.inputs_of(program)).get(self._owner)
        weight = _editing.stored_value(program, spec) if spec else None
        if weight is None or is_written:
            raise _OutOfReachError(f"it reaches memory beside the elements of {self._owner.name}")
        self._start = 0
        whole = weight.detach().as_strided(
            [weight.untyped_storage().nbytes() // weight.element_size()], [1], 0
        )
        return _editing.add_constant(program, whole.clone(), f"around_{self._owner.name}")

    def _as_vector(self, insert: Inserter, around: Node | None) -> Node:
        owner, tensor = self._owner, self._owner.meta["val"]
        if around is None and (order := _dense_order(tensor)) is not None:
            in_order = insert.call(aten.permute.default, owner, order)
            return insert.call(aten.clone.default, insert.call(aten.flatten.using_ints, in_order))
        if _may_outgrow_strides(tensor):
            raise UnsupportedError(
                f"{owner.name} is a part of a larger tensor, which its dynamic dims can outgrow"
            )
        # Each element is stored once, however often an expanded tensor shows it.
        for dim in range(tensor.dim()):
            if _example(tensor.stride(dim)) == 0:
                owner = insert.call(aten.slice.Tensor, owner, dim, 0, 1)
        tensor = owner.meta["val"]
        if around is None:
            length = insert.size(_span(map(_expression, tensor.shape), map(_expression, tensor.stride())))
            around = insert.call(aten.full.default, [length], 0, dtype=tensor.dtype)
        return insert.call(aten.as_strided_scatter.default, around, owner, *self._layout(insert, tensor))

    def _take_over(self, users: list[Node], insert: Inserter) -> None:
        """The owner becomes a view of the vector, so that each sees what is written to the other."""
        owner = self._owner
        view = self.view(insert, owner.meta["val"])
        view.meta["val"] = owner.meta["val"]
        for user in users:
            user.replace_input_with(owner, view)
        if owner.op == "placeholder":
            at_end = Inserter(owner.graph.output_node(), origin=view)
            at_end.call(aten.copy_.default, owner, at_end.call(aten.copy.default, owner, view))


def _address_vector(node: Node, storage: _Storage) -> None:
    if node.all_input_nodes[0] is storage.vector and node.target is not aten.as_strided_copy.default:
        return
    insert, tensor = Inserter(node), node.all_input_nodes[0].meta["val"]
    sizes, strides, offset = _view_arguments(node)
    is_scatter = node.target is aten.as_strided_scatter.default
    sources = [node.args[1]] if is_scatter else []
    target = node.target if is_scatter else aten.as_strided.default
    result = insert.call(target, storage.vector, *sources, sizes, strides, storage.offset(insert, offset))
    if is_scatter and tensor is not storage.vector.meta["val"]:
        result = storage.view(insert, tensor, result)
    if node.target is aten.as_strided_copy.default:
        result = insert.call(aten.clone.default, result, memory_format=torch.contiguous_format)
    # Offsets count from the old storage until the graph is traced again.
    result.meta["val"] = node.meta["val"]
    node.replace_all_uses_with(result)
    node.graph.erase_node(node)


def _repair_storage(program: ExportedProgram, nodes: list[Node], owner: Node, is_written: bool) -> None:
    readers = [node for node in nodes if node.target in _BY_STRIDES]
    storage = _Storage(program, owner, readers, is_written)
    for node in nodes:
        if node in readers:
            _address_vector(node, storage)
            continue
        for target in filter(_is_written_through, _editing.written_by(node)):
            node.replace_input_with(target, storage.view(Inserter(node), target.meta["val"]))


def _addressed_storages(graph: Graph) -> dict[int | None, list[Node]]:
    calls: dict[int | None, list[Node]] = {}
    for node in graph.nodes:
        addressed = node.all_input_nodes[:1] if node.target in _BY_STRIDES else []
        for tensor in addressed or filter(_is_written_through, _editing.written_by(node)):
            calls.setdefault(storage_of(tensor), []).append(node)
    return calls


def _answer_from_sizes(question: Node) -> None:
    answer = Inserter(question).size(_expression(question))
    for user in list(question.users):
        user.args, user.kwargs = map_arg(
            (user.args, user.kwargs), lambda node: answer if node is question else node
        )
    question.graph.erase_node(question)


def needs_repair(program: ExportedProgram) -> bool:
    return any(_addressed_storages(graph) for graph in _editing.graphs_of(program))


def repair(program: ExportedProgram, is_last_chance: bool) -> None:
    """A nested graph sees only a part of a storage. A `no_grad` block can wait until it has been inlined."""
    written = _editing.written_storages(program)
    for graph in _editing.graphs_of(program):
        for node in [node for node in graph.nodes if node.target in _LAYOUT_QUESTIONS]:
            _answer_from_sizes(node)
        for storage, nodes in _addressed_storages(graph).items():
            owner = next(node for node in graph.nodes if storage_of(node) == storage)
            try:
                _repair_storage(program, nodes, owner, storage in written)
            except UnsupportedError as error:
                if is_last_chance or graph is program.graph or not isinstance(error, _OutOfReachError):
                    raise UnsupportedError(
                        f"{_nodes.operator_name(nodes[0])} at {_nodes.source_line(nodes[0])}: {error}. "
                        "Call contiguous() or clone() on it first"
                    ) from None


def lost_layouts(program: ExportedProgram) -> list[str]:
    """Describes the calls that `repair` came too late for. Only inputs and means keep their layouts."""
    inputs = [node for node in _sizes.user_inputs(program) if storage_of(node) is not None]
    whole = {node for node in inputs if _starts_row_major(node.meta["val"])}
    return [
        f"{name} at {_nodes.source_line(node)} may address other elements than in PyTorch, since ExecuTorch "
        "has made its input contiguous"
        for graph in _editing.graphs_of(program)
        for node in graph.nodes
        if (name := _nodes.operator_name(node)).startswith("aten::as_strided")
        and (source := node.all_input_nodes[0]) not in whole
        and _nodes.operator_name(source) != "aten::mean"
    ]
