"""From a model's folder to its text, with `transformers` as the judge."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from torch import nn

import ingot
from helpers import BUILD, WrittenFile, download, module_of, run_program
from ingot._language_export import quantization
from small_language_models import VOCABULARY, greedy, save_small_model

CONTEXT = 128
PROMPT = list(range(10, 29))
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
large = pytest.mark.large(listed=False)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a family's model and its file, which lies in the model's folder."""
    made = {}

    def get(family):
        if family not in made:
            folder = tmp_path_factory.mktemp(family)
            made[family] = save_small_model(family, folder), folder / "model.pte"
            ingot.export_language_model(folder, folder / "model.pte", context=CONTEXT)
        return made[family]

    return get


def finished(generation):
    assert "".join(generation) == generation.text
    return generation


def assert_chats_as_transformers(language_model, model, tokenizer, messages, count, system=None):
    chat = language_model.chat(system)
    conversation = [] if system is None else [{"role": "system", "content": system}]
    replies = []
    for message in messages:
        conversation.append({"role": "user", "content": message})
        prompt = tokenizer.apply_chat_template(conversation, add_generation_prompt=True).input_ids
        expected = greedy(model, prompt, count, eos_token_id=tokenizer.eos_token_id)
        replies.append(reply := finished(chat.send(message, max_tokens=count, temperature=0)))
        assert (reply.prompt_ids, reply.ids) == (prompt, expected)
        assert reply.text == tokenizer.decode(expected, skip_special_tokens=True)
        conversation.append({"role": "assistant", "content": reply.text})
    return replies


@pytest.mark.parametrize(
    "family",
    [
        *(pytest.param(family, marks=pytest.mark.oldest) for family in ("llama", "mixtral", "lfm2")),
        *["qwen2", "qwen3", "gemma3_text", "mistral", "phi", "gpt2", "mamba"],
        *(
            pytest.param(family, marks=large)
            for family in [
                "phi3",
                "gemma2",
                "olmo2",
                "gpt_neox",
                "smollm3",
                "granite",
                "qwen3_moe",
                "gpt_oss",
                "mamba2",
                "qwen3_next",
            ]
        ),
    ],
)
def test_greedy_tokens_of_each_family(exported, family, device):
    model, path = exported(family)
    language_model = ingot.LanguageModel(path, device, precision="fp32")
    # The second text finds the state of the first.
    for prompt, count in ((PROMPT, 64), ([*PROMPT[:3], 7], 8)):
        expected = greedy(model, prompt, count)
        assert len(set(expected)) > count / 4
        assert (
            finished(language_model.generate(prompt, max_tokens=count, ignore_stop_tokens=True)).ids
            == expected
        )


@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_three_turns_of_chat(exported, family, device):
    model, path = exported(family)
    tokenizer = transformers.AutoTokenizer.from_pretrained(path.parent)
    language_model = ingot.LanguageModel(path, device, precision="fp32")
    assert_chats_as_transformers(language_model, model, tokenizer, ["the Work", "é", "and"], 3, "Be")


def test_decoding_needs_one_plan_with_fused_attention_and_no_copy_of_the_cache(exported, device, dump):
    model, path = exported("llama")
    step = ingot.load(path, device).method()
    for position in (0, 1, 100, CONTEXT - 1):
        step(torch.tensor([[5]]), torch.tensor([position]))
    (plan,) = [text for file in dump.glob("*-plan.txt") if " state " in (text := file.read_text())]
    assert plan.count(": attention ") == 2
    keys_bytes = 4 * CONTEXT * model.config.num_key_value_heads * model.config.head_dim
    assert step.device_bytes < sum(weight.nbytes for weight in model.parameters()) + 4.5 * keys_bytes
    with pytest.raises(ingot.BadInputError, match="out of range"):
        step(torch.tensor([[5]]), torch.tensor([CONTEXT]))


def test_a_recurrent_model_goes_on_from_its_state(exported, device):
    model, path = exported("lfm2")
    language_model = ingot.LanguageModel(path, device, precision="fp32")
    first = finished(language_model.generate(PROMPT, max_tokens=5, ignore_stop_tokens=True))
    longer = [*PROMPT, *first.ids, 9]
    second = finished(language_model.generate(longer, max_tokens=5, ignore_stop_tokens=True))
    assert (second.cached_tokens, second.ids) == (len(PROMPT) + 4, greedy(model, longer, 5))


