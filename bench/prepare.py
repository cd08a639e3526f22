"""Makes a model's weights and inputs from a seed, and the outputs that Ingot is checked against."""

import copy
import json
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench.architectures import BUILDERS, cast_inputs, named_state
from bench.catalog import Case
from bench.networks import Network
from bench.quantization import quantize, take_quantized_weights

CALIBRATION_BATCH = 16


def torch_device(use_cuda: bool) -> torch.device:
    return torch.device("cuda" if use_cuda else "cpu")


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16, so float32 stands for it."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()


def randomise(module: nn.Module) -> None:
    """Keeps activations near unit size, with no zero bias or unit gain for a wrong kernel to hide behind."""
    for name, parameter in module.named_parameters():
        if name.endswith("proj"):  # a stack of experts
            parameter.normal_(std=parameter.shape[-1] ** -0.5)
        elif not name.endswith("weight"):
            parameter.normal_(std=0.2)
        elif parameter.dim() == 1:
            parameter.uniform_(0.75, 1.25)
        else:
            parameter.normal_(std=parameter[0].numel() ** -0.5)


def calibrate_batch_norms(network: Network) -> None:
    norms = [layer for layer in network.module.modules() if isinstance(layer, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        # Centred, a random network multiplies rounding errors at each rectifier; a trained one does not.
        norm.bias.add_(1.0)
        norm.momentum = 1.0
        norm.train()
    network.module(*network.make_inputs(CALIBRATION_BATCH))
    network.module.eval()


@torch.no_grad()
def seeded_model(case: Case, device: torch.device) -> tuple[nn.Module, tuple[Tensor, ...]]:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    with device:
        network = BUILDERS[case.model.architecture](case.miniature)
        network.module.eval().requires_grad_(False)
        randomise(network.module)
        for name, parameter in network.module.named_parameters():
            parameter.mul_(next((scale for end, scale in network.scales.items() if name.endswith(end)), 1))
        calibrate_batch_norms(network)
        inputs = network.make_inputs(case.model.batch)
    dtype = getattr(torch, case.dtype)
    return network.module.to(dtype), cast_inputs(inputs, dtype)


@torch.no_grad()
def saved_model(case: Case, device: torch.device) -> tuple[nn.Module, list[Tensor]]:
    """The module and inputs that `prepare` wrote."""
    with device:
        module = BUILDERS[case.model.architecture](case.miniature).module
    module.to(getattr(torch, case.dtype)).eval().requires_grad_(False)
    weights = load_file(case.weights)
    for name, tensor in named_state(module).items():
        tensor.copy_(weights[name])
    inputs = tuple(torch.from_numpy(np.load(path)).to(device) for path in case.inputs())
    return module, list(cast_inputs(inputs, getattr(torch, case.dtype)))


@torch.no_grad()
def prepare(case: Case, use_cuda: bool) -> None:
    module, inputs = seeded_model(case, torch_device(use_cuda))
    case.folder.mkdir(parents=True, exist_ok=True)
    state = named_state(module)
    weight_bytes = sum(parameter.nbytes for parameter in module.parameters())
    if case.model.weight_bits:
        quantized = copy.deepcopy(module)
        quantize(quantized, case.model.weight_bits)
        take_quantized_weights(module, quantized)
        state = named_state(quantized)
        weight_bytes = weight_bytes * case.model.weight_bits // (8 * getattr(torch, case.dtype).itemsize)
    # A copy per name, because safetensors refuses tied weights.
    save_file(
        {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()}, case.weights
    )
    for index, tensor in enumerate(inputs):
        np.save(case.input(index), to_numpy(tensor))

    np.save(case.pytorch_output, to_numpy(module(*inputs)))
    # The counter does not know the CPU's own attention.
    with (
        nullcontext() if use_cuda else sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        reference = module.float()(*cast_inputs(inputs, torch.float32))
    if not reference.isfinite().all():
        raise RuntimeError(f"{case.model.name}: the random weights give outputs that are not finite")
    case.work.write_text(json.dumps({"weight_bytes": weight_bytes, "operations": counter.get_total_flops()}))
    np.save(case.reference, reference.cpu().numpy())
    del module, inputs, state, reference
    torch.cuda.empty_cache()
