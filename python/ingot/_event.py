"""What a call that does not wait gives."""

from collections.abc import Callable
from typing import Any

from ingot import _core


class Event:
    """A call that `Method.start` began. Dropping it neither waits for the call nor stops it.

    Attributes:
        outputs: The tensors that the call will write, to pass to further calls at once. They are torch
            tensors if the call is on PyTorch's stream, and otherwise `Tensor`s, which wait when read.
    """

    def __init__(
        self, native: _core.Event, outputs: tuple[Any, ...], results: Callable[[], tuple[Any, ...]]
    ) -> None:
        self._native = native
        self._results = results
        self.outputs = outputs

    def done(self) -> bool:
        """Whether the call has ended, well or not."""
        return self._native.is_done()

    def wait(self) -> None:
        """Raises the call's error, or that of an earlier call whose outputs it read. Ctrl-C cancels it."""
        self._native.wait()

    def result(self) -> tuple[Any, ...]:
        """Waits, and returns what a plain call would have."""
        self.wait()
        return self._results()

    def cancel(self) -> None:
        """Asks the call to stop at its next step. If it does, `wait` raises CancelledError."""
        self._native.cancel()
