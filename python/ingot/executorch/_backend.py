"""Writes one partition as an Ingot delegate: a blob, and its weights in ExecuTorch's named data store."""

import json
import os
from dataclasses import dataclass
from typing import Any, get_args

import torch
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.tensor import scalar_type_enum
from executorch.exir.tensor_layout import TensorLayout
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind
from torch.fx import Node

from ingot import _core
from ingot._core import Call, VariableId
from ingot._errors import BadInputError, UnsupportedError
from ingot._program import Precision
from ingot.executorch import _nodes, _sizes, _witnesses
from ingot.executorch._parameters import STATIC_KINDS
from ingot.executorch._support import why_unsupported
from ingot.executorch._translate import FunctionBuilder, assign

_ALIGNMENT = 64


@dataclass(frozen=True)
class Options:
    """What a partitioner tells the backend, through ExecuTorch's compile specs."""

    precision: str = "default"
    external_weights: str | None = None
    shared_buffers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            raise BadInputError(
                f"precision must be one of {', '.join(get_args(Precision))}, not {self.precision!r}"
            )
        name = self.external_weights
        if name is not None and (not isinstance(name, str) or not name or os.path.basename(name) != name):
            raise BadInputError(f"external_weights must be a file name without a folder, not {name!r}")

    def to_specs(self) -> list[Any]:
        texts = vars(self) | {
            "shared_buffers": json.dumps(self.shared_buffers) if self.shared_buffers else None
        }
        # One is a file's name, which need not be UTF-8.
        return [
            CompileSpec(key, text.encode(errors="surrogateescape"))
            for key, text in texts.items()
            if text is not None
        ]

    @staticmethod
    def from_specs(specs: list[Any]) -> "Options":
        texts = {
            spec.key: bytes(spec.value).decode(errors="surrogateescape")
            for spec in specs
            if spec.key in vars(Options())
        }
        shared_buffers = tuple(json.loads(texts.pop("shared_buffers", "[]")))
        return Options(**texts, shared_buffers=shared_buffers)


def _row_major_bytes(tensor: torch.Tensor) -> bytes:
    flat = tensor.detach().cpu().resolve_neg().resolve_conj().reshape(-1)
    # Unlike contiguous(), this also mends the stride of a single element.
    flat = flat if flat.stride(0) == 1 else flat.clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy().tobytes()


def _as_nibbles(values: torch.Tensor) -> torch.Tensor:
    halves = values.detach().cpu().contiguous().view(torch.uint8) & 15
    return halves[..., ::2] | halves[..., 1::2] << 4


def _is_int4(weight: Node) -> bool:
    """Whether every use of it says that it has four bits. Exporters hold those one to a byte."""

    def says_so(user: Node) -> bool:
        schema = _nodes.schema_of(user)
        if schema is None or "::dequantize_" not in schema.name or user.args[0] is not weight:
            return False
        given: Any = (
            dict(zip((argument.name for argument in schema.arguments), user.args, strict=False)) | user.kwargs
        )
        return all(
            isinstance(given.get(end), int) and -8 <= given[end] <= 7 for end in ("quant_min", "quant_max")
        )

    return all(map(says_so, weight.users))


def _fits_nibbles(tensor: torch.Tensor) -> bool:
    is_even = (
        tensor.dtype == torch.int8 and tensor.dim() > 0 and tensor.numel() > 0 and tensor.shape[-1] % 2 == 0
    )
    return is_even and int(tensor.min()) >= -8 and int(tensor.max()) <= 7


