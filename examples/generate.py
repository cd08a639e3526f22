"""Answers a prompt with a language model from the Hugging Face hub.

python examples/generate.py "Why is the sky blue?" --weights int8
"""

import argparse
from pathlib import Path

import ingot

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("prompt")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder")
parser.add_argument("--weights", choices=["fp32", "fp16", "bf16", "int8", "int4"], default="fp32")
parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
parser.add_argument("--device", default="auto")
options = parser.parse_args()

path = Path(f"{Path(options.model).name}-{options.weights}.pte")
if not path.exists():
    ingot.export_language_model(options.model, path, weights=options.weights, progress=print)
for piece in ingot.LanguageModel(path, options.device).generate(options.prompt, max_tokens=options.tokens):
    print(piece, end="", flush=True)
print()