def test_position_0_starts_a_recurrent_model_anew(exported):
    step = ingot.load(exported("lfm2")[1], "cpu")
    first, _, again = (step(torch.tensor([[7]]), torch.tensor([position]))[0] for position in (0, 1, 0))
    assert torch.equal(first, again)


def test_the_file_gives_the_stop_tokens_and_how_to_sample(tmp_path, path):
    model = save_small_model("llama", tmp_path, num_hidden_layers=1)
    expected = greedy(model, PROMPT, 20, repetition_penalty=1.7)
    defaults = {"do_sample": True, "temperature": 5.0, "top_k": 1, "repetition_penalty": 1.7}
    transformers.GenerationConfig(eos_token_id=[2, expected[12]], **defaults).save_pretrained(tmp_path)
    ingot.export_language_model(tmp_path, path, context=CONTEXT)
    language_model = ingot.LanguageModel(path, "cpu")
    text = finished(language_model.generate(PROMPT))
    assert (text.ids, text.stop_reason) == (expected[:13], "stop_token")
    assert text.text == language_model.decode(expected[:12])
    assert finished(language_model.generate(PROMPT, top_k=0, max_tokens=13, seed=1)).ids != text.ids


def rounded(weight, bits, importance=None):
    values, scales = quantization.quantize(weight.half(), bits, importance)
    return (values.view(*scales.shape, -1) * scales[..., None].float()).view(weight.shape)


@pytest.mark.parametrize(
    ("family", "bits"), [pytest.param("llama", 4, marks=pytest.mark.oldest), ("gpt2", 8), ("mixtral", 4)]
)
@torch.no_grad()
def test_quantised_weights(family, bits, tmp_path, path, device, monkeypatch):
    monkeypatch.setattr(quantization, "_importances", lambda *_: {})
    model = save_small_model(
        family, tmp_path, tie_word_embeddings=True, num_hidden_layers=1, chat_template=None
    )
    ingot.export_language_model(tmp_path, path, weights=f"int{bits}", context=CONTEXT)
    matrices = {
        name: weight
        for name, weight in model.named_parameters()
        if weight.dim() > 1 and "wpe" not in name and ".gate." not in name
    }
    for name, weight in matrices.items():
        weight.copy_(rounded(weight.T, bits).T if ".c_" in name else rounded(weight, bits))
    program, tokens = ingot.load(path, device, precision="fp32"), torch.tensor([PROMPT])
    expected = model(tokens).logits[0, -2:]
    found = torch.cat(
        [
            program(tokens[:, :-1], torch.tensor([0]))[0],
            program(tokens[:, -1:], torch.tensor([len(PROMPT) - 1]))[0],
        ]
    )
    assert (found - expected).norm() < 0.01 * expected.norm()
    # Unless told otherwise, the CPU rounds the activations that meet int4.
    (by_default,) = ingot.load(path, device)(tokens[:, :-1], torch.tensor([0]))
    assert torch.equal(by_default[0], found[0]) == (bits == 8 or device != "cpu")
    assert (by_default[0] - found[0]).norm() < 0.1 * found[0].norm()
    others = sum(weight.numel() for name, weight in model.named_parameters() if name not in matrices)
    stored = sum(map(len, WrittenFile(path).content.named_data.buffers))
    assert (
        stored < sum(weight.numel() for weight in matrices.values()) * (bits + 0.5) / 8 + 2 * others + 10_000
    )


def test_int4_rounds_better_than_by_each_groups_peak():
    torch.manual_seed(0)
    weight = torch.randn(256, 32).half().float()
    weight[0] = 0
    scale = (weight.gather(1, weight.abs().argmax(1, keepdim=True)) / -8).half().float()
    by_peak = (weight / scale).nan_to_num().round().clamp(-8, 7) * scale
    assert (rounded(weight, 4) - weight).norm() < 0.97 * (by_peak - weight).norm()


@torch.no_grad()
def test_int4_spares_the_columns_that_meet_large_inputs():
    torch.manual_seed(0)
    model = module_of(lambda self, x, use_cache: self.layer(x), layer=nn.Linear(32, 256))
    model.get_input_embeddings = lambda: model.layer
    inputs, weight = torch.randn(100, 32) * (1 + 9 * (torch.arange(32) == 5)), model.layer.weight
    importance = quantization.Rounding(model, 4, inputs).importances[weight.data_ptr()]
    plain, informed = ((rounded(weight, 4, given) - weight) @ inputs.T for given in (None, importance))
    assert informed.norm() < 0.8 * plain.norm()


