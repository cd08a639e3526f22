"""Times a Llama in int4 on the CPU beside llama.cpp's Q4_0, which `pip install llama-cpp-python gguf` builds.

`python -m bench.cpu_language WORK`. INGOT_THREADS sets the threads of both.
"""

import argparse
import ctypes
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot

PROMPTS = (16, 128)
NEW_TOKENS = 64
ROUNDS = 7

Step = Callable[[list[int], int], float]
"""Tokens a second: of the prompt if one token is to follow it, and else of those that follow."""


def make_files(name: str, ours: Path, theirs: Path) -> None:
    import transformers
    from llama_cpp import llama_cpp as library

    from bench import llama_cpp

    ingot.export_language_model(name, ours, weights="int4")
    model, half = transformers.AutoModelForCausalLM.from_pretrained(name), theirs.with_suffix(".f16")
    llama_cpp.write(model.config, dict(model.named_parameters()), half)
    options = library.llama_model_quantize_default_params()
    options.ftype, options.pure = library.LLAMA_FTYPE_MOSTLY_Q4_0, True
    if library.llama_model_quantize(bytes(half), bytes(theirs), ctypes.byref(options)) != 0:
        raise RuntimeError(f"llama.cpp cannot quantise {half}")
    half.unlink()


def ingot_step(path: Path) -> Step:
    model = ingot.LanguageModel(path, "cpu")

    def step(prompt: list[int], count: int) -> float:
        text = model.generate(prompt, max_tokens=count, temperature=0, ignore_stop_tokens=True)
        "".join(text)
        return text.tokens_per_s if count > 1 else 1000 * len(prompt) / text.first_token_ms

    return step


def llama_cpp_step(path: Path, threads: int) -> Step:
    from llama_cpp import llama_cpp as library

    options = library.llama_context_default_params()
    options.n_threads = options.n_threads_batch = threads
    context = library.llama_init_from_model(
        library.llama_model_load_from_file(bytes(path), library.llama_model_default_params()), options
    )

    def seconds_for(tokens: list[int]) -> float:
        ids: Any = (library.llama_token * len(tokens))(*tokens)
        start = time.perf_counter()
        if library.llama_decode(context, library.llama_batch_get_one(ids, len(tokens))) != 0:
            raise RuntimeError("llama.cpp fails to decode")
        library.llama_synchronize(context)
        return time.perf_counter() - start

    def step(prompt: list[int], count: int) -> float:
        library.llama_memory_clear(library.llama_get_memory(context), False)
        reading = seconds_for(prompt)
        return (
            (count - 1) / sum(seconds_for(prompt[:1]) for _ in range(count - 1))
            if count > 1
            else len(prompt) / reading
        )

    return step


def after_a_rest(step: Step, prompt: list[int], count: int) -> float:
    """The other engine's threads spin for a while after its turn, and would take the cores."""
    time.sleep(0.1)
    return step(prompt, count)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cpu_language", description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    ours, theirs = (options.work / f"{Path(options.model).name}{suffix}" for suffix in (".pte", ".gguf"))
    if not theirs.exists():
        make_files(options.model, ours, theirs)
    threads = int(os.environ.setdefault("INGOT_THREADS", str(os.cpu_count())))
    engines = ingot_step(ours), llama_cpp_step(theirs, threads)
    for name, length, count in [("decode", 1, NEW_TOKENS), *((f"prompt of {n}", n, 1) for n in PROMPTS)]:
        # Each prompt starts anew, so that no cache knows it. The first round compiles.
        rounds = [
            [after_a_rest(step, [length + i] + [500] * (length - 1), count) for step in engines]
            for i in range(ROUNDS + 1)
        ]
        own, peer = map(statistics.median, zip(*rounds[1:], strict=True))
        print(
            f"{name:14} on {threads} threads: Ingot {own:6,.0f} tokens/s, "
            f"llama.cpp {peer:6,.0f}, {own / peer:.2f} times"
        )


if __name__ == "__main__":
    main()
