"""Takes traced methods through ExecuTorch to files, for `ingot.export`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from torch.export import ExportedProgram

from ingot._report import NotDelegated
from ingot.executorch._partitioner import HostSharingPartitioner, IngotPartitioner, SharedBufferOutsideError
from ingot.executorch._sharing import find_shared_buffers, tie_updates_to_buffers


def _delegate(programs: dict[str, ExportedProgram], partitioner: IngotPartitioner) -> Any:
    # The check holds calls to the dtypes of ExecuTorch's own kernels, which the delegate is not limited to.
    config = EdgeCompileConfig(_check_ir_validity=False)
    return to_edge_transform_and_lower(programs, partitioner=[partitioner], compile_config=config)


def lower(programs: dict[str, ExportedProgram], **options: Any) -> tuple[Any, list[NotDelegated]]:
    """The ExecuTorch program and the calls that stayed outside. `options` are the partitioner's."""
    options["shared_buffers"] = find_shared_buffers(programs)
    if options["shared_buffers"]:
        for program in programs.values():
            tie_updates_to_buffers(program)
    partitioner = IngotPartitioner(**options)
    try:
        return _delegate(programs, partitioner).to_executorch(), partitioner.report
    except SharedBufferOutsideError:
        partitioner = HostSharingPartitioner(**options)
    config = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True))
    return _delegate(programs, partitioner).to_executorch(config), partitioner.report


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