def test_a_text_that_outgrows_the_shortest_plans(tmp_path, path, device):
    model = save_small_model("llama", tmp_path, num_hidden_layers=1)
    ingot.export_language_model(tmp_path, path, context=1100)
    language_model = ingot.LanguageModel(path, device, precision="fp32")
    for length in (1018, 1030):
        prompt = [3 + (length + i * i) % 380 for i in range(length)]
        text = finished(language_model.generate(prompt, max_tokens=12, ignore_stop_tokens=True))
        assert text.ids == greedy(model, prompt, 12)


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (transformers.T5Config, "the family t5 is no decoder-only"),
        (transformers.BertConfig, "the family bert cannot be exported: it is an encoder"),
        (transformers.RwkvConfig, "the family rwkv cannot be exported"),
    ],
)
def test_other_families_are_refused_before_their_weights_are_read(config, reason, tmp_path, path):
    config().save_pretrained(tmp_path)
    with pytest.raises(ingot.UnsupportedError, match=reason):
        ingot.export_language_model(tmp_path, path)


def test_a_folder_that_is_not_whole_is_refused(exported, tmp_path, path):
    source = exported("llama")[1].parent
    with pytest.raises(ingot.BadInputError, match="cannot read its description"):
        ingot.export_language_model(tmp_path, path)
    with pytest.raises(ingot.BadInputError, match="from 4 to 2048 tokens, not 4096"):
        ingot.export_language_model(source, path, context=4096)
    shutil.copytree(source, tmp_path / "copy")
    config = json.loads((source / "config.json").read_text())
    (tmp_path / "copy/config.json").write_text(json.dumps(config | {"attention_bias": True}))
    with pytest.raises(ingot.BadInputError, match="lacks 8 of its weights"):
        ingot.export_language_model(tmp_path / "copy", path)
    assert not path.exists()


@torch.no_grad()
def test_a_model_that_overflows_float16(tmp_path, path):
    model = save_small_model("llama", tmp_path, num_hidden_layers=1, chat_template=None)
    for weight in model.model.layers[0].mlp.parameters():
        weight *= 100
    model.save_pretrained(tmp_path)
    with pytest.raises(ingot.BadInputError, match="--weights bf16"):
        ingot.export_language_model(tmp_path, path, weights="fp16")
    with pytest.warns(UserWarning, match="compute in bfloat16"):
        ingot.export_language_model(tmp_path, path, weights="int8", context=CONTEXT)
    language_model = ingot.LanguageModel(path, "cpu")
    text = finished(language_model.generate("the", max_tokens=3, ignore_stop_tokens=True))
    assert (text.prompt_ids, len(text.ids)) == (language_model.encode("the"), 3)
    with pytest.raises(ingot.UnsupportedError, match="no chat format, since the model has no chat template"):
        language_model.chat()


def test_logits_that_are_not_finite_are_an_error(exported, device):
    model, path = exported("llama")
    embeddings = model.get_input_embeddings().weight.detach().clone()
    embeddings[99] = torch.nan
    language_model = ingot.LanguageModel(
        path, device, precision="fp32", weights={"model.model.embed_tokens.weight": embeddings}
    )
    with pytest.raises(ingot.BadInputError, match="not finite"):
        list(language_model.generate([*PROMPT, 99]))
    assert finished(language_model.generate(PROMPT[:5], max_tokens=4)).ids == greedy(model, PROMPT[:5], 4)


def test_arguments_are_checked(exported):
    language_model = ingot.LanguageModel(exported("llama")[1], "cpu")
    with pytest.raises(TypeError, match="no option 'top_q'"):
        language_model.generate("a", top_q=1)
    with pytest.raises(ingot.BadInputError, match="seed cannot be -1"):
        language_model.generate("a", seed=-1)
    with pytest.raises(ingot.BadInputError, match="lone surrogate at 1"):
        language_model.encode("a\ud800")


