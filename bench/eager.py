"""Times the PyTorch device, operator by operator, beside PyTorch's own device."""

import argparse
import copy
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

from bench.architectures import BUILDERS
from bench.check import allowed_error, relative_error
from bench.prepare import calibrate_batch_norms, randomise

# Makes the timed call for a device.
Work = Callable[[str], Callable[[], Tensor]]
NEW_TOKENS = 32


def add(_miniature: bool) -> Work:
    a, b = torch.randn(2, 1024)

    def on(device: str) -> Callable[[], Tensor]:
        first, second = a.to(device), b.to(device)
        return lambda: first + second

    return on


def resnet50(miniature: bool) -> Work:
    network = BUILDERS["resnet50"](miniature)
    randomise(network.module)
    calibrate_batch_norms(network)
    (picture,) = network.make_inputs(1)

    def on(device: str) -> Callable[[], Tensor]:
        module, moved = copy.deepcopy(network.module).to(device), picture.to(device)
        return lambda: module(moved)

    return on


def generate(miniature: bool) -> Work:
    """Greedy, with random weights of SmolLM2-135M's shape. The result is every step's logits."""
    configuration = transformers.LlamaConfig(
        vocab_size=256 if miniature else 49_152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=1 if miniature else 30,
        num_attention_heads=9,
        num_key_value_heads=3,
        eos_token_id=None,
    )
    model = transformers.AutoModelForCausalLM.from_config(configuration).eval()
    prompt = torch.randint(256, (1, 16))

    def on(device: str) -> Callable[[], Tensor]:
        moved: Any = copy.deepcopy(model).to(device)
        tokens = prompt.to(device)
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        return lambda: torch.stack(moved.generate(tokens, max_new_tokens=NEW_TOKENS, **options).logits)

    return on


def microseconds(call: Callable[[], object], wait: Callable[[], None], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) * 1e6 / count


@torch.no_grad()
def main() -> int:
    works = {work.__name__: work for work in (add, resnet50, generate)}
    parser = argparse.ArgumentParser(prog="python -m bench.eager", description=__doc__)
    parser.add_argument("--works", nargs="+", choices=works, default=list(works))
    parser.add_argument("--device", default="cuda", help="what backs the ingot device")
    parser.add_argument("--miniature", action="store_true")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        print("skipped: there is no NVIDIA GPU. --device cpu measures the CPU.")
        return 0
    os.environ["INGOT_TORCH_DEVICE"] = options.device
    import ingot.torch  # noqa: F401

    own = "cpu" if options.device == "cpu" else "cuda"
    waits = {device: getattr(torch, device).synchronize for device in (own, "ingot")}
    torch.backends.cudnn.allow_tf32 = False
    print(f"| float32, µs | PyTorch on {own} | ingot | ratio | ingot's first time, s | error |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name in options.works:
        torch.manual_seed(0)
        work = works[name](options.miniature)
        calls = {device: work(device) for device in waits}
        first = microseconds(calls["ingot"], waits["ingot"], 1)
        error = relative_error(calls["ingot"]().cpu().numpy(), calls[own]().cpu().numpy())
        count = max(1, int(2e4 / microseconds(calls[own], waits[own], 1)))
        rounds = [[microseconds(calls[device], waits[device], count) for device in waits] for _ in range(5)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        cells = f"{theirs:,.1f} | {ours:,.1f} | {ours / theirs:.2f} | {first / 1e6:.1f} | {error:.1e}"
        print(f"| {name} | {cells} |", flush=True)
        if error > allowed_error(0):
            print(f"FAILED {name}: the outputs differ")
            return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
