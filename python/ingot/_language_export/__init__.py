"""From a language model of `transformers` to one file. The libraries are imported on first use."""

import os
from collections.abc import Callable
from typing import Literal, get_args

from ingot._errors import BadInputError
from ingot._export import checked_target
from ingot._program import Path, Precision
from ingot._quiet import quiet_dependencies

Weights = Literal["fp32", "fp16", "bf16", "int8", "int4"]


def export_language_model(
    source: Path,
    path: Path,
    *,
    weights: Weights | None = None,
    context: int | None = None,
    precision: Precision = "default",
    external_weights: bool = False,
    progress: Callable[[str], None] = lambda _step: None,
) -> None:
    """Writes a decoder model, with its tokenizer and its chat format, for `LanguageModel`.

    Args:
        source: A name on the Hugging Face hub, or a folder that `save_pretrained` wrote.
        path: The .pte file. It is replaced only once the new one is whole.
        weights: How they are stored; by default as the source has them.
        context: The most tokens that a text may have; by default 4,096, or the model's limit if that is less.
        precision: What loading uses by default; see `ingot.load`. For int4 weights it is "int8".
        external_weights: Put the weights, by name, into a .ptd file beside the program.
        progress: Is told of each step as it begins.
    """
    target = checked_target(path)
    if weights is not None and weights not in get_args(Weights):
        raise BadInputError(f"weights must be one of {', '.join(get_args(Weights))}, not {weights!r}")
    progress("Loading PyTorch and transformers")
    import torch

    with quiet_dependencies():
        from ingot._language_export import program, settings
        from ingot._language_export.quantization import Rounding
        from ingot._language_export.source import Source
        from ingot.executorch._backend import Options

        precision = "int8" if weights == "int4" and precision == "default" else precision
        options = Options(precision, target.stem if external_weights else None)
        with torch.no_grad():
            progress("Reading the model's description and its tokenizer")
            model = Source(os.fspath(source), context)
            text = settings.TextSettings(model.tokenizer)
            progress("Loading the weights")
            decoder = model.load_decoder(weights)
            progress("Tracing")
            traced = program.trace(decoder, model.family)
            progress("Writing the weights")
            bits = {"int8": 8, "int4": 4}.get(weights or "")
            rounding = Rounding(decoder.model, bits, model.sample) if bits else None
            program.write(traced, decoder, text, rounding, options, target)
