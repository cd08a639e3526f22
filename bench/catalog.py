"""Which models are measured, and against what. Importing this does not import PyTorch."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path


class Peer(Enum):
    EAGER = "eager"
    EAGER_GRAPH = "eager, graph"
    COMPILED_GRAPH = "compiled, graph"
    AUTOTUNED_GRAPH = "max-autotune, graph"


@dataclass(frozen=True)
class Model:
    name: str
    architecture: str  # a key of architectures.BUILDERS
    batch: int = 1
    is_decoder: bool = False
    # Set for a variant, which is measured against this model on Ingot, not against PyTorch.
    variant_of: str | None = None
    weight_bits: int | None = None
    # Exports the length of the input as dynamic, up to this.
    longest: int | None = None
    # Where it has one of its own, whatever the command line says.
    dtype: str | None = None


DEFAULT_MODELS = (
    Model("mobilenet_v3_small", "mobilenet_v3_small"),
    Model("resnet50", "resnet50"),
    Model("resnet50_batch32", "resnet50", batch=32),
    Model("vit_b16", "vit_b16"),
    Model("bert_base", "bert_base"),
    Model("llama_135m", "llama_135m", is_decoder=True),
    Model("llama_1b", "llama_1b", is_decoder=True),
)
# The kernels were not written for these, which show whether the speed carries over to other models.
HOLD_OUT_MODELS = (
    Model("convnext_tiny", "convnext_tiny"),
    Model("gpt2_prefill", "gpt2_prefill"),
)
VARIANTS = (
    Model("llama_1b_int8", "llama_1b", is_decoder=True, variant_of="llama_1b", weight_bits=8),
    Model("llama_1b_int4", "llama_1b", is_decoder=True, variant_of="llama_1b", weight_bits=4),
    Model("llama_1b_long", "llama_1b_long", is_decoder=True, variant_of="llama_1b"),
    Model("bert_base_dynamic", "bert_base", variant_of="bert_base", longest=512),
    Model("bert_base_int4", "bert_base", variant_of="bert_base", weight_bits=4),
)
WIDE_MODELS = (
    Model("vae_decoder", "vae_decoder", dtype="float16"),
    Model("unet", "unet", dtype="float16"),
    Model("minilm_float32", "minilm", batch=8, dtype="float32"),
    Model("bert_padded", "bert_padded", batch=32, dtype="float16"),
    Model("t5_encoder", "t5_encoder", batch=8, dtype="bfloat16"),
    Model("llama_prefill", "llama_prefill", dtype="bfloat16"),
    Model("gemma_long", "gemma_long", dtype="bfloat16"),
    Model("qwen_experts", "qwen_experts", dtype="bfloat16"),
    Model("whisper_encoder", "whisper_encoder", dtype="float16"),
    Model("wav2vec2", "wav2vec2", dtype="float16"),
    Model("segformer", "segformer", dtype="float16"),
    Model("deeplab", "deeplab", dtype="float16"),
    Model("vit_batch64", "vit_b16", batch=64, dtype="float16"),
    Model("swin_batch32", "swin_tiny", batch=32, dtype="float16"),
    Model("convnext_batch32", "convnext_tiny", batch=32, dtype="float16"),
    Model("efficientnet_batch32", "efficientnet_b0", batch=32, dtype="float16"),
)
WORKLOADS = (
    Model("product", "product", dtype="bfloat16"),
    Model("causal_attention", "causal_attention", dtype="bfloat16"),
    Model("float32_attention", "float32_attention", dtype="float32"),
    Model("wide_attention", "wide_attention", dtype="float16"),
    Model("few_rows", "few_rows", batch=16, dtype="bfloat16"),
    Model("top_k", "top_k", dtype="float32"),
    Model("nucleus", "nucleus", dtype="float32"),
    Model("index_add", "index_add", dtype="float32"),
    Model("real_fft", "real_fft", dtype="float32"),
    Model("experts_step", "experts_step", dtype="bfloat16"),
)
OPERATORS = tuple(
    Model(name, name, dtype=dtype)
    for dtype, names in {
        "float16": """add_broadcast gelu transpose to_channels_last concatenate
            pad_reflect sum_all sum_rows sum_columns argmax softmax_long softmax_columns
            layer_norm group_norm sort_rows sort_long top_k_rows embedding embedding_bag
            gather max_pool average_pool resize_bilinear batched_products
            convolution_1d convolution_3d transposed_convolution""",
        "float32": "cumsum_columns cumsum_rows grid_sample scatter_add",
    }.items()
    for name in names.split()
)
# What `bench.cpu` times.
CPU_MODELS = {
    name: Model(name, name)
    for kind in (
        "mobilenet_v3_small efficientnet_b0 resnet50 convnext_tiny",
        "swin_tiny vit_b16 minilm bert_base gpt2_prefill",
    )
    for name in kind.split()
}
SETS = {
    "all": DEFAULT_MODELS + HOLD_OUT_MODELS + VARIANTS,
    "wide": WIDE_MODELS,
    "workloads": WORKLOADS,
    "operators": OPERATORS,
}
MODELS = {model.name: model for models in SETS.values() for model in models}


@dataclass(frozen=True)
class Case:
    """A model at one precision, and where its files are."""

    model: Model
    dtype: str
    program: Path
    folder: Path
    miniature: bool = False
    has_own_weights: bool = False

    @property
    def weights(self) -> Path:
        return self.folder / "weights.safetensors"

    def kernels(self, device: str) -> Path:
        return self.folder / f"kernels-{device}"

    def input(self, index: int) -> Path:
        return self.folder / f"input{index}.npy"

    def inputs(self) -> list[Path]:
        return sorted(self.folder.glob("input*.npy"))

    @property
    def work(self) -> Path:
        """The weight bytes and the operations of one call."""
        return self.folder / "work.json"

    @property
    def pytorch_output(self) -> Path:
        """What PyTorch computes at the precision of this case."""
        return self.folder / "pytorch.npy"

    @property
    def reference(self) -> Path:
        """What PyTorch computes in float32. Written last, so it marks the folder as complete."""
        return self.folder / "reference.npy"
