"""Public architectures at sizes where work, not launches, takes the time. A miniature has smaller inputs."""

import torch
from torch import Tensor, nn

from bench.networks import FirstOutput, Network, images, tokens


def vae_decoder(miniature: bool) -> Network:
    """Stable Diffusion's, to 512 by 512 pixels."""
    from diffusers.models.autoencoders.vae import Decoder

    widths, side = ((32, 64), 8) if miniature else ((128, 256, 512, 512), 64)
    module = Decoder(4, 3, ("UpDecoderBlock2D",) * len(widths), widths)
    return Network(module, lambda batch: (torch.randn(batch, 4, side, side),))


def unet(miniature: bool) -> Network:
    """Stable Diffusion's, with one layer in each of its three widths."""
    from diffusers import UNet2DConditionModel

    widths, side = ((32, 64), 8) if miniature else ((320, 640, 1280), 64)
    model = UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D",) * len(widths),
        up_block_types=("CrossAttnUpBlock2D",) * len(widths),
        block_out_channels=widths,
        layers_per_block=1,
        cross_attention_dim=768,
    )

    def make_inputs(batch: int) -> tuple[Tensor, ...]:
        return torch.randn(batch, 4, side, side), torch.full((batch,), 500), torch.randn(batch, 77, 768)

    return Network(FirstOutput(model, "sample", "timestep", "encoder_hidden_states"), make_inputs)


def minilm(miniature: bool) -> Network:
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384,
        num_hidden_layers=1 if miniature else 6,
        num_attention_heads=12,
        intermediate_size=1536,
    )
    module = FirstOutput(BertModel(config, add_pooling_layer=False))
    return Network(module, tokens(config.vocab_size, 8 if miniature else 256))


def bert_padded(miniature: bool) -> Network:
    """Texts that fill between half of their row and all of it."""
    from transformers import BertConfig, BertModel

    config = BertConfig(num_hidden_layers=1 if miniature else 12)
    length = 8 if miniature else 512

    def make_inputs(batch: int) -> tuple[Tensor, ...]:
        filled = torch.randint(length // 2, length + 1, (batch, 1))
        return torch.randint(config.vocab_size, (batch, length)), (torch.arange(length) < filled).long()

    model = BertModel(config, add_pooling_layer=False)
    return Network(FirstOutput(model, "input_ids", "attention_mask"), make_inputs)


def t5_encoder(miniature: bool) -> Network:
    from transformers import T5Config, T5EncoderModel

    config = T5Config(d_model=768, d_ff=3072, num_layers=1 if miniature else 12, num_heads=12)
    make_inputs = tokens(config.vocab_size, 8 if miniature else 512)
    # T5 leaves it to its weights to scale the scores.
    return Network(FirstOutput(T5EncoderModel(config)), make_inputs, {".q.weight": 1 / 8})


def prefill(model: nn.Module, vocabulary: int, length: int) -> Network:
    return Network(FirstOutput(model, use_cache=False, logits_to_keep=1), tokens(vocabulary, length))


def llama_prefill(miniature: bool) -> Network:
    """Llama 3.2 1B."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=256 if miniature else 128_256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=1 if miniature else 16,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=4096,
        tie_word_embeddings=True,
    )
    return prefill(LlamaForCausalLM(config), config.vocab_size, 8 if miniature else 4096)


def gemma_long(miniature: bool) -> Network:
    """Gemma 3 270M, in which five layers of six see a window of 512 tokens."""
    from transformers import Gemma3ForCausalLM, Gemma3TextConfig

    config = Gemma3TextConfig(
        vocab_size=256 if miniature else 262_144,
        hidden_size=640,
        intermediate_size=2048,
        num_hidden_layers=1 if miniature else 18,
        num_attention_heads=4,
        num_key_value_heads=1,
        head_dim=256,
        sliding_window=512,
    )
    network = prefill(Gemma3ForCausalLM(config), config.vocab_size, 8 if miniature else 8192)
    network.scales = {"norm.weight": 0.1}  # Gemma adds 1 to them
    return network


def qwen_experts(miniature: bool, length: int = 1024) -> Network:
    """Two layers of Qwen3-30B-A3B, without its head."""
    from transformers import Qwen3MoeConfig, Qwen3MoeModel

    config = Qwen3MoeConfig(
        vocab_size=256,
        hidden_size=64 if miniature else 2048,
        moe_intermediate_size=32 if miniature else 768,
        num_hidden_layers=2,
        num_attention_heads=32,
        num_key_value_heads=4,
        head_dim=128,
        num_experts=128,
        num_experts_per_tok=8,
        norm_topk_prob=True,
    )
    module = FirstOutput(Qwen3MoeModel(config), use_cache=False)
    return Network(module, tokens(config.vocab_size, min(length, 8) if miniature else length))


def whisper_encoder(miniature: bool) -> Network:
    """Of whisper-small, on 30 seconds."""
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    frames = 16 if miniature else 3000
    config = WhisperConfig(
        d_model=768,
        encoder_layers=1 if miniature else 12,
        encoder_attention_heads=12,
        encoder_ffn_dim=3072,
        max_source_positions=frames // 2,
    )
    module = FirstOutput(WhisperEncoder(config), "input_features")
    return Network(module, lambda batch: (torch.randn(batch, 80, frames),))


def wav2vec2(miniature: bool) -> Network:
    """The base model, on 10 seconds."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    model = Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=1 if miniature else 12, mask_time_prob=0))
    nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
    samples = 1600 if miniature else 160_000
    return Network(FirstOutput(model, "input_values"), lambda batch: (torch.randn(batch, samples),))


def segformer(miniature: bool) -> Network:
    """B1, at 512 by 512 pixels."""
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(hidden_sizes=[64, 128, 320, 512], num_labels=150)
    module = FirstOutput(SegformerForSemanticSegmentation(config), "pixel_values")
    return Network(module, images(64 if miniature else 512))


def deeplab(miniature: bool) -> Network:
    """DeepLabV3 on ResNet-50, at 512 by 512 pixels."""
    from torchvision.models.segmentation import deeplabv3_resnet50

    class Labels(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = deeplabv3_resnet50(weights_backbone=None)

        def forward(self, image: Tensor) -> Tensor:
            scores: Tensor = self.model(image)["out"]
            return scores

    return Network(Labels(), images(32 if miniature else 512))


def from_timm(name: str, miniature: bool) -> Network:
    import timm

    options = {"img_size": 64} if miniature and name.startswith("swin") else {}
    return Network(timm.create_model(name, **options), images(64 if miniature else 224))


def swin_tiny(miniature: bool) -> Network:
    return from_timm("swin_tiny_patch4_window7_224", miniature)


def efficientnet_b0(miniature: bool) -> Network:
    return from_timm("efficientnet_b0", miniature)


BUILDERS = (
    vae_decoder,
    unet,
    minilm,
    bert_padded,
    t5_encoder,
    llama_prefill,
    gemma_long,
    qwen_experts,
    whisper_encoder,
    wav2vec2,
    segformer,
    deeplab,
    swin_tiny,
    efficientnet_b0,
)
