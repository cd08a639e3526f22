"""Processes that hold PyTorch, so that the main one starts at once and leaves the GPU alone."""

import importlib
import multiprocessing
from collections.abc import Hashable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any


def _call(module: str, function: str, *arguments: object) -> Any:
    return getattr(importlib.import_module(module), function)(*arguments)


class Workers:
    """Jobs with the same key run in the same process, in order, and so can leave state for each other."""

    def __init__(self, count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._processes = [ProcessPoolExecutor(1, context) for _ in range(count)]
        self._assigned: dict[Hashable, int] = {}

    def submit(self, key: Hashable, module: str, function: str, *arguments: object) -> Future[Any]:
        index = self._assigned.setdefault(key, len(self._assigned) % len(self._processes))
        return self._processes[index].submit(_call, module, function, *arguments)

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._processes)) as threads:
            threads.map(lambda process: process.shutdown(cancel_futures=True), self._processes)
