"""Small instances of other libraries' architectures, with their code unchanged, and inputs for them."""

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

Miniature = tuple[nn.Module, dict[str, Any]]
"""A module and its keyword arguments."""

_LANGUAGE_MODELS = """
    albert bart bert big_bird biogpt blenderbot bloom camembert codegen cohere convbert ctrl deberta
    deberta-v2 distilbert electra ernie esm falcon falcon_mamba flaubert fnet gemma gemma2 gemma3_text glm4
    gpt2 gpt_bigcode gpt_neox gptj granite layoutlm llama longt5 m2m_100 mamba marian mbart mistral
    mobilebert modernbert mpnet mpt mt5 nemotron olmo2 opt pegasus persimmon phi phi3 qwen2 qwen3 rembert
    roberta roformer rwkv smollm3 stablelm starcoder2 t5 xglm xlm-roberta
"""
_MIXTURES_OF_EXPERTS = """
    deepseek_v2 deepseek_v3 ernie4_5_moe glm4_moe gpt_oss granitemoe llama4_text mixtral olmoe phimoe
    qwen2_moe qwen3_moe
"""
_VISION_MODELS = """
    beit clip convnextv2 deit dinov2 dpt glpn ijepa mobilenet_v2 mobilevit poolformer segformer siglip swin
    swinv2 videomae vit yolos
"""
_AUDIO_MODELS = """
    audio-spectrogram-transformer data2vec-audio encodec hubert moonshine sew speech_to_text unispeech
    wav2vec2 wav2vec2-conformer wavlm whisper
"""
_TIMM = """
    coatnet_pico_rw_224 convit_tiny convnext_atto crossvit_tiny_240 cspresnet50 davit_tiny dla34
    edgenext_xx_small efficientformer_l1 efficientvit_b0 eva02_tiny_patch14_224 fastvit_t8 focalnet_tiny_srf
    ghostnet_050 gmlp_ti16_224 hgnetv2_b0 inception_next_atto lcnet_050 levit_128s mambaout_femto
    mobilenetv4_conv_small mobileone_s0 nf_resnet26 pit_ti_224 pvt_v2_b0 regnety_002 repvgg_a0 repvit_m0_9
    resmlp_12_224 resnest14d rexnet_100 selecsls42 skresnet18 starnet_s050 tiny_vit_5m_224 visformer_tiny
    xcit_nano_12_p16_224
"""
_TORCHVISION = """
    alexnet efficientnet_b0 googlenet lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large mnasnet0_5
    mobilenet_v3_small r2plus1d_18 regnet_x_400mf resnet18 shufflenet_v2_x0_5 squeezenet1_1
"""

# Whichever of these a configuration has are set so.
_SMALL_SIZES = {
    name: value
    for value, names in [
        (1, "n_group topk_group first_k_dense_replace"),
        (2, "num_hidden_layers encoder_layers decoder_layers num_decoder_layers num_layers"),
        (2, "num_experts_per_tok"),
        (4, "num_experts num_local_experts n_routed_experts"),
        (4, "num_attention_heads num_key_value_heads encoder_attention_heads decoder_attention_heads"),
        (4, "encoder_num_attention_heads encoder_num_key_value_heads"),
        (4, "decoder_num_attention_heads decoder_num_key_value_heads"),
        (8, "rotary_dim"),
        (16, "head_dim d_kv v_head_dim kv_lora_rank q_lora_rank qk_rope_head_dim qk_nope_head_dim"),
        (64, "hidden_size word_embed_proj_dim attention_hidden_size embedding_size true_hidden_size"),
        (64, "intra_bottleneck_size pooler_hidden_size projection_size"),
        (128, "intermediate_size intermediate_size_mlp d_ff dff ffn_dim ffn_hidden_size"),
        (128, "moe_intermediate_size shared_expert_intermediate_size encoder_ffn_dim decoder_ffn_dim"),
    ]
    for name in names.split()
}
# Some configurations have no default for these.
_NEEDED = ("num_key_value_heads", "num_experts_per_tok")


def small_config(kind: Any, **settings: Any) -> Any:
    """Made anew from its arguments, so that what it derives from them agrees."""
    default, arguments = kind(), {}
    for name, value in _SMALL_SIZES.items():
        name = default.attribute_map.get(name, name)
        is_left_open = name in _NEEDED and vars(default).get(name, 0) is None
        if is_left_open or (isinstance(vars(default).get(name), int) and name != "num_stages"):
            arguments[name] = value
    if vars(default).get("vocab_size", 0) is None:
        arguments |= {"vocab_size": 33, "pad_token_id": 1}
    for name in default.sub_configs:
        if (part := getattr(default, name, None)) is not None:
            arguments[name] = small_config(type(part))
    return kind(**arguments | settings)


