"""Takes traced methods through ExecuTorch to files, for `ingot.export`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch.export import ExportedProgram

from ingot.executorch._partitioner import IngotPartitioner


def lower(programs: dict[str, ExportedProgram], partitioner: IngotPartitioner) -> Any:
    # The check holds calls to the dtypes of ExecuTorch's own kernels, which the delegate is not limited to.
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(programs, partitioner=[partitioner], compile_config=config)
    return edge.to_executorch()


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
