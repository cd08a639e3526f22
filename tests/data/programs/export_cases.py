"""Writes the programs of this folder that ExecuTorch's own tests do not have.

.venv/bin/python tests/data/programs/export_cases.py current     # current/
.venv-et12/bin/python tests/data/programs/export_cases.py mps    # special/; needs the MPS exporter
.venv/bin/python tests/data/programs/export_cases.py xnnpack     # xnnpack/, named after the exporter
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from executorch import exir
from torch import nn

HERE = Path(__file__).parent


class Model(nn.Module):
    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if isinstance(member, torch.Tensor):
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def lower(model, inputs, partitioners=None, config=None, dynamic_shapes=None):
    program = torch.export.export(model.eval(), inputs, dynamic_shapes=dynamic_shapes)
    edge = exir.to_edge_transform_and_lower(
        program, partitioner=partitioners, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False)
    )
    return edge.to_executorch(config).buffer


def write_case(name, about, model, inputs, **options):
    folder = HERE / "current" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pte").write_bytes(lower(model, inputs, **options))
    with torch.no_grad():
        write_values(folder, about, inputs, torch.utils._pytree.tree_leaves(model(*inputs)))


def write_values(folder, about, inputs, outputs, tolerance=1e-4):
    for prefix, values in [("input", inputs), ("expected", outputs)]:
        for position, value in enumerate(values):
            np.save(folder / f"{prefix}{position}.npy", np.asarray(value))
    exporter = f"executorch {version('executorch')}"
    facts = {"about": about, "exporter": exporter, "method": "forward", "rtol": tolerance, "atol": tolerance}
    (folder / "case.json").write_text(json.dumps(facts, indent=2) + "\n")


def write_current():
    from functorch.experimental.control_flow import map as map_rows
    from torch._higher_order_ops.scan import scan

    def loops(_, rows, start):
        last, steps = scan(lambda carry, row: (carry * 0.5 + row, carry - row), start, rows)
        return map_rows(lambda row, bias: row.sin() + bias, steps, last)

    def viewed_state(self, x):
        before = self.total.view(3, 2) * 2
        self.total.add_(x.view(6))
        return (before + self.total.view(3, 2)).view(2, 3).relu()

    def prefix(_, x, length):
        count = length.item()
        torch._check(count >= 1)
        torch._check(count <= 6)
        return x.narrow(0, 0, count) * 2

    x = torch.randn(2, 3)
    in_place = exir.ExecutorchBackendConfig(run_reinplace_pass=True)
    write_case(
        "loops", "A scan, then a map over its steps", Model(loops), (torch.randn(4, 3), torch.randn(3))
    )
    write_case(
        "viewed_state",
        "Views of a mutable buffer, which leave no instruction",
        Model(viewed_state, total=torch.zeros(6)),
        (x,),
        config=in_place,
    )
    write_case(
        "shape_from_data", "A value that decides a shape", Model(prefix), (torch.randn(6, 2), torch.tensor(4))
    )
    write_case(
        "number_inputs",
        "A dynamic integer and a fixed one",
        Model(lambda _, x, dynamic, fixed: (x * dynamic + fixed, dynamic + 1)),
        (x, 3, 5),
        dynamic_shapes=((None, torch.export.Dim.DYNAMIC, None),),
    )


def write_mps():
    from executorch.backends.apple.mps.operators.node_visitor import NodeVisitor
    from executorch.backends.apple.mps.partition import MPSPartitioner
    from executorch.backends.xnnpack.partition.config.xnnpack_config import ConfigPrecisionType
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir.backend.backend_details import CompileSpec

    folder = HERE / "special"
    folder.mkdir(exist_ok=True)
    mps = [MPSPartitioner([CompileSpec("use_fp16", bytes([0]))])]

    def write(name, model, *inputs, partitioners=mps, **options):
        NodeVisitor._tensor_to_id.clear()  # or each export would get the scalar ids of the one before
        (folder / f"{name}.pte").write_bytes(lower(model, inputs, partitioners, **options))

    x = torch.randn(4, 6)
    attribute = Model(lambda self, x: x + self.table)
    attribute.table = torch.ones(6)
    write("stale_scalar", Model(lambda _, x: ((x.sin().cos().exp() ** 3).cumsum(0)) ** 3), x)
    write("tensor_attribute", attribute, x)
    write("slice_without_end", Model(lambda _, x: torch.ops.aten.slice.Tensor(x, 1, 2).sin()), x)
    write("negative_scatter", Model(lambda _, x: x.slice_scatter(x[:, :2].sin(), 1, -2, 6)), x)
    write("conv3d", Model(lambda self, x: self.conv(x), conv=nn.Conv3d(1, 1, 2)), torch.randn(1, 1, 3, 3, 3))
    transposed = Model(lambda self, x: self.conv(x), conv=nn.ConvTranspose2d(2, 2, 2))
    write("transposed_conv", transposed, torch.randn(1, 2, 3, 3))
    batch = torch.export.Dim("batch", max=8)
    write("dynamic_shapes", Model(lambda _, x: x.sin()), x, dynamic_shapes=(({0: batch},),))
    write("float64", Model(lambda _, x: x.sin()), x.double())
    write("short_scalar", Model(lambda _, x: x > 2.5), x.long())
    write("long_scalar", Model(lambda _, x: x**2), x.half())

    linear = nn.Linear(6, 6)
    nn.init.eye_(linear.weight)
    nn.init.ones_(linear.bias)
    xnnpack = XnnpackPartitioner(config_precisions=ConfigPrecisionType.FP32)
    write(
        "beside_xnnpack",
        Model(lambda self, x: self.linear(x).tan(), linear=linear),
        x,
        partitioners=[xnnpack, *mps],
    )
    content = (folder / "beside_xnnpack.pte").read_bytes()
    (folder / "beside_unknown.pte").write_bytes(content.replace(b"XnnpackBackend", b"UnknownBackend"))


def write_xnnpack():
    sys.path.insert(0, str(HERE.parents[2] / "python/tests"))
    import test_xnnpack as models
    import xnnpack_flow as flow

    def write(name, about, model, inputs, tolerance=1e-4, dynamic_shapes=None):
        folder = HERE / "xnnpack" / f"v{version('executorch')}_{name}"
        folder.mkdir(parents=True, exist_ok=True)
        flow.lower(model, inputs, folder / "model.pte", dynamic_shapes)
        with torch.no_grad():
            write_values(folder, about, inputs, [model(*inputs)], tolerance)

    def nodes(self, x, y, image):
        # The last is GELU by tanh, which ExecuTorch 1.2 writes as the exact one.
        return *models.functions(self, x, y)[:-1], *models.movements(self, x, y), *models.images(self, image)

    def joined(self, *inputs):
        return torch.cat([result.flatten() for result in nodes(self, *inputs)])

    inputs = (torch.randn(2, 4, 5), torch.randn(4, 1), torch.randn(1, 4, 5, 7))
    write(
        "nodes", "Each kind of node, in float32", Model(joined, layers=models.image_layers()).eval(), inputs
    )
    image, batch = (torch.randn(2, 3, 8, 8),), ({0: torch.export.Dim("batch", max=8)},)
    cnn = flow.with_pt2e(models.small_cnn(), image, batch, is_per_channel=True)
    write("int8", "PT2E's static int8, with a dynamic batch", cnn, image, 1e-2, batch)
    write("int4", "8da4w", flow.with_int4_weights(models.small_mlp(), 32), (torch.randn(3, 64),), 1e-2)


if __name__ == "__main__":
    torch.manual_seed(0)
    {"current": write_current, "mps": write_mps, "xnnpack": write_xnnpack}[sys.argv[1]]()
