"""Quantises a model to int8 for each engine, as that engine's manual tells its users to."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import ingot
from bench.catalog import Case
from bench.prepare import saved_model

# Convolutions get fixed scales for their activations, and transformers find theirs in each call.
IS_DYNAMIC = {"minilm": True, "resnet50": False}


def quantize_for_ingot(source: Case, target: Case) -> None:
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    module, inputs = saved_model(source, torch.device("cpu"))
    config = xnnpack.get_symmetric_quantization_config(True, is_dynamic=IS_DYNAMIC[source.model.name])
    observed = prepare_pt2e(
        torch.export.export(module, tuple(inputs)).module(), xnnpack.XNNPACKQuantizer().set_global(config)
    )
    observed(*inputs)
    quantized = convert_pt2e(observed)
    np.save(target.pytorch_output, quantized(*inputs).numpy())
    ingot.export(quantized, tuple(inputs), target.program)


def quantize_for_onnx_runtime(source: Case, model: Path, target: Path) -> None:
    import onnx
    from onnxruntime import quantization

    names = [value.name for value in onnx.load(model).graph.input]
    feeds = iter([dict(zip(names, map(np.load, source.inputs()), strict=True))])

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> object:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
        if IS_DYNAMIC[source.model.name]:
            quantization.quantize_dynamic(prepared, target, per_channel=True)
        else:
            # Unsigned activations are its quickest on x86.
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                prepared, target, Calibration(), per_channel=True, activation_type=unsigned
            )
