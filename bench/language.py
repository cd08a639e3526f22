"""Times generation from end to end, with random weights of Llama-3.2-1B's shape, beside llama.cpp.

`python -m bench.language WORK` exports what that folder lacks, and then measures if there is a GPU.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import ingot
from bench import llama_cpp
from ingot._language_export.quantization import quantize

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 256
LONG_PROMPT = 500
ROUNDS = 5
CHECKED_TOKENS = 64
TOLERANCE = 0.05


def configuration(layers: int) -> Any:
    return transformers.LlamaConfig(
        vocab_size=128_256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=131_072,
        tie_word_embeddings=True,
    )


def random_model(layers: int, device: str) -> Any:
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(
            configuration(layers), dtype=torch.float16
        ).eval()


def export(layers: int, paths: dict[Any, Path]) -> None:
    """Without the weights, which are made again where the programs run."""
    with tempfile.TemporaryDirectory() as folder:
        random_model(layers, "cpu").save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(TOKENIZER).save_pretrained(folder)
        for weights, path in paths.items():
            ingot.export_language_model(folder, path, weights=weights, external_weights=True)
            path.with_suffix(".ptd").unlink()


def as_stored(model: Any, is_int4: bool) -> dict[str, Tensor]:
    """The weights by their names in the program. With `is_int4`, the model's own are rounded too."""
    stored: dict[str, Tensor] = {}
    for name, weight in model.named_parameters(prefix="model"):
        if is_int4 and weight.dim() == 2:
            values, scales = quantize(weight, 4)
            weight.copy_((values.view(*scales.shape, -1) * scales[..., None]).view(weight.shape))
            stored |= {name: values.cpu(), f"{name}_scales": scales.cpu()}
        else:
            stored[name] = weight.detach().to("cpu", copy=True)
    return stored


def error_of(language_model: ingot.LanguageModel, model: Any) -> float:
    """How many deviations its greedy tokens lie, at most, below the highest logit of `transformers`."""
    prompt = torch.randint(model.config.vocab_size, (LONG_PROMPT,)).tolist()
    text = language_model.generate(prompt, max_tokens=CHECKED_TOKENS, temperature=0, ignore_stop_tokens=True)
    "".join(text)
    tokens = torch.tensor([prompt + text.ids[:-1]], device=model.device)
    logits = model(tokens, logits_to_keep=CHECKED_TOKENS).logits[0].float()
    return float((logits.amax(1) - logits[range(CHECKED_TOKENS), text.ids]).max() / logits.std())


def measure(language_model: ingot.LanguageModel) -> tuple[float, float]:
    """Tokens a second after a short prompt, and milliseconds to the first token after a long one."""

    def generate(words: int, count: int) -> ingot.Generation:
        # Each of these words is one token, and the first keeps the cache from knowing the prompt.
        prompt = "".join(
            [next(first_words), *random.choices([" the", " of", " metal", " and", " cold"], k=words - 1)]
        )
        text = language_model.generate(
            prompt, raw=True, max_tokens=count, top_p=0.9, temperature=0.8, ignore_stop_tokens=True
        )
        "".join(text)
        if (len(text.prompt_ids), text.cached_tokens, len(text.ids)) != (words, 0, count):
            raise RuntimeError("the text is not the one that was to be timed")
        return text

    first_words = iter(["A", "The"] * (ROUNDS + 1))
    speeds = [generate(1, NEW_TOKENS).tokens_per_s for _ in range(ROUNDS + 1)]
    waits = [generate(LONG_PROMPT, 1).first_token_ms for _ in range(ROUNDS + 1)]
    return statistics.median(speeds[1:]), statistics.median(waits[1:])


def report(engine: str, weights: str, speed: float, wait: float, remark: str = "") -> None:
    print(
        f"{engine:18}{weights:6}{speed:8,.0f} tokens/s{wait:8.2f} ms to the first token  {remark}", flush=True
    )


def measure_llama_cpp(programs: Path, model: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.gguf") for name in ("F16", "Q4_0")}
        llama_cpp.write(model.config, dict(model.named_parameters()), files["F16"])
        llama_cpp.quantize(programs, files["F16"], files["Q4_0"])
        for name, path in files.items():
            options = f"--n-gpu-layers 99 --flash-attn 1 --n-prompt {LONG_PROMPT} --n-gen {NEW_TOKENS}"
            reading, writing = llama_cpp.tokens_per_second(programs, path, *options.split())
            report("llama.cpp", name, writing, 1000 * LONG_PROMPT / reading)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.language", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--devices", nargs="*", default=["cuda", "vulkan"])
    parser.add_argument("--weights", nargs="+", choices=["fp16", "int4"], default=["fp16", "int4"])
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument(
        "--llama-cpp", type=Path, metavar="FOLDER", help="where llama-bench and llama-quantize are"
    )
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    paths = {
        weights: options.work / f"llama_{options.layers}_layers_{weights}.pte"
        for weights in sorted(options.weights)
    }
    if missing := {weights: path for weights, path in paths.items() if not path.exists()}:
        export(options.layers, missing)
    if not torch.cuda.is_available() and options.devices != ["cpu"]:
        print("skipped: there is no NVIDIA GPU.")
        return

    model = random_model(options.layers, "cuda" if torch.cuda.is_available() else "cpu")
    for name, path in paths.items():
        weights = as_stored(model, name == "int4")
        for device in options.devices:
            start = time.monotonic()
            language_model = ingot.LanguageModel(path, device, weights=weights)
            speed, wait = measure(language_model)
            error = error_of(language_model, model)
            report(
                f"Ingot on {device}",
                name,
                speed,
                wait,
                f"error {error:.1e}, {time.monotonic() - start:.0f} s in all",
            )
            if not error <= TOLERANCE:
                raise SystemExit(f"a token is off by more than {TOLERANCE}")
    if options.llama_cpp:
        measure_llama_cpp(options.llama_cpp, model)


if __name__ == "__main__":
    main()
