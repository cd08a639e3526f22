"""Ingot as a flow of ExecuTorch's backend test suite, held to more than the suite asks.

The suite passes a model that was not delegated, and allows errors of 0.1 and 4%. Here every call must be in
one delegate, and the outputs must be within 1e-4, both from the ExecuTorch runtime and from Ingot's own.
"""

import os
import warnings
from types import SimpleNamespace
from unittest import mock

import torch
from executorch.backends.test.harness import Tester
from executorch.backends.test.harness.stages import StageType, ToEdgeTransformAndLower
from executorch.backends.test.suite.flow import TestFlow
from executorch.backends.test.suite.reporting import TestResult
from executorch.backends.test.suite.runner import run_test
from torch.utils._pytree import tree_leaves, tree_map

import ingot
from ingot.executorch import IngotPartitioner, register_runtime

TOLERANCE = 1e-4
DELEGATE_CALL = "executorch_call_delegate"

DELEGATED = "delegated"
# The outcomes that docs/operators.md gives reasons for.
ONLY_MOVES_DATA = "only moves data"
REFUSED_BY_PYTORCH = "refused by PyTorch"


def assert_close(outputs, expected):
    """The absolute tolerance follows the typical element: an untrained network's outputs can all be tiny."""
    for output, wanted in zip(outputs, expected, strict=True):
        tolerances = {}
        if wanted.is_floating_point():
            sizes = wanted[wanted.isfinite() & (wanted != 0)].abs()
            tolerances = {"rtol": TOLERANCE, "atol": TOLERANCE * (sizes.median().item() if len(sizes) else 0)}
        torch.testing.assert_close(output, wanted, equal_nan=True, **tolerances)


class IngotTester(Tester):
    def __init__(self, module, example_inputs, device):
        self.device = device
        self.partitioner = IngotPartitioner()
        stages = Tester.default_stage_classes()
        stages[StageType.TO_EDGE_TRANSFORM_AND_LOWER] = lambda: ToEdgeTransformAndLower(
            lambda: self.partitioner
        )
        super().__init__(module, example_inputs, stages)

    def to_edge_transform_and_lower(self, **_):
        edge = super().to_edge_transform_and_lower().get_artifact()
        program = edge.exported_program()
        # The suite asks for an ETRecord, which copies the model twice, only to count its operators.
        edge._etrecord = SimpleNamespace(edge_dialect_program=program)
        names = [node.target.__name__ for node in program.graph.nodes if node.op == "call_function"]
        self.calls = [name for name in names if name != "getitem"]
        return self

    def to_executorch(self):
        self.get_artifact()._etrecord = None
        return super().to_executorch()

    @torch.no_grad()
    def run_method_and_compare_outputs(self, inputs=None, **_):
        inputs = inputs or next(self.generate_random_inputs())
        # Each run has inputs of its own, because a model may change them.
        copies = [tree_map(torch.clone, inputs) for _ in range(3)]
        results = tree_leaves(self.original_module(*copies[0]))
        # A program returns the inputs that it changes, before its results.
        expected = [value for value in tree_leaves(copies[0]) if value._version > 0] + results
        serialized = self.stages[StageType.SERIALIZE]
        assert_close(ingot.load(serialized.artifact, self.device)(*tree_leaves(copies[1])), expected)
        if DELEGATE_CALL in self.calls:
            with mock.patch.dict(os.environ, INGOT_DEVICE=self.device):
                assert_close(serialized.run_artifact(copies[2]), expected)


class Runner:
    """What the suite's tests know as `test_runner`."""

    def __init__(self, name, device, record):
        register_runtime()
        self._name = name
        self._device = device
        self._record = record
        self._tester = None
        # As a flow that need not delegate, it gets to run every program; delegation is checked below.
        self._flow = TestFlow("ingot", "ingot", self._make_tester, is_delegated=False)

    def _make_tester(self, module, example_inputs):
        self._tester = IngotTester(module, example_inputs, self._device)
        return self._tester

    def lower_and_run_model(self, model, inputs, **options):
        with warnings.catch_warnings(action="ignore"):
            summary = run_test(model, inputs, self._flow, self._name, self._name, 0, None, **options)
        self._record(self._outcome(summary))

    def _outcome(self, summary):
        # The suite skips what fails in eager or in torch.export, before any backend has seen it.
        if summary.result == TestResult.SKIPPED and summary.error:
            return f"{REFUSED_BY_PYTORCH}: {str(summary.error).splitlines()[0]}"
        if summary.error:
            raise summary.error
        calls, report = self._tester.calls, self._tester.partitioner.report
        assert summary.result == TestResult.SUCCESS, report
        if calls == [DELEGATE_CALL]:
            return DELEGATED
        assert DELEGATE_CALL not in calls, calls
        assert all(ONLY_MOVES_DATA in call.reason for call in report), report
        return ONLY_MOVES_DATA
