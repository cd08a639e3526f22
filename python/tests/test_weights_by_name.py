"""Weights that are given by name, and what is said of the names that do not match."""

import copy
import subprocess

import numpy as np
import pytest
import torch
from torch import nn

import ingot
from helpers import BUILD, PROJECT, assert_matches_eager, module_of, random_parameter

X = torch.randn(2, 4)


def network():
    layers = {
        "body": nn.Linear(4, 4),
        "norm": nn.BatchNorm1d(4),
        "head": nn.Linear(4, 4),
        "tied": nn.Linear(4, 4),
    }
    model = module_of(lambda self, x: self.tied(self.head(self.norm(self.body(x)))), **layers)
    model.tied.weight = model.body.weight
    return model


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A model with a second method, which alone uses the layer `other`."""
    model, path = network(), tmp_path_factory.mktemp("weights") / "model.pte"
    model.other = nn.Linear(4, 4)
    type(model).second = lambda self, x: self.other(x)
    ingot.export(model, {"forward": X, "second": X}, path)
    return model, path


@pytest.fixture
def tuned(exported):
    model = copy.deepcopy(exported[0])
    for parameter in model.parameters():
        parameter.data.normal_()
    return model


def renamed(model, old, new):
    return {name.replace(old, new, 1): tensor for name, tensor in model.state_dict().items()}


def test_a_whole_state_dict_passes_without_a_word(exported, tuned, capfd):
    assert_matches_eager(exported[1], tuned, X, weights=tuned.state_dict())
    assert capfd.readouterr().err == ""


def test_what_does_not_match_is_named_on_both_sides(exported, tuned, capfd):
    weights = renamed(tuned, "head.", "classifier.")
    tuned.head = exported[0].head
    assert_matches_eager(exported[1], tuned, X, weights=weights)
    lacking, unused = capfd.readouterr().err.splitlines()
    assert lacking.endswith("replace 9 of the program's 11, and not these: head.bias, head.weight")
    assert "classifier.bias, classifier.weight; " in unused
    assert '"head." in place of the prefix "classifier."' in unused


def test_no_match_is_refused_with_the_likely_prefix(exported, tuned):
    for weights, advice in [
        (renamed(tuned, "", "net.inner."), 'without the prefix "net.inner."'),
        (tuned.norm.state_dict(), 'with the prefix "norm."'),
        ({"alpha": X}, r"\(alpha\) has a name of the program's \(body.bias, .* and 5 more\)$"),
    ]:
        with pytest.raises(ingot.BadInputError, match=advice):
            ingot.load(exported[1], "cpu", weights=weights)
    with pytest.warns(UserWarning, match="keeps its own"):
        ingot.load(exported[1], "cpu", weights={})
    with pytest.raises(ingot.BadInputError, match="no weights with names"):
        ingot.load(PROJECT / "tests/data/programs/mps/conv2d/model.pte", "cpu", weights={"weight": X})


def test_a_copy_outside_the_delegate_is_not_left_behind_in_silence(path, sin_is_unsupported, capfd):
    model = module_of(lambda self, x: x * self.weight + self.weight.sin(), weight=random_parameter(4))
    with pytest.warns(ingot.NotDelegatedWarning):
        ingot.export(model, X, path)
    ingot.load(path, "cpu", weights={"weight": torch.ones(4)})
    assert "keep their exported values: weight;" in capfd.readouterr().err


def test_the_command_looks_behind_wrappers_and_names_the_rest(exported, tuned, tmp_path):
    def run(checkpoint):
        torch.save(checkpoint, tmp_path / "w.pt")
        files = ["--input", "x.npy", "--weights", "w.pt", "--output-dir", "."]
        command = [BUILD / "ingot", "run", exported[1], "--device", "cpu", *files]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stderr

    np.save(tmp_path / "x.npy", X.numpy())
    optimizer = {"state": {0: {"exp_avg": torch.ones(4)}}}
    assert run({"state_dict": renamed(tuned, "", "module."), "optimizer": optimizer}) == (0, "")
    torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "output0.npy")), tuned(X))

    status, errors = run({"state_dict": renamed(tuned, "head.", "top.")})
    assert status == 0 and "head.bias, head.weight" in errors and "names: top.bias, top.weight;" in errors
    status, errors = run({"state_dict": renamed(tuned, "", "net.")})
    assert status == 2 and 'without the prefix "net."' in errors
    status, errors = run({"epoch": 3})
    assert status == 2 and "no tensors" in errors
