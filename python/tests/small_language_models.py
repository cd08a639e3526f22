"""Miniature language models in folders, as `save_pretrained` writes them."""

import functools

import tokenizers
import torch
import transformers
from tokenizers import decoders, pre_tokenizers

from bench.miniatures import small_config
from helpers import PROJECT

CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
VOCABULARY = 384
# With tied embeddings, a random model only repeats its last token.
_LIVELY = {"initializer_range": 0.2, "tie_word_embeddings": False}
# What a family needs beyond small sizes, for all its kinds of layer to be there.
_SETTINGS = {
    "mistral": {"sliding_window": 8},
    "gemma2": {"sliding_window": 8},
    "gemma3_text": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 8},
    "qwen3_next": {"layer_types": ["linear_attention", "full_attention"]},
}


@functools.cache
def _trained():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|pad|>", "<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([(PROJECT / "LICENSE").read_text()], trainer)
    return tokenizer.to_str()


def small_tokenizer(chat_template=CHAT_TEMPLATE):
    backend = tokenizers.Tokenizer.from_str(_trained())
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", chat_template=chat_template
    )


def save_small_model(family, folder, chat_template=CHAT_TEMPLATE, **settings):
    """Returns the model. Its weights are large enough for every layer to bear on the next token."""
    torch.manual_seed(0)
    kind = transformers.CONFIG_MAPPING[family]
    ids = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    groups = {"num_key_value_heads": 2} if "num_key_value_heads" in vars(kind()) else {}
    config = small_config(kind, **ids | groups | _LIVELY | _SETTINGS.get(family, {}) | settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    model.save_pretrained(folder)
    small_tokenizer(chat_template).save_pretrained(folder)
    return model


def greedy(model, prompt_ids, count, **options):
    """The tokens that `transformers` adds when nothing stops it, unless `options` say otherwise."""
    prompt = torch.tensor([prompt_ids])
    options = {"do_sample": False, "eos_token_id": None, "attention_mask": torch.ones_like(prompt)} | options
    return model.generate(prompt, max_new_tokens=count, **options)[0, len(prompt_ids) :].tolist()
