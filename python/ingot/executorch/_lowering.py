"""Takes traced methods through ExecuTorch to files, for `ingot.export`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.sym_shape_eval_pass import ConstraintBasedSymShapeEvalPass
from executorch.exir.tensor import TensorSpec
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from ingot._errors import UnsupportedError
from ingot._report import NotDelegated, describe
from ingot.executorch import _calling, _sizes
from ingot.executorch._editing import graphs_of
from ingot.executorch._partitioner import HostSharingPartitioner, IngotPartitioner, SharedBufferOutsideError
from ingot.executorch._sharing import find_shared_buffers


class _UpperBounds(ConstraintBasedSymShapeEvalPass):  # type: ignore[misc]
    """Plans memory for inputs of size 0 and 1 too, which ExecuTorch leaves out of account."""

    def call(self, graph_module: GraphModule) -> Any:
        specs = [node.meta.get("spec") for graph in graphs_of(graph_module) for node in graph.nodes]
        for spec in tree_leaves(specs):
            if isinstance(spec, TensorSpec):
                spec.shape = [_sizes.upper_bound(size) or size for size in spec.shape]
        return super().call(graph_module)


def _lower_with(programs: dict[str, ExportedProgram], partitioner: IngotPartitioner, **settings: Any) -> Any:
    # The check holds calls to the dtypes of ExecuTorch's own kernels, which the delegate is not limited to.
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(programs, partitioner=[partitioner], compile_config=config)
    for name in programs:
        _calling.make_storable(edge.exported_program(name))
    try:
        lowered = edge.to_executorch(ExecutorchBackendConfig(sym_shape_eval_pass=_UpperBounds(), **settings))
    except RuntimeError as error:
        if "Missing out variants" not in str(error):
            raise
        stranded = [call for call in partitioner.report if f"'{call.operator}'" in str(error)]
        raise UnsupportedError(
            f"{describe(stranded or partitioner.report)}\nExecuTorch has no kernel to run there either. "
            "Write the call with other operators, or give ingot.export a function that does: "
            "decompositions={operator: function}"
        ) from None
    for name, program in programs.items():
        if problems := _sizes.narrowed_sizes(program):
            raise UnsupportedError(f"{name}: {'; '.join(problems)}")
    return lowered


def lower(programs: dict[str, ExportedProgram], **options: Any) -> tuple[Any, list[NotDelegated]]:
    """The ExecuTorch program and the calls that stayed outside. `options` are the partitioner's."""
    options["shared_buffers"] = find_shared_buffers(programs)
    partitioner = IngotPartitioner(**options)
    try:
        return _lower_with(programs, partitioner), partitioner.report
    except SharedBufferOutsideError:
        partitioner = HostSharingPartitioner(**options)
    planner = MemoryPlanningPass(share_mutable_buffers=True)
    return _lower_with(programs, partitioner, memory_planning_pass=planner), partitioner.report


def write(program: Any, path: Path) -> None:
    """Renames finished files into place, so a failure harms nothing and a loaded program keeps its bytes."""
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as name:
        folder = Path(name)
        program.write_tensor_data_to_file(folder)
        data_files = list(folder.iterdir())
        with (folder / path.name).open("wb") as file:
            program.write_to_file(file)
        for finished in [*data_files, folder / path.name]:
            os.replace(finished, path.parent / finished.name)
