"""Pretrained models become one delegate, and match eager through both runtimes."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import embed
import ingot
import ingot.executorch
from helpers import WrittenFile, download, module_of


def image_model(name):
    import transformers

    model = download(transformers.AutoModelForImageClassification.from_pretrained, name)
    return model, (torch.randn(1, 3, 224, 224),)


def text_model(name):
    import transformers

    tokenizer = download(transformers.AutoTokenizer.from_pretrained, name)
    batch = tokenizer(["An ingot is cast metal.", "Short."], padding=True, return_tensors="pt")
    return download(transformers.AutoModel.from_pretrained, name), (batch.input_ids, batch.attention_mask)


def speech_encoder(name):
    import transformers

    return download(transformers.WhisperModel.from_pretrained, name).encoder, (
        torch.randn(1, 80, 3000) * 0.5,
    )


def image_encoder(name):
    import transformers

    return download(transformers.AutoModel.from_pretrained, name), (torch.randn(1, 3, 224, 224),)


def detector(name):
    import transformers

    model = download(transformers.AutoModelForObjectDetection.from_pretrained, name)
    return model, (torch.randn(1, 3, 320, 416),)


def speech_recogniser(name):
    import transformers

    return download(transformers.AutoModelForCTC.from_pretrained, name), (torch.randn(1, 32_000),)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (text_model, "sentence-transformers/all-MiniLM-L6-v2"),
        pytest.param(image_model, "microsoft/resnet-50", marks=pytest.mark.large),
        pytest.param(image_model, "google/vit-base-patch16-224", marks=pytest.mark.large),
        pytest.param(text_model, "google-bert/bert-base-uncased", marks=pytest.mark.large),
        pytest.param(speech_encoder, "openai/whisper-tiny", marks=pytest.mark.large),
        pytest.param(detector, "facebook/detr-resnet-50", marks=pytest.mark.large),
        pytest.param(image_encoder, "facebook/dinov2-small", marks=pytest.mark.large),
        pytest.param(speech_recogniser, "facebook/wav2vec2-base-960h", marks=pytest.mark.large),
    ],
)
@torch.no_grad()
def test_pretrained_model(make, name, path):
    from executorch.runtime import Runtime

    torch.manual_seed(0)
    model, inputs = make(name)
    ingot.export(model.eval(), inputs, path, require_full_delegation=True)
    expected = tree_leaves(model(*inputs))

    file = WrittenFile(path)
    assert (file.backends, file.kernels) == (["IngotBackend"], [])
    assert file.argument_counts == [len(inputs) + len(expected)]
    torch.testing.assert_close(list(ingot.load(path)(*inputs)), expected, rtol=1e-3, atol=1e-3)
    ingot.executorch.register_runtime()
    outputs = Runtime.get().load_program(path).load_method("forward").execute(inputs)
    torch.testing.assert_close(list(outputs), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.large
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"])
@torch.no_grad()
def test_bert_runs_every_length_from_one_file(name, path):
    import transformers

    model = download(transformers.AutoModel.from_pretrained, name).eval()
    tokens, mask = torch.randint(1000, 20_000, (1, 512)), torch.ones(1, 512, dtype=torch.long)
    sizes = {1: torch.export.Dim("length", max=512)}
    example = (tokens[:, :8].clone(), mask[:, :8].clone())
    ingot.export(model, example, path, dynamic_shapes=(sizes, sizes), require_full_delegation=True)
    assert WrittenFile(path).kernels == []
    program = ingot.load(path)
    for length in range(1, 513):
        inputs = (tokens[:, :length], mask[:, :length])
        torch.testing.assert_close(list(program(*inputs)), tree_leaves(model(*inputs)), rtol=1e-3, atol=1e-3)


@pytest.mark.large
@torch.no_grad()
def test_sentence_embeddings_of_any_number_and_length(path):
    model, (tokens, mask) = text_model("sentence-transformers/all-MiniLM-L6-v2")
    embed.export(model, path)
    program = ingot.load(path)
    for inputs in [(tokens, mask), (tokens[:1, :2], mask[:1, :2]), (tokens.repeat(5, 3), mask.repeat(5, 3))]:
        torch.testing.assert_close(
            program(*inputs)[0], embed.SentenceEncoder(model)(*inputs), rtol=1e-4, atol=1e-4
        )


@pytest.mark.large
@torch.no_grad()
def test_a_model_of_over_4_gb(path):
    tables = torch.nn.ModuleList(torch.nn.Embedding(2**18, 1100) for _ in range(4))
    model = module_of(lambda self, index: sum(table(index) for table in self.tables), tables=tables)
    index = torch.tensor([0, 12345, 2**18 - 1])
    ingot.export(model, index, path)
    assert path.stat().st_size > 2**32
    torch.testing.assert_close(ingot.load(path)(index)[0], model(index))
    path.unlink()
