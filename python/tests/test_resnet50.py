"""Pretrained ResNet-50, as ExecuTorch itself exports it, through the command line."""

import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import PROJECT, Case, download, run_program

pytestmark = pytest.mark.oldest


def picture():
    from PIL import Image

    pixels = np.array(Image.open(PROJECT / "examples/demo/coffee.jpg").resize((224, 224)))
    return ((torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255 - 0.45) / 0.225).contiguous()


def partitioners_for(exporter):
    if exporter == "undelegated":
        return []
    from executorch.backends.apple.mps.partition import MPSPartitioner
    from executorch.exir.backend.backend_details import CompileSpec

    return [MPSPartitioner([CompileSpec("use_fp16", bytes([exporter == "mps_fp16"]))])]


def write_case(folder, exporter):
    import timm
    from executorch.exir import to_edge_transform_and_lower

    model, x = download(timm.create_model, "resnet50.a1_in1k", pretrained=True).eval(), picture()
    edge = to_edge_transform_and_lower(
        torch.export.export(model, (x,)), partitioner=partitioners_for(exporter)
    )
    content = edge.to_executorch().buffer
    assert (b"MPSBackend" in content) == (exporter != "undelegated")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pte").write_bytes(content)
    np.save(folder / "input0.npy", x.numpy())
    np.save(folder / "expected0.npy", model(x).detach().numpy())
    # use_fp16 rounds the weights in the file, and is compared with float32 eager.
    tolerance = 2e-2 if exporter == "mps_fp16" else 1e-4
    facts = {
        "about": f"timm's resnet50.a1_in1k, {exporter}",
        "method": "forward",
        "rtol": tolerance,
        "atol": tolerance,
    }
    (folder / "case.json").write_text(json.dumps(facts))


@pytest.fixture(
    scope="module", params=["undelegated", "mps", pytest.param("mps_fp16", marks=pytest.mark.large)]
)
def case(request, tmp_path_factory):
    """INGOT_RESNET50_DIR keeps the exports, for a later run or a machine without ExecuTorch."""
    folder = Path(os.environ.get("INGOT_RESNET50_DIR") or tmp_path_factory.mktemp("resnet50")) / request.param
    if not (folder / "case.json").exists():
        if request.param != "undelegated" and not importlib.util.find_spec("executorch.backends.apple.mps"):
            pytest.skip("this ExecuTorch has no MPS backend")
        write_case(folder, request.param)
    return Case(folder)


def test_matches_eager(case, device, tmp_path):
    inputs = ["--input", case.folder / "input0.npy"]
    run_program("ingot", "run", case.program, "--device", device, *inputs, "--output-dir", tmp_path)
    case.check([np.load(tmp_path / "output0.npy")])
