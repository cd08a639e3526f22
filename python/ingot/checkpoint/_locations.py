"""Applies a map_location."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias, Union

from ingot.checkpoint._frameworks import Framework

if TYPE_CHECKING:
    import torch

Device: TypeAlias = Union[str, "torch.device"]
MapLocation: TypeAlias = Device | Mapping[str, Device] | Callable[[str], Device | None] | None


class Placement:
    """The device for each tag. A function is asked once per tag."""

    def __init__(self, map_location: MapLocation, framework: Framework) -> None:
        self._map_location = map_location
        self._framework = framework
        self._devices: dict[str, str] = {}

    def device(self, tag: str) -> str:
        if tag not in self._devices:
            self._devices[tag] = str(self._choose(tag) or "cpu")
        return self._devices[tag]

    def ingot_device(self, tag: str) -> str:
        return self._framework.ingot_device(self.device(tag))

    def _choose(self, tag: str) -> Device | None:
        if isinstance(self._map_location, Mapping):
            table = {str(key): device for key, device in self._map_location.items()}
            return table.get(tag) or table.get(f"{tag}:0") or table.get(tag.partition(":")[0])
        return self._map_location(tag) if callable(self._map_location) else self._map_location
