"""Exporting and calling as in PyTorch: keywords, structures, names, and programs that were traced already."""

import collections
import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import ingot
from helpers import BUILD, PROJECT, assert_matches_eager, module_of, run_program, run_python

X, Y = torch.randn(2, 3), torch.randn(3)
Pair = collections.namedtuple("Pair", ["low", "high"])


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: list


def structured(self, x, batch, *, scale, mode="sum", mask=None):
    return {"logits": x * scale + batch["ids"][0], "hidden": (x.tanh(), None, [batch["ids"][1] + 1])}


def structured_arguments():
    return (X, {"ids": [Y, X]}), {"mode": "sum", "scale": Y + 2, "mask": None}


@pytest.fixture(scope="module")
def structured_path(tmp_path_factory):
    args, kwargs = structured_arguments()
    ingot.export(
        module_of(structured), args, path := tmp_path_factory.mktemp("calling") / "model.pte", kwargs=kwargs
    )
    return path


@pytest.mark.oldest
def test_keywords_go_in_any_order_and_the_structure_comes_back(structured_path):
    (x, batch), kwargs = structured_arguments()
    result = ingot.load(structured_path, "cpu").module()(**dict(reversed(kwargs.items())), batch=batch, x=x)
    expected = structured(None, x, batch, **kwargs)
    assert [type(result), type(result["hidden"]), type(result["hidden"][2])] == [dict, tuple, list]
    torch.testing.assert_close(result, expected)


@pytest.mark.oldest
def test_specs_have_the_models_names(structured_path):
    method = ingot.load(structured_path, "cpu").method()
    assert [spec.name for spec in method.inputs] == ["x", "batch.ids.0", "batch.ids.1", "scale"]
    assert [spec.name for spec in method.outputs] == ["logits", "hidden.0", "hidden.2.0"]
    (described,) = json.loads(run_program("ingot", "inspect", "--json", structured_path).stdout)["methods"]
    assert described["inputs"][3]["name"] == "scale"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mode": "mean"}, "mode was 'sum' at export"),
        ({"mask": Y}, "mask was None at export"),
        ({"bias": Y}, "no parameter bias"),
        ({"x": X}, "x is given twice"),
        ({"batch": {"other": Y}}, r"batch must have the keys \['ids'\]"),
        ({"batch": {"ids": [Y]}}, r"batch\['ids'\] must be a builtins.list of 2"),
    ],
)
def test_a_call_unlike_the_export_is_refused(structured_path, change, message):
    (x, batch), kwargs = structured_arguments()
    with pytest.raises(ingot.BadInputError, match=message):
        ingot.load(structured_path, "cpu").module()(x, **({"batch": batch} | kwargs | change))


