"""Lowers models to XNNPACK, and holds what Ingot makes of the files against ExecuTorch's own runtime."""

import copy
import warnings
from types import SimpleNamespace

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.runtime import Runtime
from torch.utils._pytree import tree_leaves
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import ingot


@torch.no_grad()
def with_pt2e(model, inputs, dynamic_shapes=None, **config):
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(**config))
    prepared = prepare_pt2e(
        torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes).module(), quantizer
    )
    prepared(*inputs)
    return convert_pt2e(prepared)


def with_int4_weights(model, group_size=None):
    """The recipe known as 8da4w."""
    granularity = quantization.PerGroup(group_size) if group_size else quantization.PerAxis(0)
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=granularity
    )
    quantization.quantize_(model := copy.deepcopy(model), config)
    return model


@torch.no_grad()
def lower(model, inputs, path, dynamic_shapes=None, *, external_weights=False):
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(model, tuple(inputs), dynamic_shapes=dynamic_shapes)
        for node in program.graph.find_nodes(op="placeholder") if external_weights else []:
            node.meta.setdefault("custom", {})["delegate_constant_tag"] = path.stem
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        edge = exir.to_edge_transform_and_lower(
            program, partitioner=[XnnpackPartitioner()], compile_config=config
        )
        lowered = edge.to_executorch()
    path.write_bytes(lowered.buffer)
    lowered.write_tensor_data_to_file(path.parent)
    return any(
        delegate.id == "XnnpackBackend" for delegate in lowered.executorch_program.execution_plan[0].delegates
    )


def run_in_executorch(path, inputs):
    # In ExecuTorch 1.2, a method keeps neither its program nor its inputs alive.
    program, inputs = Runtime.get().load_program(path), copy.deepcopy(tree_leaves(inputs))
    method = program.load_method("forward")
    return [output.clone() for output in method.execute(inputs)]


def assert_agrees(path, inputs, device, tolerance=1e-4, expected=None):
    """`tolerance` is a share of the largest element, as is the step of a quantised output."""
    outputs = ingot.load(path, device)(*copy.deepcopy(tree_leaves(inputs)))
    for output, wanted in zip(outputs, expected or run_in_executorch(path, inputs), strict=True):
        finite = wanted[wanted.isfinite()]
        scale = finite.abs().max().item() if wanted.is_floating_point() and finite.numel() else 0
        torch.testing.assert_close(output, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)


class SuiteRunner:
    """What the tests of ExecuTorch's backend suite know as `test_runner`."""

    def __init__(self, path, device, record):
        self._path, self._device, self._record = path, device, record
        self._flow = SimpleNamespace(name="xnnpack", quantize=False)

    @torch.no_grad()
    def lower_and_run_model(self, model, inputs, dynamic_shapes=None, **_):
        try:
            eager = tree_leaves(model(*copy.deepcopy(inputs)))
            is_delegated = lower(model, copy.deepcopy(inputs), self._path, dynamic_shapes)
            expected = run_in_executorch(self._path, inputs) if is_delegated else None
        except Exception:
            return self._record("ExecuTorch cannot lower or run it")
        if not is_delegated:
            return self._record("not delegated")
        tolerance = 1e-2 if expected[-1].dtype in (torch.float16, torch.bfloat16) else 1e-4
        try:
            assert_agrees(self._path, inputs, self._device, tolerance, expected)
        except AssertionError:
            assert_agrees(self._path, inputs, self._device, tolerance, eager)
            return self._record("agrees with eager, and XNNPACK does not")
        return self._record("agrees")
