"""How far int4 moves a Llama's distribution of next tokens, beside `llama-quantize --pure` Q4_0.

Ingot runs its file. Q4_0's weights are run by `transformers` in float32, which spares them llama.cpp's
rounding of activations.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from torch import Tensor

import ingot
from bench import llama_cpp

LENGTH = 256
QUESTIONS = (
    "Why is the sky blue?",
    "Write a story about a lighthouse.",
    "How do I sort a list in Python?",
    "Plan three days in Rome.",
)
MANUAL_PAGES = ("exceptions", "import", "naming", "objects")


def texts_for(model: Any, tokenizer: Any) -> list[Tensor]:
    """Replies that the float32 model samples, and pages of Python's manual."""
    torch.manual_seed(0)
    texts = [tokenizer(topics[page], return_tensors="pt").input_ids[:, :LENGTH] for page in MANUAL_PAGES]
    for question in QUESTIONS:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        texts.append(model.generate(**prompt, do_sample=True, max_length=LENGTH, min_length=LENGTH))
    return texts


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.int4_loss", description=__doc__)
    parser.add_argument("llama_cpp", type=Path, help="the folder of llama-quantize")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    texts = texts_for(model, transformers.AutoTokenizer.from_pretrained(options.model))
    expected = torch.cat([model(text).logits[0] for text in texts]).log_softmax(-1)

    def report(name: str, path: Path, logits_of: Callable[[Tensor], Tensor]) -> None:
        found = torch.cat([logits_of(text) for text in texts]).log_softmax(-1)
        divergence = (expected.exp() * (expected - found)).sum(-1)
        agreement = (found.argmax(-1) == expected.argmax(-1)).float().mean()
        print(
            f"{name:16}{path.stat().st_size / 1e6:6.1f} MB"
            f"  KL {divergence.mean():.4f} +- {divergence.std() / len(found) ** 0.5:.4f}"
            f"  same likeliest token {agreement:.1%} of {len(found)}"
        )

    with tempfile.TemporaryDirectory() as folder:
        ours, half, theirs = (Path(folder, name) for name in ("int4.pte", "f16.gguf", "q4_0.gguf"))
        ingot.export_language_model(options.model, ours, weights="int4")
        program = ingot.load(ours)
        report(
            "Ingot int4",
            ours,
            lambda text: torch.cat(
                [program(text[:, [i]], torch.tensor([i]))[0] for i in range(text.shape[1])]
            ),
        )

        weights = dict(model.named_parameters())
        llama_cpp.write(model.config, weights, half)
        llama_cpp.quantize(options.llama_cpp, half, theirs)
        for name, rounded in llama_cpp.read(model.config, list(weights), theirs).items():
            weights[name].copy_(rounded)
        report("llama.cpp Q4_0", theirs, lambda text: model(text).logits[0])


if __name__ == "__main__":
    main()
