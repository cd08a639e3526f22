"""Opens a model of the hub or a folder, and refuses what it must before any weight is fetched."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode

from ingot._caller import warn_at_users_line
from ingot._errors import BadInputError, Error, UnsupportedError
from ingot._language_export.decoder import Decoder

_DEFAULT_CONTEXT = 4096
_LONGEST_CONTEXT = 1 << 24
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@contextlib.contextmanager
def refusing(family: str) -> Iterator[None]:
    """A model's code may fail in any way where it does not suit a cache of fixed size, or a trace."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UnsupportedError(f"the family {family} cannot be exported: {reason}") from error


def _longest_context(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # beyond this, it turns the whole cache by other angles
        return int(rope["original_max_position_embeddings"])
    return int(getattr(config, "max_position_embeddings", None) or _LONGEST_CONTEXT)


class Source:
    def __init__(self, name: str, context: int | None) -> None:
        self._name = name
        self._config = self._read(transformers.AutoConfig, "description")
        self.family = str(self._config.model_type)
        if (
            self._config.is_encoder_decoder
            or type(self._config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        ):
            raise UnsupportedError(
                f"the family {self.family} is no decoder-only language model; export it with ingot.export"
            )
        if getattr(self._config, "quantization_config", None):
            raise UnsupportedError(f"{name} is quantised already; export the original with --weights int4")
        longest = _longest_context(self._config.get_text_config(decoder=True))
        self._context = min(longest, _DEFAULT_CONTEXT) if context is None else context
        if not 4 <= self._context <= longest:
            raise BadInputError(f"the context of {name} must be from 4 to {longest} tokens, not {context}")
        self._rehearse()
        self.tokenizer = self._read(transformers.AutoTokenizer, "tokenizer")
        text = Path(__file__).with_name("sample.txt").read_text(encoding="utf-8")
        # Prose, numbers, code and several languages, to see what the model's layers are given.
        self.sample = torch.tensor([self.tokenizer(text).input_ids[: self._context]], dtype=torch.long)

    def _read(self, kind: Any, what: str, **options: Any) -> Any:
        try:
            return kind.from_pretrained(self._name, trust_remote_code=False, **options)
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise BadInputError(f"{self._name}: transformers cannot read its {what}: {error}") from error

    def _rehearse(self) -> None:
        """Runs the model's code with no weights."""
        with refusing(self.family):
            with torch.device("meta"):
                model = transformers.AutoModelForCausalLM.from_config(
                    copy.deepcopy(self._config), dtype=torch.bfloat16
                )
            if (
                not getattr(self._config, "is_decoder", True)
                and type(self._config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
            ):
                raise TypeError("it is an encoder")
            with FakeTensorMode(allow_non_fake_inputs=True):
                Decoder(model.eval(), self._context).read(torch.zeros(1, 3, dtype=torch.long, device="meta"))

    def load_decoder(self, weights: str | None) -> Decoder:
        """With the activations that go with `weights`: float16 for integers, unless that overflows."""
        decoder = self._load("auto" if weights is None else _DTYPES.get(weights, torch.float16))
        if decoder is None and weights in ("int8", "int4"):
            warn_at_users_line(f"{self._name} overflows float16, so it will compute in bfloat16", UserWarning)
            decoder = self._load(torch.bfloat16)
        if decoder is None:
            raise BadInputError(
                f"the logits of {self._name} are not finite; if it overflows float16, use --weights bf16"
            )
        return decoder

    def _load(self, dtype: Any) -> Decoder | None:
        """None if its logits are not finite."""
        model, report = self._read(
            transformers.AutoModelForCausalLM, "weights", dtype=dtype, output_loading_info=True
        )
        if missing := sorted(report["missing_keys"]):
            raise BadInputError(f"{self._name} lacks {len(missing)} of its weights, such as {missing[0]}")
        if self.sample.numel() < 4 or self.sample.max() >= model.get_input_embeddings().num_embeddings:
            raise BadInputError(f"{self._name} has no tokenizer that suits it; save one beside the model")
        with refusing(self.family):
            tokens = self.sample[:, :8]
            expected = model(tokens, use_cache=False).logits[:, -1].float()
            if not expected.isfinite().all():
                return None
            decoder = Decoder(model, self._context)
            tolerance = 1e-3 if model.dtype == torch.float32 else 0.1
            if not (decoder.read(tokens) - expected).norm() <= tolerance * expected.norm():
                raise ValueError("with a cache of fixed size, it gives other logits than without")
        return decoder
