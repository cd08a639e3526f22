"""ingot.to_exported_program"""

import pytest
import torch
from torch import nn
from torch.export import Dim

import ingot
from helpers import corpus, module_of, run_python


def recover(case):
    return ingot.to_exported_program(case.program, case.facts["method"], data=case.data)


@pytest.mark.parametrize("case", corpus("mps/*", "plain/*"))
def test_every_case_gives_its_outputs_in_eager(case):
    case.check(recover(case).module()(*case.arrays("input")))


@pytest.mark.oldest
def test_an_ingot_file_comes_back_with_its_names_state_and_dynamic_dims(path):
    def forward(self, x):
        self.count.add_(1)
        return self.layers(x).reshape(x.shape[0] * 2, -1) * self.count

    model = module_of(forward, layers=nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)), count=torch.ones(1))
    ingot.export(model, torch.randn(3, 8), path, dynamic_shapes=({0: Dim("batch", max=16)},))
    program = ingot.to_exported_program(path)
    for name, tensor in model.state_dict().items():
        torch.testing.assert_close(program.state_dict[name], tensor)
    recovered = program.module()
    for x in (torch.randn(5, 8), torch.randn(2, 8)):
        torch.testing.assert_close(recovered(x)[0], model(x))


def test_a_damaged_file_is_named(path):
    path.write_bytes(b"not a program at all")
    with pytest.raises(ingot.BadInputError, match=r"model\.pte"):
        ingot.to_exported_program(path)


RUN_ON_STOCK_EXECUTORCH = """
import sys, torch
from executorch.runtime import Runtime
for path in sys.argv[1:]:
    program = Runtime.get().load_program(path)
    torch.save(program.load_method("forward").execute(torch.load(path + ".in")), path + ".out")
assert "ingot" not in sys.modules
"""
NETWORKS = corpus("mps/*_net*", "mps/*_encoder*", "mps/llama_*", "mps/*_cnn*", "mps/int4_mlp_fp16")
ALWAYS_RUN = ("mps/mobile_net", "mps/residual_net_fp16", "mps/int4_mlp_fp16")


@pytest.mark.parametrize(
    "case",
    [
        case
        if case.id in ALWAYS_RUN
        else pytest.param(*case.values, id=case.id, marks=[*case.marks, pytest.mark.large])
        for case in NETWORKS
    ],
)
def test_a_network_lowers_to_xnnpack_and_runs_without_ingot(case, path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    edge = to_edge_transform_and_lower(recover(case), partitioner=[XnnpackPartitioner()])
    path.write_bytes(edge.to_executorch().buffer)
    assert b"XnnpackBackend" in path.read_bytes()
    torch.save(case.arrays("input"), f"{path}.in")
    run_python(RUN_ON_STOCK_EXECUTORCH, path)
    case.check(torch.load(f"{path}.out"))
