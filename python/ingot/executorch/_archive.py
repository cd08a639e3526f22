"""Opens the .pt2 files that `ingot export` is given."""

import zipfile

import torch
from torch.export import ExportedProgram

from ingot._errors import BadInputError
from ingot._quiet import quiet_dependencies


def load_archive(path: str) -> ExportedProgram:
    with open(path, "rb") as file, quiet_dependencies():
        if not zipfile.is_zipfile(file):
            raise BadInputError(f"{path}: this is not a .pt2 archive, which torch.export.save writes")
        file.seek(0)
        try:
            return torch.export.load(file)
        except Exception as error:
            raise BadInputError(
                f"{path}: torch.export.load cannot read it: {error}. If it names a library's operators or "
                "classes, import that in Python and call ingot.export"
            ) from error
