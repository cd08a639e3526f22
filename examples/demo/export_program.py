"""Writes resnet50.pte, whose weights are left to the hub's file: `python -m examples.demo.export_program`."""

from pathlib import Path

import torch
from transformers import ResNetConfig, ResNetForImageClassification

from bench.export import weightless_program

if __name__ == "__main__":
    config = ResNetConfig(num_labels=1000, return_dict=False)
    model = ResNetForImageClassification(config).eval().requires_grad_(False)
    program = weightless_program(model, (torch.zeros(1, 3, 224, 224),))
    Path(__file__).with_name("resnet50.pte").write_bytes(program)
