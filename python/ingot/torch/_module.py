"""Known to users as torch.ingot. There is one device, with one queue."""

import contextlib
import time
from collections.abc import Iterator

import torch

from ingot import _core
from ingot._errors import DeviceError
from ingot.torch import _kernels, _memory
from ingot.torch._abi import shim

_Device = torch.device | str | int | None


def backing_device() -> str:
    """The Ingot device that holds the tensors. The variable INGOT_TORCH_DEVICE chooses it."""
    return _core.torch_device.name()


def is_available() -> bool:
    try:
        backing_device()
    except DeviceError:
        return False
    return True


def device_count() -> int:
    return int(is_available())


def current_device() -> int:
    return 0


def set_device(device: _Device) -> None:
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    _memory.check_index(index)


@contextlib.contextmanager
def device(device: _Device) -> Iterator[None]:
    set_device(device)
    yield


def synchronize(device: _Device = None) -> None:
    """Waits for every operator."""
    set_device(device)
    _core.torch_device.finish()


class Event:
    """A moment between two operators, as torch.mps.Event. Recording a timed one waits for them."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._is_timed = enable_timing
        self._seconds: float | None = None

    def record(self) -> None:
        if self._is_timed:
            synchronize()
            self._seconds = time.perf_counter()

    def wait(self) -> None:
        """Later operators follow earlier ones anyway."""

    def synchronize(self) -> None:
        synchronize()

    def query(self) -> bool:
        synchronize()
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("both events must be made with enable_timing=True, and recorded")
        return (end_event._seconds - self._seconds) * 1e3


def empty_cache() -> None:
    """Returns unused memory to the driver, including the working memory of compiled operators."""
    _kernels.cache.clear()
    if shim:
        shim.forget()
    _core.torch_device.empty_cache()


def current_allocated_memory() -> int:
    """The bytes that tensors hold."""
    return _core.torch_device.allocated_bytes()


def max_allocated_memory() -> int:
    return _core.torch_device.peak_bytes()


def reset_peak_memory_stats() -> None:
    _core.torch_device.reset_peak()


def driver_allocated_memory() -> int:
    """The bytes that Ingot has taken from the driver, for any purpose."""
    return _core.torch_device.reserved_bytes()


# Random numbers come from PyTorch's CPU generator, so these act on that one.


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


def get_rng_state(device: _Device = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: _Device = None) -> None:
    torch.set_rng_state(new_state.cpu())


# PyTorch asks every device module for the rest.

manual_seed_all = manual_seed


def is_initialized() -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def _is_in_bad_fork() -> bool:
    return False
