"""What a run measures."""

from dataclasses import dataclass, field


@dataclass
class Measurement:
    """One model on one of PyTorch's paths or one of Ingot's devices."""

    median_us: float | None = None
    p99_us: float | None = None
    load_ms: float | None = None
    # From an empty cache: the time to the first result, and the speed that this start reached.
    cold_load_ms: float | None = None
    cold_median_us: float | None = None
    kernels: int | None = None
    device_bytes: int | None = None
    # The distance from the float32 reference, as a share of that reference's length.
    error: float | None = None
    failure: str | None = None


@dataclass
class ModelResult:
    weight_bytes: int
    operations: int
    pytorch_error: float
    ingot: dict[str, Measurement] = field(default_factory=dict)
    pytorch: dict[str, Measurement] = field(default_factory=dict)


@dataclass
class Machine:
    name: str
    torch_version: str
    copy_bytes_per_second: float  # read and written
    operations_per_second: float


@dataclass
class Results:
    dtype: str
    machine: Machine | None
    models: dict[str, ModelResult]
