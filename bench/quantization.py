"""Weight-only quantisation by torchao, for the models that ask for it."""

import functools

import torch
from torch import nn

GROUP_SIZE = 32


def quantize(module: nn.Module, bits: int) -> None:
    """Leaves integers, scales and zero points as plain tensors, under the names that export gives them."""
    from torchao.quantization import IntxWeightOnlyConfig, PerAxis, PerGroup, quantize_
    from torchao.utils import unwrap_tensor_subclass

    config = IntxWeightOnlyConfig(
        getattr(torch, f"int{bits}"), PerGroup(GROUP_SIZE) if bits < 8 else PerAxis(0)
    )
    quantize_(module, config, lambda layer, _name: isinstance(layer, nn.Linear | nn.Embedding))
    unwrap_tensor_subclass(module)
    module.requires_grad_(False)


@functools.cache
def declare_out_variant() -> None:
    """ExecuTorch writes an undelegated call only as its out variant, which torchao does not declare."""
    arguments = (
        str(torch.ops.torchao.dequantize_affine.default._schema).partition("(")[2].rpartition(") ->")[0]
    )
    torch.library.define("torchao::dequantize_affine.out", f"({arguments}, *, Tensor(a!) out) -> Tensor(a!)")


def take_quantized_weights(module: nn.Module, quantized: nn.Module) -> None:
    """Gives `module` the numbers that the weights of its quantised copy stand for, in its own dtype."""
    for name, layer in quantized.named_modules():
        if isinstance(layer, nn.Linear | nn.Embedding):
            weight = module.get_parameter(f"{name}.weight")
            weight.copy_(layer.weight.dequantize())
