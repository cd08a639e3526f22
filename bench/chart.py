"""Draws a benchmark's figures: `python -m bench.chart results.json chart.svg`."""

import argparse
import json
from pathlib import Path
from typing import Any

LABEL_WIDTH = 150
BAR_WIDTH = 420
ROW_HEIGHT = 44
TOP = 34
THEIRS, OURS, FLOOR = "#9aa3ad", "#d9822b", "#1c2127"


def text(x: float, y: float, content: str, colour: str = FLOOR, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" text-anchor="{anchor}">{content}</text>'


def bar(y: float, share: float, colour: str, label: str) -> str:
    length = share * BAR_WIDTH
    rectangle = f'<rect x="{LABEL_WIDTH}" y="{y:.0f}" width="{length:.0f}" height="15" fill="{colour}"/>'
    return rectangle + text(LABEL_WIDTH + length + 6, y + 12, label)


def row(y: float, name: str, model: dict[str, Any], machine: dict[str, Any], device: str) -> str:
    theirs = min(peer["median_us"] for peer in model["pytorch"].values() if peer["median_us"])
    ours = model["ingot"][device]["median_us"]
    floor = 1e6 * max(
        model["weight_bytes"] / machine["copy_bytes_per_second"],
        model["operations"] / machine["operations_per_second"],
    )
    longest = max(theirs, ours)
    tick = LABEL_WIDTH + floor / longest * BAR_WIDTH
    return "".join(
        [
            text(LABEL_WIDTH - 8, y + 20, name, anchor="end"),
            bar(y, theirs / longest, THEIRS, f"{theirs:,.0f} µs"),
            bar(y + 17, ours / longest, OURS, f"{ours:,.0f} µs, {theirs / ours:.2f} times as fast"),
            f'<path d="M{tick:.0f} {y - 2:.0f}v36" stroke="{FLOOR}" stroke-width="2"/>',
        ]
    )


def chart(results: dict[str, Any], device: str) -> str:
    """Each model's bars are scaled to its slower one."""
    models = {name: model for name, model in results["models"].items() if model["pytorch"]}
    size = f'width="{LABEL_WIDTH + BAR_WIDTH + 170}" height="{TOP + ROW_HEIGHT * len(models)}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="white"/>',
        text(LABEL_WIDTH, 18, "■ PyTorch's fastest path", THEIRS),
        text(LABEL_WIDTH + 170, 18, "■ Ingot", OURS),
        text(LABEL_WIDTH + 250, 18, f"| the floor of the {results['machine']['name']}"),
        *(
            row(TOP + ROW_HEIGHT * position, name, model, results["machine"], device)
            for position, (name, model) in enumerate(models.items())
        ),
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    options.chart.write_text(chart(json.loads(options.results.read_text()), options.device), encoding="utf-8")
