"""What the examples in the manual take for granted: files, Python names and C++ declarations."""

import shutil
from collections import OrderedDict

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

import ingot
from helpers import PROJECT, module_of

FROZEN = PROJECT / "tests/data/programs"

CPP_DECLARATIONS = """
#include <vector>
#include <ingot/ingot.h>
float pixels[3 * 224 * 224];
const std::vector inputs{ingot::Tensor::wrap(pixels, ingot::DType::Float32, {1, 3, 224, 224})};
void* const cuda_stream = nullptr;
struct { int calls = 0; explicit operator bool() { return ++calls < 3; } } serving;
void use(auto) {}
"""


def small_classifier():
    torch.manual_seed(0)
    layers = OrderedDict(
        conv=nn.Conv2d(3, 4, 8, stride=8), act=nn.ReLU(), flatten=nn.Flatten(), fc=nn.Linear(4 * 28 * 28, 10)
    )
    return nn.Sequential(layers).eval()


def write_files(folder):
    """Each page gets a copy of this folder."""
    model, x = small_classifier(), torch.randn(1, 3, 224, 224)
    ingot.export(model, (x,), folder / "model.pte")
    np.save(folder / "x.npy", x.numpy())
    for name in ("model.pt", "weights.pt", "fine_tuned.pt", "from_a_mac.pt"):
        torch.save(model.state_dict(), folder / name)
    torch.save({"state_dict": model.state_dict(), "epoch": 3}, folder / "last.ckpt")
    (folder / "model_folder").mkdir()
    save_file({"lm_head.weight": torch.ones(4, 2)}, folder / "model_folder/model.safetensors")
    shutil.copy(FROZEN / "bundled/mps_three_test_sets.bpte", folder / "model.bpte")
    shutil.copy(PROJECT / "tests/data/language/v1.pte", folder / "smol.pte")
    shutil.copy(FROZEN / "mps/v1.4.1_cnn/model.pte", folder / "old.pte")


def python_names():
    autoencoder = module_of(lambda self, x: x)
    type(autoencoder).encode = lambda self, image: image.mean(1)
    type(autoencoder).decode = lambda self, latent: latent.tanh()
    return {
        "torch": torch,
        "MyModel": small_classifier,
        "model": small_classifier(),
        "x": torch.randn(1, 3, 224, 224),
        "bert": module_of(
            lambda self, ids, mask: self.table(ids) * mask[..., None], table=nn.Embedding(9, 4)
        ),
        "ids": torch.ones(1, 8, dtype=torch.int64),
        "mask": torch.ones(1, 8),
        "autoencoder": autoencoder,
        "image": torch.randn(1, 3, 4, 4),
        "latent": torch.randn(1, 4, 4),
    }
