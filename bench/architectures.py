"""Builds each architecture at its real size, or as a miniature of about two layers for tests.

The model libraries take seconds to import, so each builder imports only its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from bench import operators, wide, workloads
from bench.llama import Llama, LlamaShape
from bench.networks import FirstOutput, Network, images, tokens


def mobilenet_v3_small(miniature: bool) -> Network:
    from torchvision.models import mobilenetv3

    if not miniature:
        return Network(mobilenetv3.mobilenet_v3_small(), images(224))
    block = partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1.0)
    blocks = [block(16, 3, 72, 24, False, "RE", 2), block(24, 5, 96, 24, True, "HS", 1)]
    return Network(mobilenetv3.MobileNetV3(blocks, last_channel=64, num_classes=10), images(32))


def resnet50(miniature: bool) -> Network:
    from torchvision.models import resnet

    if not miniature:
        return Network(resnet.resnet50(), images(224))
    module = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1])
    module.layer2 = module.layer3 = module.layer4 = nn.Identity()
    module.fc = nn.Linear(256, 10)
    return Network(module, images(32))


def vit_b16(miniature: bool) -> Network:
    import timm

    if not miniature:
        return Network(timm.create_model("vit_base_patch16_224"), images(224))
    module = timm.create_model(
        "vit_base_patch16_224", img_size=64, embed_dim=128, depth=2, num_heads=2, num_classes=10
    )
    return Network(module, images(64))


def convnext_tiny(miniature: bool) -> Network:
    import timm

    if not miniature:
        return Network(timm.create_model("convnext_tiny"), images(224))
    module = timm.create_model("convnext_tiny", depths=(1, 1, 0, 0), dims=(16, 32, 32, 32), num_classes=10)
    return Network(module, images(64))


def bert_base(miniature: bool) -> Network:
    from transformers import BertConfig, BertModel

    config = BertConfig()
    if miniature:
        config = BertConfig(
            vocab_size=256, hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256
        )
    module = FirstOutput(BertModel(config, add_pooling_layer=False))
    return Network(module, tokens(config.vocab_size, 16 if miniature else 128))


def gpt2_prefill(miniature: bool) -> Network:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config()
    if miniature:
        config = GPT2Config(vocab_size=257, n_embd=128, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    config.use_cache = False
    return Network(FirstOutput(GPT2LMHeadModel(config)), tokens(config.vocab_size, 16 if miniature else 256))


def llama(shape: LlamaShape) -> Network:
    def make_inputs(batch: int) -> tuple[Tensor, ...]:
        return torch.randint(shape.vocabulary, (batch, 1)), torch.tensor([shape.positions // 2])

    return Network(Llama(shape), make_inputs)


def llama_135m(miniature: bool) -> Network:
    if miniature:
        return llama(
            LlamaShape(2, width=192, mlp_width=512, heads=3, kv_heads=1, vocabulary=256, positions=32)
        )
    return llama(LlamaShape(30, width=576, mlp_width=1536, heads=9, kv_heads=3, vocabulary=49_152))


def llama_1b(miniature: bool, positions: int | None = None) -> Network:
    if miniature:
        shape = LlamaShape(2, width=256, mlp_width=512, heads=4, kv_heads=2, vocabulary=256, positions=32)
    else:
        shape = LlamaShape(16, width=2048, mlp_width=8192, heads=32, kv_heads=8, vocabulary=128_256)
    return llama(replace(shape, positions=positions or shape.positions))


def llama_1b_long(miniature: bool) -> Network:
    return llama_1b(miniature, positions=1024 if miniature else 16_384)


AT_BATCH_ONE = (
    mobilenet_v3_small,
    resnet50,
    vit_b16,
    convnext_tiny,
    bert_base,
    gpt2_prefill,
    llama_135m,
    llama_1b,
    llama_1b_long,
)
BUILDERS: dict[str, Callable[[bool], Network]] = {
    builder.__name__: builder for builder in (*AT_BATCH_ONE, *wide.BUILDERS, *workloads.BUILDERS)
} | operators.BUILDERS


def named_state(module: nn.Module) -> dict[str, Tensor]:
    """Every name a program can ask for: unlike state_dict(), non-persistent buffers too."""
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def cast_inputs(inputs: tuple[Tensor, ...], dtype: torch.dtype) -> tuple[Tensor, ...]:
    return tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