def test_the_commands(tmp_path, path):
    model = save_small_model("llama", tmp_path, num_hidden_layers=1)
    command = [
        sys.executable,
        "-m",
        "ingot",
        "export",
        tmp_path,
        path,
        "--context",
        "64",
        "--external-weights",
    ]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "Tracing" in messages and "deprecated" not in messages
    options = ["--data", path.with_suffix(".ptd"), "--device", "cpu", "--max-tokens", "4", "--json"]
    text = json.loads(
        run_program("ingot", "generate", path, "--prompt", "the Work", "--raw", *options).stdout
    )
    assert text["ids"] == greedy(model, text["prompt_ids"], 4)
    chat = subprocess.run(
        [BUILD / "ingot", "chat", path, *options],
        input="\ufeffthe\r\n\nWork".encode(),
        capture_output=True,
        check=True,
    )
    first, second = map(json.loads, chat.stdout.splitlines())
    assert (
        first["prompt_ids"]
        == ingot.LanguageModel(path, "cpu", data=path.with_suffix(".ptd")).generate("the").prompt_ids
    )
    assert second["cached_tokens"] >= len(first["prompt_ids"])


def test_executorchs_runner_generates_from_the_file(exported):
    from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

    import ingot.executorch

    model, path = exported("llama")
    ingot.executorch.register_runtime()
    tokenizer, pieces = ingot.Tokenizer(path.parent / "tokenizer.json"), []
    prompt, expected = next(
        (prompt, text)
        for prompt in ("the Work", "You may", "any", "of the", "License", "and", "or a", "such", "to")
        if (text := tokenizer.decode(greedy(model, tokenizer.encode(prompt), 4))).isascii()
    )
    runner = TextLLMRunner(str(path), str(path.parent / "tokenizer.json"))
    runner.generate(prompt, GenerationConfig(max_new_tokens=4, temperature=0.0, echo=False), pieces.append)
    assert "".join(pieces) == expected


class RunningMean(nn.Module):
    """A model as other exporters write it: a position for each token, and the logits of each."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(VOCABULARY, 16), nn.Linear(16, VOCABULARY)
        self.register_buffer("cache", torch.zeros(32, 16))

    def forward(self, tokens, positions):
        self.cache.index_copy_(0, positions, self.embedding(tokens[0]))
        return self.head((torch.arange(32) <= positions[:, None]).float() @ self.cache).sin()[None]


@torch.no_grad()
def test_a_file_of_another_exporter(exported, path, device):
    from executorch.exir import to_edge

    torch.manual_seed(0)
    model, length = RunningMean(), torch.export.Dim("length", max=8)
    traced = torch.export.export(
        model, (torch.tensor([[1, 2]]), torch.arange(2)), dynamic_shapes=({1: length}, {0: length})
    )
    constants = {"get_max_seq_len": 32, "get_eos_id": 2}
    path.write_bytes(to_edge(traced, constant_methods=constants).to_executorch().buffer)
    ids = list(PROMPT)
    while len(ids) < 32:
        ids.append(int(model(torch.tensor([ids]), torch.arange(len(ids)))[0, -1].argmax()))

    with pytest.raises(ingot.BadInputError, match="holds no tokenizer"):
        ingot.LanguageModel(path, device)
    language_model = ingot.LanguageModel(
        path, device, precision="fp32", tokenizer=exported("llama")[1].parent / "tokenizer.json"
    )
    text = finished(language_model.generate(PROMPT))
    assert (PROMPT + text.ids, text.stop_reason) == (ids, "context_full")


@pytest.mark.large
@pytest.mark.parametrize("name", ["openai-community/gpt2", SMOL])
def test_a_pretrained_model(name, path):
    model = download(transformers.AutoModelForCausalLM.from_pretrained, name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ingot.export_language_model(name, path, weights="fp32")
    language_model = ingot.LanguageModel(path, precision="fp32")
    prompt = "An ingot is a piece of metal that"
    text = finished(language_model.generate(prompt, raw=True, max_tokens=64, ignore_stop_tokens=True))
    assert text.ids == greedy(model, tokenizer(prompt).input_ids, 64)
    if language_model.has_chat_format:
        messages = ["Why is the sky blue?", "Say that in French. 🙂", "What was my first question?"]
        replies = assert_chats_as_transformers(language_model, model, tokenizer, messages, 64)
        assert replies[2].cached_tokens >= len(replies[1].prompt_ids) + len(replies[1].ids) - 1