def _transformers_inputs(model: Any) -> dict[str, Any]:
    config, parameters = model.config, inspect.signature(model.forward).parameters
    vision = getattr(config, "vision_config", config)
    side = getattr(vision, "image_size", 64)
    image = (3, side, side) if isinstance(side, int) else (3, *side)
    frames = (config.num_frames,) if hasattr(config, "num_frames") else ()
    if hasattr(config, "num_mel_bins"):
        sound = (config.max_length, config.num_mel_bins) if hasattr(config, "time_stride") else None
        features = sound or (config.num_mel_bins, 2 * config.max_source_positions)
    else:
        sound, features = None, (40, getattr(config, "input_feat_per_channel", 80))
    waveform = (config.audio_channels, 4000) if hasattr(config, "audio_channels") else (4000,)
    inputs = {
        "input_ids": torch.randint(5, 30, (1, 12)),
        "decoder_input_ids": torch.randint(5, 30, (1, 7)),
        "pixel_values": torch.randn(1, *frames, *image),
        "input_values": torch.randn(1, *(sound or waveform)),
        "input_features": torch.randn(1, *features),
        "use_cache": False,
    }
    return {name: value for name, value in inputs.items() if name in parameters}


def _from_transformers(name: str) -> Miniature:
    import transformers

    config = small_config(transformers.CONFIG_MAPPING[name])
    with contextlib.suppress(AttributeError):
        config.use_cache = False
    model = transformers.AutoModel.from_config(config)
    return model, _transformers_inputs(model)


def _from_timm(name: str) -> Miniature:
    import timm

    model = timm.create_model(name, num_classes=10)
    config = model.default_cfg
    is_fixed = config.get("fixed_input_size") or hasattr(model, "patch_embed") or "mlp" in name
    return model, {"x": torch.randn(1, *(config["input_size"] if is_fixed else (3, 96, 96)))}


def _from_torchvision(name: str) -> Miniature:
    from torchvision import models

    options = {"weights_backbone": None} if name in models.list_models(models.segmentation) else {}
    shape = (3, 4, 32, 32) if name in models.list_models(models.video) else (3, 96, 96)
    model = models.get_model(name, weights=None, **options)
    return model, {next(iter(inspect.signature(model.forward).parameters)): torch.randn(1, *shape)}


def _diffusers_table() -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """For each class, the arguments of its constructor and of its call."""
    latents, text, step = torch.randn(1, 4, 16, 16), torch.randn(1, 6, 32), torch.tensor([7])
    widths = {"block_out_channels": (32, 64), "layers_per_block": 1}
    heads = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 16}
    prompted = {"timestep": step, "encoder_hidden_states": text}
    pooled = prompted | {"pooled_projections": torch.randn(1, 32)}

    def blocks(down: str, up: str) -> dict[str, Any]:
        return widths | {"down_block_types": (down,) * 2, "up_block_types": (up,) * 2}

    coder = blocks("DownEncoderBlock2D", "UpDecoderBlock2D"), {"sample": torch.randn(1, 3, 32, 32)}
    joint = heads | {"joint_attention_dim": 32, "pooled_projection_dim": 32, "in_channels": 4}
    return {
        "AutoencoderKL": coder,
        "VQModel": coder,
        "UNet2DModel": (
            blocks("AttnDownBlock2D", "AttnUpBlock2D") | {"in_channels": 4},
            {"sample": latents, "timestep": step},
        ),
        "UNet2DConditionModel": (
            blocks("CrossAttnDownBlock2D", "CrossAttnUpBlock2D") | {"cross_attention_dim": 32},
            prompted | {"sample": latents},
        ),
        "DiTTransformer2DModel": (
            heads | {"sample_size": 16},
            {"hidden_states": latents, "timestep": step, "class_labels": step},
        ),
        "SD3Transformer2DModel": (
            joint | {"sample_size": 16, "caption_projection_dim": 32},
            pooled | {"hidden_states": latents},
        ),
        "FluxTransformer2DModel": (
            joint | {"num_single_layers": 1, "axes_dims_rope": (4, 4, 8)},
            pooled
            | {
                "hidden_states": torch.randn(1, 9, 4),
                "img_ids": torch.rand(9, 3),
                "txt_ids": torch.rand(6, 3),
            },
        ),
        "WanTransformer3DModel": (
            heads | {"in_channels": 4, "out_channels": 4, "text_dim": 32, "ffn_dim": 64},
            prompted | {"hidden_states": torch.randn(1, 4, 2, 8, 8)},
        ),
    }


def _from_diffusers(name: str) -> Miniature:
    import diffusers

    options, inputs = _diffusers_table()[name]
    return getattr(diffusers, name)(**options), inputs


def catalog() -> dict[str, Callable[[], Miniature]]:
    """By "library/architecture"."""
    transformers = _LANGUAGE_MODELS + _MIXTURES_OF_EXPERTS + _VISION_MODELS + _AUDIO_MODELS
    libraries = {
        "transformers": (_from_transformers, transformers.split()),
        "timm": (_from_timm, _TIMM.split()),
        "torchvision": (_from_torchvision, _TORCHVISION.split()),
        "diffusers": (_from_diffusers, list(_diffusers_table())),
    }
    return {
        f"{library}/{name}": partial(build, name)
        for library, (build, names) in libraries.items()
        for name in names
    }