def test_the_command_takes_inputs_by_name(structured_path, tmp_path):
    arrays = {"scale": Y + 2, "batch.ids.1": X + 1, "x": X, "batch.ids.0": Y}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    np.save(tmp_path / "scale=x.npy", X)
    named = [f"{name}={name}.npy" for name in arrays]

    def run(*inputs):
        options = [word for given in inputs for word in ("--input", given)]
        command = [BUILD / "ingot", "run", structured_path, "--output-dir", "out", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for inputs in (named, [named[0], "scale=x.npy", named[1], "batch.ids.0.npy"]):
        assert run(*inputs).returncode == 0
        np.testing.assert_allclose(np.load(tmp_path / "out/output0.npy"), X * (Y + 2) + Y, atol=1e-6)
    assert "the names are x, batch.ids.0" in run("y=x.npy").stderr
    assert "x is given twice" in run("x=x.npy", "x=x.npy").stderr


@pytest.mark.oldest
@pytest.mark.parametrize("convert", [torch.clone, lambda x: x.numpy().copy()], ids=["torch", "numpy"])
def test_a_changed_input_is_changed_in_place(convert, path):
    model = module_of(lambda self, kept, changed: changed.mul_(kept).sum())
    ingot.export(model, (Y, X.clone()), path)
    kept, changed = convert(Y), convert(X)
    total = ingot.load(path, "cpu").module()(kept, changed)
    torch.testing.assert_close(
        [torch.as_tensor(v) for v in (total, kept, changed)], [(X * Y).sum(), Y, X * Y]
    )


@pytest.mark.oldest
def test_result_classes_need_no_registering(path):
    model = module_of(lambda self, x: (x.max(1), Pair(x - 1, x + 1), Scores(x * 2, [x * 3])))
    ingot.export(model, X, path)
    largest, pair, scores = ingot.load(path, "cpu").module()(X)
    assert (type(largest), type(pair), type(scores)) == (torch.return_types.max, Pair, Scores)
    torch.testing.assert_close([largest.indices, pair.high, scores.rest[0]], [X.argmax(1), X + 1, X * 3])

    code = """
import sys, numpy, ingot
largest, pair, scores = ingot.load(sys.argv[1], "cpu").module()(numpy.ones((2, 3), "float32"))
print(largest.values[0], pair.high[0, 0], scores["best"][0, 0], "torch" in sys.modules)
"""
    assert run_python(code, path).stdout.split() == ["1.0", "2.0", "2.0", "False"]


def test_a_model_of_transformers_gives_its_own_class(path):
    import transformers

    config = transformers.BertConfig(
        hidden_size=16, num_attention_heads=2, num_hidden_layers=1, vocab_size=50
    )
    model, inputs = transformers.BertModel(config).eval(), {"input_ids": torch.randint(50, (1, 6))}
    ingot.export(model, (), path, kwargs=inputs)
    result, expected = ingot.load(path, "cpu").module()(**inputs), model(**inputs)
    assert type(result) is type(expected)
    torch.testing.assert_close(result.pooler_output, expected.pooler_output)


@pytest.mark.oldest
@pytest.mark.parametrize("dim", [Dim.AUTO, Dim.DYNAMIC, Dim("batch")], ids=["auto", "dynamic", "named"])
def test_a_dim_without_a_max_has_the_default_one(dim, path):
    model = nn.Linear(3, 2)
    ingot.export(model, X, path, dynamic_shapes=({0: dim},))
    assert ingot.load(path, "cpu").method().inputs[0].shape == (1024, 3)
    assert_matches_eager(path, model, torch.randn(1024, 3))


@pytest.mark.oldest
def test_dims_that_the_trace_finds_equal_have_the_default_max(path):
    model = module_of(lambda self, x, y: x * y)
    ingot.export(model, (X, X + 1), path, dynamic_shapes=({0: Dim.AUTO},) * 2)
    assert_matches_eager(path, model, torch.randn(70, 3), torch.randn(70, 3))


def test_the_default_max_follows_a_large_example(path):
    ingot.export(nn.ReLU(), torch.randn(16000), path, dynamic_shapes=({0: Dim.AUTO},))
    assert ingot.load(path, "cpu").method().inputs[0].shape == (64000,)


@pytest.mark.oldest
def test_an_exported_program_is_taken_and_stays_usable(path):
    model = nn.Linear(3, 2)
    program = torch.export.export(model, (X,), dynamic_shapes=({0: Dim.AUTO},))
    ingot.export(program, None, path)
    assert_matches_eager(path, model, torch.randn(9, 3))
    torch.testing.assert_close(program.module()(X), model(X))
    with pytest.raises(ingot.BadInputError, match="do not suit"):
        ingot.export(program, torch.randn(2, 4), path)


def test_the_command_exports_an_archive(path):
    model, archive = nn.Linear(3, 2), path.with_suffix(".pt2")
    torch.export.save(torch.export.export(model, (X,), dynamic_shapes=({0: Dim("n", max=9)},)), archive)
    refused = subprocess.run([BUILD / "ingot", "run", archive], capture_output=True, text=True)
    assert "`ingot export FILE model.pte`" in refused.stderr

    environment = os.environ | {
        "PATH": os.path.dirname(sys.executable),
        "PYTHONPATH": str(PROJECT / "python"),
    }
    subprocess.run([BUILD / "ingot", "export", archive, path], env=environment, check=True)
    assert_matches_eager(path, model, torch.randn(9, 3))


@pytest.mark.parametrize(
    ("content", "message"), [(b"GGUF\x03\0\0\0", "GGUF file"), (b"\x08\x09\x12\x07pytorch", "ONNX file")]
)
def test_other_formats_are_named(content, message):
    with pytest.raises(ingot.BadInputError, match=f"{message}.*ingot.export"):
        ingot.load(content, "cpu")


@torch.library.custom_op("ingot_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


@pytest.mark.oldest
@pytest.mark.filterwarnings("ignore::ingot.NotDelegatedWarning")
def test_an_unknown_operator_is_named_with_a_remedy_that_works(path):
    class Model(nn.Module):
        def forward(self, x):
            return twice(x.sin()) + 1

    with pytest.raises(ingot.UnsupportedError, match=r"(?s)twice at .*test_calling.py:\d+.*decompositions="):
        ingot.export(Model(), X, path)
    assert ingot.export(Model(), X, path, decompositions={torch.ops.ingot_tests.twice: lambda x: x + x}) == []
    assert_matches_eager(path, Model(), X)
