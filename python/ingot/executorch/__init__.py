"""Ingot as a backend of ExecuTorch's exporter and runtime."""

from ingot._quiet import quiet_dependencies

try:
    with quiet_dependencies():
        from ingot.executorch._backend import IngotBackend
        from ingot.executorch._partitioner import IngotPartitioner
        from ingot.executorch._runtime import register_runtime
except ModuleNotFoundError as error:
    if error.name in ("torch", "executorch"):
        raise ModuleNotFoundError(
            f"exporting needs {error.name}; install it with: pip install 'ingot-runtime[export]'",
            name=error.name,
        ) from None
    raise

__all__ = ["IngotBackend", "IngotPartitioner", "register_runtime"]
