"""Continues a text, or answers it, with a language model from the Hugging Face hub.

python examples/generate.py "Why is the sky blue?"
python examples/generate.py "Why is the sky blue?" --weights int8
python examples/generate.py "translate English to German: Good morning." --model google-t5/t5-small
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import ingot
import language_models

CAPACITY = 512


def load_model(name: str) -> Any:
    is_encoder_decoder = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_encoder_decoder else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, dtype=torch.float32)


def encode(tokenizer: Any, text: str) -> Any:
    if tokenizer.chat_template is None:
        return tokenizer(text, return_tensors="np").input_ids
    chat = [{"role": "user", "content": text}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="np").input_ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder"
    )
    parser.add_argument("--weights", choices=["fp32", "fp16", "int8", "int4"], default="fp32")
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    prompt = encode(tokenizer, options.prompt)
    if not 0 < prompt.size < CAPACITY:
        parser.error(f"the prompt has {prompt.size} tokens; it must have from 1 to {CAPACITY - 1}")

    path = Path(f"{Path(options.model).name}-{options.weights}.pte")
    if not path.exists():
        print(f"Exporting {path}, which later runs will reuse. This takes a few minutes.", flush=True)
        model = load_model(options.model)
        if options.weights == "fp16":
            model.half()
        elif options.weights != "fp32":
            language_models.quantize(model, options.weights)
        language_models.export(model, path, CAPACITY)

    program = ingot.load(path, options.device)
    limit = min(options.tokens, CAPACITY - prompt.size)
    streamer = transformers.TextStreamer(tokenizer, skip_special_tokens=True)
    for token in language_models.generate(program, prompt, limit, stop=[tokenizer.eos_token_id]):
        streamer.put(np.array([token]))
    streamer.end()


if __name__ == "__main__":
    main()
