"""Answers a text with an encoder-decoder model from the Hugging Face hub, such as T5.

python examples/translate.py "translate English to German: Good morning."
"""

import argparse
from pathlib import Path

import torch
import transformers

import encoder_decoder
import ingot

CAPACITY = 512

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("prompt")
parser.add_argument("--model", default="google-t5/t5-small", help="a hub name or a folder")
parser.add_argument("--device", default="auto")
options = parser.parse_args()

path = Path(f"{Path(options.model).name}.pte")
if not path.exists():
    print(f"Exporting {path}, which later runs will reuse.", flush=True)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(options.model, dtype=torch.float32)
    encoder_decoder.export(model, path, CAPACITY)

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
prompt = tokenizer(options.prompt, return_tensors="np").input_ids
tokens = encoder_decoder.generate(
    ingot.load(path, options.device), prompt, CAPACITY - 1, [tokenizer.eos_token_id]
)
print(tokenizer.decode(list(tokens), skip_special_tokens=True))
