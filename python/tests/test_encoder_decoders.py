"""The examples' programs generate the same greedy tokens as `transformers`, in float32."""

import shutil
import subprocess

import pytest
import torch
import transformers

import encoder_decoder
import ingot
import transcribe
from helpers import WrittenFile, download, has_early_hook

CAPACITY = 512
SMALL = {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def small_t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(**SMALL, **sizes, decoder_start_token_id=0, initializer_factor=4.0)
    return transformers.T5ForConditionalGeneration(config)


def small_whisper():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.WhisperConfig(
        **SMALL,
        **{f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()},
        d_model=32,
        num_mel_bins=8,
        max_source_positions=20,
        max_target_positions=CAPACITY,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        init_std=0.5,
    )
    return transformers.WhisperForConditionalGeneration(config)


def export_whole(model, path, capacity=CAPACITY):
    encoder_decoder.export(model.eval(), path, capacity)
    for method in ("prefill", "decode"):
        file = WrittenFile(path, method)
        assert file.backends == ["IngotBackend"]
        # With older releases the cache stays outside the delegate, where ExecuTorch shares it.
        if has_early_hook():
            assert (file.kernels, file.argument_counts) == ([], [3])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Gives a small model and its file, exporting each once."""
    made = {}

    def get(make):
        if make not in made:
            torch.manual_seed(0)
            made[make] = make(), tmp_path_factory.mktemp("small") / "model.pte"
            export_whole(*made[make])
        return made[make]

    return get


def greedy(model, prompt, count):
    """The tokens that `transformers` adds when nothing stops it, and the logits of each."""
    options = {
        "do_sample": False,
        "eos_token_id": None,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    result = transformers.GenerationMixin.generate(
        model, torch.as_tensor(prompt), max_new_tokens=count, **options
    )
    return result.sequences[0, -count:].tolist(), torch.cat(result.logits)


def logits_along(program, prompt, tokens):
    first, position = program.method("prefill")(prompt)
    steps = [
        program.method("decode")(torch.tensor([[token]]), position + i)[0] for i, token in enumerate(tokens)
    ]
    return torch.cat([first, *steps])


@pytest.mark.parametrize("make", [pytest.param(small_t5, marks=pytest.mark.oldest), small_whisper])
def test_a_small_model(small, make, device):
    model, path = small(make)
    program = ingot.load(path, device)
    torch.manual_seed(1)
    # Each text finds the cache as the longer one before it left it.
    for length in (19, 5, 1):
        prompt = torch.randn(1, 8, 40) if make is small_whisper else torch.randint(3, 96, (1, length))
        tokens, logits = greedy(model, prompt, 12)
        assert list(encoder_decoder.generate(program, prompt, 12)) == tokens
        torch.testing.assert_close(logits_along(program, prompt, tokens[:-1]), logits, rtol=1e-3, atol=1e-3)


def test_instances_keep_their_texts_apart(small, device):
    model, path = small(small_t5)
    program, prompts = ingot.load(path, device), [[[5, 6, 7]], [[9, 8]]]
    texts = [encoder_decoder.generate(program.new_instance(), prompt, 8) for prompt in prompts]
    taking_turns = list(zip(*texts, strict=True))
    assert taking_turns == list(zip(*(greedy(model, prompt, 8)[0] for prompt in prompts), strict=True))


def test_generation_inside_executorch(small):
    from executorch.runtime import Runtime

    model, path = small(small_t5)
    ingot.executorch.register_runtime()
    program, prompt = Runtime.get().load_program(path), torch.tensor([[5, 6, 7]])
    tokens, logits = greedy(model, prompt, 2)
    _, position = program.load_method("prefill").execute([prompt])
    (second,) = program.load_method("decode").execute([torch.tensor([tokens[:1]]), position])
    torch.testing.assert_close(second, logits[1:], rtol=1e-3, atol=1e-3)


@pytest.mark.large
def test_pretrained_t5(path):
    name, text = (
        "google-t5/t5-small",
        "translate English to German: The metal is poured into a mould and left to cool.",
    )
    model = download(transformers.AutoModelForSeq2SeqLM.from_pretrained, name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="np").input_ids
    export_whole(model, path)
    assert list(encoder_decoder.generate(ingot.load(path), prompt, 64)) == greedy(model, prompt, 64)[0]


@pytest.mark.large
@pytest.mark.skipif(not shutil.which("flite"), reason="needs flite, to make speech")
def test_pretrained_whisper(path):
    name, speech = "openai/whisper-tiny", path.with_suffix(".wav")
    text = "The metal is heated until it melts, and then it is left to cool."
    subprocess.run(["flite", "-voice", "slt", "-t", text, "-o", speech], check=True)
    model = download(transformers.AutoModelForSpeechSeq2Seq.from_pretrained, name, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(name)
    features = processor(
        transcribe.read_speech(speech), sampling_rate=16_000, return_tensors="pt"
    ).input_features
    export_whole(model, path, transcribe.CAPACITY)
    own_features = transcribe.features_of(
        transcribe.read_speech(speech), processor.feature_extractor, path.with_suffix(".mel.pte")
    )
    torch.testing.assert_close(torch.from_numpy(own_features), features, rtol=0, atol=1e-3)
    tokens = transcribe.transcribe(ingot.load(path), own_features, model.generation_config, "en")
    assert tokens == model.generate(features, language="en", task="transcribe")[0].tolist()
    assert "left to cool" in processor.decode(tokens)
