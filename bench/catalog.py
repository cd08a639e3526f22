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
MODELS = {model.name: model for model in DEFAULT_MODELS + HOLD_OUT_MODELS + VARIANTS}


@dataclass(frozen=True)
class Case:
    """A model at one precision, and where its files are."""

    model: Model
    dtype: str
    program: Path
    folder: Path
    miniature: bool = False

    @property
    def weights(self) -> Path:
        return self.folder / "weights.safetensors"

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
