"""llama.cpp as a peer: its files, its quantiser and its benchmark. It needs the `gguf` package."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


def _names(config: Any) -> Any:
    import gguf

    return gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)


def write(config: Any, weights: Mapping[str, Tensor], path: Path) -> None:
    """A Llama in float16, for timing and rounding only: it has no tokenizer, and its heads are unpermuted."""
    import gguf

    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(config.num_hidden_layers)
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_vocab_size(config.vocab_size)
    file.add_tokenizer_model("no_vocab")
    names = _names(config)
    for name, weight in weights.items():
        stored = weight.detach().cpu().to(torch.float16 if weight.dim() == 2 else torch.float32)
        file.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored.numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def quantize(programs: Path, source: Path, target: Path) -> None:
    subprocess.run(
        [programs / "llama-quantize", "--pure", source, target, "Q4_0"], check=True, capture_output=True
    )


def read(config: Any, wanted: list[str], path: Path) -> dict[str, Tensor]:
    """The weights in float32."""
    import gguf

    names, stored = _names(config), {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    found = {name: stored[names.get_name(name, try_suffixes=[".weight"])] for name in wanted}
    return {
        name: torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type)) for name, tensor in found.items()
    }


def tokens_per_second(programs: Path, path: Path, *options: str) -> list[float]:
    """For each test that `options` ask of llama-bench. It does not sample."""
    command = [str(programs / "llama-bench"), "--model", str(path), "--output", "json", *options]
    return [
        float(test["avg_ts"])
        for test in json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    ]
