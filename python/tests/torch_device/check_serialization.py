import copy
import pickle
import subprocess
import sys

import pytest
import torch

import ingot.checkpoint
import ingot.torch
from helpers import SHARED

CORPUS = SHARED / "checkpoints"


def views(device):
    base = torch.arange(24.0).reshape(4, 6).to(device)
    return {
        "base": base,
        "block": base[1:3, 2:5].t(),
        "trained": torch.nn.Parameter(torch.ones(2).to(device)),
        "empty": torch.empty(0, 2, device=device),
        "wide": torch.tensor(7, dtype=torch.uint16).to(device),
    }


def assert_is_views(loaded, device):
    expected = views("cpu")
    for name, tensor in loaded.items():
        assert tensor.device.type == device
        assert (type(tensor), tensor.requires_grad) == (type(expected[name]), expected[name].requires_grad)
        assert (tensor.stride(), tensor.storage_offset()) == (
            expected[name].stride(),
            expected[name].storage_offset(),
        )
        assert tensor.tolist() == expected[name].tolist()
    loaded["base"][1, 2] = -1
    assert loaded["block"][0, 0].item() == -1


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"weights_only": False}])
@pytest.mark.parametrize(
    ("source", "map_location", "target"),
    [
        ("ingot", None, "ingot"),
        ("ingot", "cpu", "cpu"),
        ("ingot", {"ingot:0": "cpu"}, "cpu"),
        ("ingot", lambda storage, tag: storage, "cpu"),
        ("cpu", "ingot", "ingot"),
        ("cpu", "ingot:0", "ingot"),
        ("cpu", torch.device("ingot"), "ingot"),
        ("cpu", {"cpu": "ingot"}, "ingot"),
        ("cpu", lambda storage, tag: storage.to(device=torch.device("ingot")), "ingot"),
        ("cpu", lambda storage, tag: storage.ingot(), "ingot"),
    ],
)
def test_map_location(tmp_path, source, map_location, target, options):
    torch.save(views(source), tmp_path / "a.pt")
    assert_is_views(torch.load(tmp_path / "a.pt", map_location, **options), target)


def test_legacy_format(tmp_path):
    saved = views("ingot")
    del saved["wide"]  # PyTorch cannot read that back from this format
    torch.save(saved, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    assert_is_views(torch.load(tmp_path / "a.pt"), "ingot")


def test_deepcopy_and_pickle():
    original = views("ingot")
    assert_is_views(copy.deepcopy(original), "ingot")
    assert original["base"][1, 2].item() == 8
    block = pickle.loads(pickle.dumps(original["block"]))
    assert (block.device.type, block.tolist()) == ("ingot", original["block"].tolist())


def test_storages():
    storage = torch.UntypedStorage(4, device="ingot").fill_(3)
    storage[1] = 9
    assert storage.clone().cpu().tolist() == [3, 9, 3, 3]


def test_tied_weights_stay_tied(tmp_path):
    def make():
        model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
        model[1].weight = model[0].weight
        return model.to("ingot")

    first, second = make(), make()
    assert first[0].weight is first[1].weight
    torch.save(first.state_dict(), tmp_path / "a.pt")
    state = torch.load(tmp_path / "a.pt")
    assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr()
    second.load_state_dict(state)
    assert torch.equal(second[1].weight, first[0].weight)
    second.cpu()
    assert second[0].weight is second[1].weight and second[0].weight.is_cpu


def test_stock_pytorch_opens_the_file(tmp_path):
    torch.save(views("ingot"), tmp_path / "a.pt")
    script = "import sys, torch; assert torch.load(sys.argv[1], map_location='cpu')['block'][0, 1] == 14"
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.pt"], check=True)


def test_ingot_checkpoint_reads_and_writes_the_device(tmp_path):
    ingot.checkpoint.save(views("ingot"), tmp_path / "a.pt")
    assert_is_views(torch.load(tmp_path / "a.pt"), "cpu")
    assert_is_views(ingot.checkpoint.load(tmp_path / "a.pt", "ingot"), "ingot")


@pytest.fixture
def mps_as_ingot():
    ingot.torch.load_mps_as_ingot()
    yield
    ingot.torch.load_mps_as_ingot(False)


def test_mps_files_load_on_request(tmp_path, monkeypatch, mps_as_ingot):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "mps")
        torch.save(views("cpu"), tmp_path / "a.pt")
    assert_is_views(torch.load(tmp_path / "a.pt"), "ingot")
    assert_is_views(torch.load(tmp_path / "a.pt", "mps:0"), "ingot")
    assert_is_views(torch.load(tmp_path / "a.pt", "cpu"), "cpu")
    ingot.torch.load_mps_as_ingot(False)
    with pytest.raises(RuntimeError, match=r"(?i)mps"):
        torch.load(tmp_path / "a.pt")


@pytest.mark.skipif(not CORPUS.exists(), reason="the shared corpus is absent")
@pytest.mark.parametrize(
    "case", ["mps_numpy_torch1_12", "legacy_mps", "views_with_offsets", "scalars_and_empty"]
)
def test_mps_files_of_the_corpus(case, mps_as_ingot):
    loaded = torch.load(CORPUS / case / "model.pt", weights_only=False)
    for name, expected in ingot.checkpoint.load(CORPUS / case / "expected.safetensors").items():
        assert loaded[name].device.type == "ingot"
        assert torch.equal(loaded[name].cpu(), expected)
