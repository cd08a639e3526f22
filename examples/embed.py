"""Ranks sentences by their likeness to the first, with an embedding model from the Hugging Face hub.

python examples/embed.py "How is steel made?" "Iron is smelted in a furnace." "The cat sleeps."
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import ingot

MAX_SENTENCES = 64
MAX_TOKENS = 512


class SentenceEncoder(nn.Module):
    """The mean over each sentence's tokens, at unit length."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        states = self.model(tokens, attention_mask=mask).last_hidden_state
        return nn.functional.normalize((states * mask[..., None]).sum(1), dim=-1)


def export(model: Any, path: Path) -> None:
    """One file serves every number of sentences and every length."""
    sizes = {
        0: torch.export.Dim("sentences", max=MAX_SENTENCES),
        1: torch.export.Dim("tokens", max=MAX_TOKENS),
    }
    example = (torch.zeros(2, 3, dtype=torch.long), torch.ones(2, 3, dtype=torch.long))
    encoder = SentenceEncoder(model).eval()
    ingot.export(encoder, example, path, dynamic_shapes=(sizes, sizes), require_full_delegation=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sentences", nargs="+", help=f"at most {MAX_SENTENCES}")
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name or a folder"
    )
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    path = Path(f"{Path(options.model).name}.pte")
    if not path.exists():
        print(f"Exporting {path}, which later runs will reuse.", flush=True)
        export(transformers.AutoModel.from_pretrained(options.model, dtype=torch.float32), path)

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    batch = tokenizer(
        options.sentences, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="np"
    )
    (embeddings,) = ingot.load(path, options.device)(batch.input_ids, batch.attention_mask)
    for likeness, sentence in sorted(
        zip(embeddings @ embeddings[0], options.sentences, strict=True), reverse=True
    ):
        print(f"{likeness:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
