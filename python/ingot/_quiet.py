"""Keeps ExecuTorch from talking to the user, or changing their logging, on Ingot's behalf."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class _OnlyErrors(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR


@contextmanager
def quiet_dependencies() -> Iterator[None]:
    # ExecuTorch logs through the root logger's functions, which install a handler if there is none.
    root, placeholder = logging.getLogger(), logging.NullHandler()
    level = root.level
    root.addHandler(placeholder)
    # torchao, which ExecuTorch imports, draws deprecation notices from this logger.
    pytree = logging.getLogger("torch.utils._pytree")
    only_errors = _OnlyErrors()  # its own, so that the end of a nested use leaves it in place
    pytree.addFilter(only_errors)
    try:
        with warnings.catch_warnings():
            for category in (DeprecationWarning, FutureWarning):
                warnings.filterwarnings("ignore", category=category, module="torch|executorch|copyreg")
            # Untrue here: the partitioner has every mutable buffer's first value stored.
            warnings.filterwarnings("ignore", "Mutation on a buffer in the model is detected")
            yield
    finally:
        pytree.removeFilter(only_errors)
        root.removeHandler(placeholder)
        root.setLevel(level)
