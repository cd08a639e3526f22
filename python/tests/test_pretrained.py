"""Pretrained models become one delegate, and match eager through both runtimes."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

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


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (text_model, "sentence-transformers/all-MiniLM-L6-v2"),
        pytest.param(image_model, "microsoft/resnet-50", marks=pytest.mark.large),
        pytest.param(image_model, "google/vit-base-patch16-224", marks=pytest.mark.large),
        pytest.param(text_model, "google-bert/bert-base-uncased", marks=pytest.mark.large),
        pytest.param(speech_encoder, "openai/whisper-tiny", marks=pytest.mark.large),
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
@torch.no_grad()
def test_a_model_of_over_4_gb(path):
    tables = torch.nn.ModuleList(torch.nn.Embedding(2**18, 1100) for _ in range(4))
    model = module_of(lambda self, index: sum(table(index) for table in self.tables), tables=tables)
    index = torch.tensor([0, 12345, 2**18 - 1])
    ingot.export(model, index, path)
    assert path.stat().st_size > 2**32
    torch.testing.assert_close(ingot.load(path)(index)[0], model(index))
    path.unlink()