class BlobBuilder(FunctionBuilder):
    def __init__(self, program: ExportedProgram, options: Options, contents: dict[str, bytes]) -> None:
        """`contents` lets the partitions of one export hold a weight's bytes once between them."""
        super().__init__()
        self._program = program
        self._options = options
        self._contents = contents
        self.store = NamedDataStore()
        # Calls that make weights out of what is stored.
        self.prelude: list[Call] = []
        self._keys: dict[int, str] = {}

    def build(self) -> Any:
        signature, graph = self._program.graph_signature, self._program.graph
        mutated = set(signature.buffers_to_mutate.values())
        shared = set(self._options.shared_buffers)
        inputs, states, state_nodes = [], {}, {}
        for node, spec in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
            if spec.kind not in STATIC_KINDS:
                self.values[node] = self.declare(node.meta["val"])
                inputs.append(node)
            elif spec.target in mutated or spec.target in shared:
                self.values[node] = states[spec.target] = self.static_data(node, spec, is_state=True)
                state_nodes[spec.target] = node
                if spec.target in shared:
                    self.function.share_state(states[spec.target], str(spec.target))
            elif node.users:
                self.values[node] = self.static_data(node, spec, is_state=False)
        witnesses = set(_witnesses.find(graph))
        body = self.prelude + self.translate([node for node in graph.nodes if node not in witnesses])

        returned: Any = graph.output_node().args[0]
        outputs, updates = [], {}
        for value, output in zip(returned, signature.output_specs, strict=True):
            if output.kind == OutputKind.BUFFER_MUTATION:
                updates[output.target] = self._new_value(state_nodes[output.target], value, body)
            elif output.kind == OutputKind.USER_OUTPUT:
                is_state = isinstance(value, Node) and value in state_nodes.values()
                outputs.append(self._new_value(value, value, body) if is_state else self.argument(value))
            else:
                raise UnsupportedError(f"a delegate cannot change {output.target}; use IngotPartitioner")
        self.function.inputs = [self.values[node] for node in inputs]
        if declared := _sizes.declare(inputs):
            self.function.sizes = declared[0]
        self.function.states = list(states.values())
        self.function.body = body + assign([states[name] for name in updates], list(updates.values()))
        self.function.outputs = outputs

        keys = [self._keys.get(index, "") for index in range(len(self.function.variables))]
        blob = self.function.to_blob(keys, self._options.precision)
        return PreprocessResult(blob, data_store_output=self.store.get_named_data_store_output())

    def _new_value(self, state: Node, source: Node, body: list[Call]) -> VariableId:
        """A copy in the state's shape and dtype, which stays as it is while the states are assigned."""
        copy = self.declare(state.meta["val"])
        body.append(Call("aten::copy", "", [self.values[state], self.values[source], False], [copy]))
        return copy

    def constant(self, tensor: torch.Tensor) -> VariableId:
        return self._stored(tensor)

    def static_data(self, node: Node, spec: InputSpec, is_state: bool) -> VariableId:
        name = str(spec.target)
        tensor: Any = self._program.state_dict.get(name, self._program.constants.get(name))
        is_packed = not is_state and _is_int4(node) and _fits_nibbles(tensor)
        # ExecuTorch registers the numbers in a model's code as buffers, under names that mean nothing.
        if spec.kind == InputKind.CONSTANT_TENSOR or name.startswith("_lifted_tensor_constant"):
            return self._stored(tensor, is_packed=is_packed)
        if is_state and (content := _row_major_bytes(tensor)).count(0) == len(content):
            return self.declare(tensor, name)
        # What no checkpoint holds stays in the program, so that a checkpoint can stand in for the .ptd file.
        if spec.persistent is False:
            return self._stored(tensor, name, is_packed=is_packed)
        # A .ptd file has each tensor as the model does, since it is a checkpoint too.
        return self.named_weight(name, tensor, is_packed and self._options.external_weights is None)

    def named_weight(self, name: str, tensor: torch.Tensor, is_packed: bool = False) -> VariableId:
        return self._stored(tensor, name, self._options.external_weights is not None, is_packed)

    def _stored(
        self, tensor: torch.Tensor, name: str = "", is_external: bool = False, is_packed: bool = False
    ) -> VariableId:
        variable = self.declare(tensor, name)
        if is_packed:
            self.function.mark_packed(variable)
            tensor = _as_nibbles(tensor)
        content = _row_major_bytes(tensor)
        digest = _core.digest(content)
        content = self._contents.setdefault(digest, content)
        if is_external:
            layout = TensorLayout(
                scalar_type_enum(tensor.dtype), list(tensor.shape), list(range(tensor.dim()))
            )
            self.store.add_named_data(name, content, _ALIGNMENT, self._options.external_weights, layout)
        else:
            # Names repeat between separately lowered modules; contents that repeat are stored once.
            self.store.add_named_data(digest, content, _ALIGNMENT)
        self._keys[variable.index] = name if is_external else digest
        return variable


def write_delegate(program: ExportedProgram, options: Options, contents: dict[str, bytes]) -> Any:
    return BlobBuilder(program, options, contents).build()


def require_supported(program: ExportedProgram) -> None:
    for node in program.graph.nodes:
        if _nodes.is_call(node) and (reason := why_unsupported(node)):
            raise UnsupportedError(
                f"{_nodes.operator_name(node)} at {_nodes.source_line(node)}: {reason}. "
                "IngotPartitioner would leave this call outside the delegate"
            )


class IngotBackend(BackendDetails):  # type: ignore[misc]
    """The backend behind IngotPartitioner. `to_backend("IngotBackend", program, [])` lowers a whole graph."""

    @staticmethod
    def preprocess(edge_program: ExportedProgram, compile_specs: list[Any]) -> Any:
        require_supported(edge_program)
        return write_delegate(edge_program, Options.from_specs(compile_specs), {})

    @classmethod
    def preprocess_multimethod(
        cls, edge_programs: dict[str, list[ExportedProgram]], compile_specs: dict[str, list[list[Any]]]
    ) -> dict[str, list[Any]]:
        contents: dict[str, bytes] = {}
        return {
            method: [
                write_delegate(program, Options.from_specs(specs), contents)
                for program, specs in zip(programs, compile_specs[method], strict=True)
            ]
            for method, programs in edge_programs.items()
        }

    @classmethod
    def copy_exported_program_for_preprocess(
        cls, edge_program: ExportedProgram, compile_specs: list[Any]
    ) -> ExportedProgram:
        """Nothing here changes the program, and a copy would hold every weight once more."""
        return edge_program
