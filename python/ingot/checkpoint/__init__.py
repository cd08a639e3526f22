"""Reads torch.save files, safetensors files and sharded folders without running any code in them, and writes
the first two. Needs no torch."""

import os
import warnings
from typing import Any, NamedTuple

from ingot import _core
from ingot._errors import BadInputError
from ingot.checkpoint._decode import Decoder
from ingot.checkpoint._encode import Encoder
from ingot.checkpoint._frameworks import FrameworkName, framework_named
from ingot.checkpoint._locations import MapLocation, Placement
from ingot.checkpoint._objects import Global, Object

__all__ = ["File", "Global", "LossWarning", "Object", "TensorInfo", "load", "save"]


class LossWarning(UserWarning):
    """The format that was written could not keep something."""


class TensorInfo(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    location: str


class File:
    """An open checkpoint. Opening reads its structure but no tensor data."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._file = _core.Checkpoint.open(self._path)
        self.format: str = self._file.format
        self.tensors: dict[str, TensorInfo] = {
            name: TensorInfo(dtype, tuple(shape), location)
            for name, dtype, shape, location in self._file.tensors()
        }

    def load(
        self,
        map_location: MapLocation = None,
        *,
        framework: FrameworkName | None = None,
        mmap: bool = False,
        verify: bool = True,
    ) -> Any:
        """Everything, with its nesting. The arguments are those of `ingot.checkpoint.load`."""
        maker = framework_named(framework)
        placement = Placement(map_location, maker)
        values, root = self._file.load(placement.ingot_device, mmap, verify)
        try:
            return Decoder(values, maker, placement).decode(root)
        except RecursionError:
            raise BadInputError(
                f"{self._path}: its nesting is deeper than Python's recursion limit; load its tensors by name"
            ) from None

    def load_tensor(
        self,
        name: str,
        map_location: MapLocation = None,
        *,
        framework: FrameworkName | None = None,
        mmap: bool = False,
        verify: bool = True,
    ) -> Any:
        """One of `tensors`. Reads only the storage that it views."""
        maker = framework_named(framework)
        placement = Placement(map_location, maker)
        value = _core.TensorValue(self._file.load_tensor(name, placement.ingot_device, mmap, verify))
        return maker.tensor(value, placement.device(self.tensors[name].location))


def load(
    path: str | os.PathLike[str],
    map_location: MapLocation = None,
    *,
    framework: FrameworkName | None = None,
    mmap: bool = False,
    verify: bool = True,
) -> Any:
    """What the checkpoint, index of shards or folder at `path` holds.

    `map_location` is a device, a mapping from the file's location tags to devices, or a function of the tag.
    Whatever it does not place goes to the CPU. Tensors are those of `framework`: "torch" (the default if it
    is installed), "numpy" or "ingot". With `mmap`, CPU tensors view the file. `verify=False` skips checksums.
    An instance of a class that Ingot does not know comes back as an `Object`.
    """
    return File(path).load(map_location, framework=framework, mmap=mmap, verify=verify)


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Writes atomically, in the format that the suffix names, and warns of what that format cannot keep.

    Torch tensors, NumPy arrays and Ingot tensors on any device are all saved as CPU tensors.
    """
    encoder = Encoder()
    root = encoder.encode(value)
    for loss in _core.save_checkpoint(encoder.values, root, os.fspath(path)):
        warnings.warn(f"{os.fspath(path)}: {loss}", LossWarning, stacklevel=2)
