"""Prints results as Markdown."""

import statistics

from bench.catalog import MODELS
from bench.results import Machine, Measurement, ModelResult, Results


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def cell(value: float | None, style: str = ",.0f", unit: float = 1) -> str:
    return "" if value is None else format(value / unit, style)


def ratio(first: float | None, second: float | None) -> float | None:
    return first / second if first and second else None


def time_cell(measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    return (
        f"{cell(measurement.median_us)} FAILED".strip()
        if measurement.failure
        else cell(measurement.median_us)
    )


def floor_us(model: ModelResult, machine: Machine | None) -> float | None:
    if machine is None:
        return None
    reading = model.weight_bytes / machine.copy_bytes_per_second
    return max(reading, model.operations / machine.operations_per_second) * 1e6


def speed_up(model: ModelResult, device: str) -> float | None:
    """Over the fastest of PyTorch's paths. A wrong result has none."""
    ours = model.ingot[device]
    theirs = [peer.median_us for peer in model.pytorch.values() if peer.median_us]
    return min(theirs) / ours.median_us if theirs and ours.median_us and not ours.failure else None


def times_table(results: Results, devices: list[str]) -> str:
    models = {name: model for name, model in results.models.items() if not MODELS[name].variant_of}
    peers = list(dict.fromkeys(peer for model in models.values() for peer in model.pytorch))
    header = [
        "time in µs",
        *peers,
        *(f"Ingot {d}" for d in devices),
        *(f"speed-up, {d}" for d in devices),
        "floor",
    ]
    rows = [
        [
            name,
            *(time_cell(model.pytorch.get(peer)) for peer in peers),
            *(time_cell(model.ingot[device]) for device in devices),
            *(cell(speed_up(model, device), ".2f") for device in devices),
            cell(floor_us(model, results.machine)),
        ]
        for name, model in models.items()
    ]
    means = []
    for device in devices:
        ratios = [gain for model in models.values() if (gain := speed_up(model, device))]
        means.append(cell(statistics.geometric_mean(ratios), ".2f") if 0 < len(ratios) == len(models) else "")
    if any(means):
        rows.append(["geometric mean", *[""] * (len(peers) + len(devices)), *means, ""])
    return table(header, rows)


def details_table(results: Results, device: str) -> str:
    header = [
        f"Ingot {device}",
        "error",
        "PyTorch's error",
        "kernels",
        "load, ms",
        "from an empty cache, ms",
        "its time, µs",
        "MB",
        "PyTorch's least MB",
    ]
    rows = []
    for name, model in results.models.items():
        ours = model.ingot[device]
        their_bytes = min(
            (peer.device_bytes for peer in model.pytorch.values() if peer.device_bytes), default=None
        )
        rows.append(
            [
                name,
                cell(ours.error, ".1e"),
                cell(model.pytorch_error, ".1e"),
                cell(ours.kernels),
                cell(ours.load_ms),
                cell(ours.cold_load_ms),
                cell(ours.cold_median_us),
                cell(ours.device_bytes, unit=1e6),
                cell(their_bytes, unit=1e6),
            ]
        )
    return table(header, rows)


def variants_table(results: Results, devices: list[str]) -> str:
    """Each variant beside the model that it varies, if that was measured too."""
    rows = []
    for name, model in results.models.items():
        if not (baseline := MODELS[name].variant_of):
            continue
        for device in devices:
            ours = model.ingot[device]
            theirs = results.models[baseline].ingot[device] if baseline in results.models else Measurement()
            speed = None if ours.failure else ratio(theirs.median_us, ours.median_us)
            memory = ratio(ours.device_bytes, theirs.device_bytes)
            rows.append([name, device, time_cell(ours), baseline, cell(speed, ".2f"), cell(memory, ".0%")])
    return table(["variant", "device", "time in µs", "beside", "speed", "memory"], rows) if rows else ""


def failures(results: Results) -> list[str]:
    return [
        f"{name}, {path}: {measurement.failure}"
        for name, model in results.models.items()
        for path, measurement in (model.ingot | model.pytorch).items()
        if measurement.failure
    ]


def markdown(results: Results, devices: list[str]) -> str:
    parts = []
    if machine := results.machine:
        parts.append(
            f"{machine.name}, {results.dtype}, PyTorch {machine.torch_version}. "
            f"A copy moves {machine.copy_bytes_per_second / 1e9:,.0f} GB/s and a large matrix product "
            f"runs at {machine.operations_per_second / 1e12:,.2f} TFLOP/s."
        )
    parts += [times_table(results, devices), variants_table(results, devices)]
    parts += [details_table(results, device) for device in devices]
    parts += [f"FAILED {failure}" for failure in failures(results)]
    return "\n\n".join(filter(None, parts))
