"""The delegate, inside ExecuTorch's own runtime."""

import copy

import pytest
import torch

import ingot
import ingot.executorch
from helpers import PROJECT, Case, corpus, module_of, random_parameter, run_program
from test_export_sizes import BROKEN, related

FROZEN = PROJECT / "tests/data/programs"


@pytest.fixture
def load(monkeypatch):
    from executorch.runtime import Runtime

    ingot.executorch.register_runtime()
    monkeypatch.setenv("INGOT_DEVICE", "cpu")
    return lambda path, method="forward", **options: (
        Runtime.get().load_program(path, **options).load_method(method)
    )


@torch.no_grad()
def assert_runs_like(method, model, *calls):
    eager = copy.deepcopy(model)
    for inputs in calls:
        torch.testing.assert_close(method.execute(inputs)[0], eager(*inputs), rtol=1e-4, atol=1e-4)


def test_registers_both_names_once(load):
    from executorch.runtime import Runtime

    ingot.executorch.register_runtime()
    names = Runtime.get().backend_registry.registered_backend_names
    assert (names.count("IngotBackend"), names.count("MPSBackend")) == (1, 1)


def test_names_the_remedy_when_the_delegate_is_for_another_release(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "99.1.0")
    with pytest.raises(ingot.UnsupportedError, match=r"ExecuTorch 99\.1.*INGOT_BUILD_EXECUTORCH"):
        ingot.executorch.register_runtime()


@pytest.mark.parametrize("case", corpus("mps/*"))
def test_runs_mps_files_before_and_after_migration(case, load, path):
    if case.facts["exporter"].startswith(("executorch 0.2", "executorch 0.3")):
        # ExecuTorch itself has dropped their way of storing constants. Migration moves them.
        with pytest.raises(RuntimeError, match="constant_buffer"):
            load(case.program)
    else:
        case.check(load(case.program, case.facts["method"]).execute(case.arrays("input")))
    run_program("ingot", "migrate", case.program, path, "--device", "cpu")
    case.check(load(path, case.facts["method"]).execute(case.arrays("input")))


def test_runs_on_each_device(load, device, monkeypatch):
    monkeypatch.setenv("INGOT_DEVICE", device)
    case = Case(FROZEN / "mps/llama_kv_cache_fp16")
    case.check(load(case.program).execute(case.arrays("input")))


def test_runs_an_mps_delegate_beside_xnnpack(load, path):
    run_program("ingot", "migrate", FROZEN / "special/beside_xnnpack.pte", path, "--device", "cpu")
    for program in (FROZEN / "special/beside_xnnpack.pte", path):
        assert_runs_like(load(program), lambda x: (x + 1).tan(), [torch.rand(4, 6) / 4])


def test_keeps_state_and_follows_dynamic_shapes(load, path):
    def forward(self, x):
        self.total.add_(x.sum(0))
        return x @ self.weight + self.total

    model = module_of(forward, weight=random_parameter(16, 16), total=torch.ones(16))
    ingot.export(model, torch.randn(4, 16), path, dynamic_shapes=({0: torch.export.Dim("rows", max=8)},))
    assert_runs_like(load(path), model, *([torch.randn(rows, 16)] for rows in (3, 8, 2)))


def test_takes_weights_from_a_data_file_or_says_that_they_are_missing(load, path, capfd):
    model, x = torch.nn.Linear(16, 16), torch.randn(2, 16)
    ingot.export(model, x, path, external_weights=True)
    assert_runs_like(load(path, data_path=path.with_suffix(".ptd")), model, [x])
    with pytest.raises(RuntimeError):
        load(path)
    assert "load the program with its .ptd file" in capfd.readouterr().err


def test_failures_come_back_as_errors(load, capfd, monkeypatch):
    with pytest.raises(RuntimeError):
        load(FROZEN / "special/conv3d.pte")
    assert "3-D convolution" in capfd.readouterr().err

    case = Case(FROZEN / "mps/embedding")
    method = load(case.program)
    with pytest.raises(RuntimeError):
        method.execute([x if x.is_floating_point() else x + 10**6 for x in case.arrays("input")])
    assert "out of range" in capfd.readouterr().err

    monkeypatch.setenv("INGOT_DEVICE", "cuda:99")
    with pytest.raises(RuntimeError):
        load(case.program)
    assert "cuda" in capfd.readouterr().err


def test_refuses_sizes_that_break_the_exports_rules(load, path, capfd, sin_is_unsupported):
    model, inputs, dims = related()
    with pytest.warns(ingot.NotDelegatedWarning):
        ingot.export(model, inputs, path, dynamic_shapes=dims)
    torch.testing.assert_close(tuple(load(path).execute(inputs)), model(*inputs))
    rules = [
        "export fixed it at 6",
        "rows must be at least 3",
        "must equal rows",
        "pairs must be a whole number",
    ]
    for rule, broken in zip(rules, BROKEN.values(), strict=True):
        with pytest.raises(RuntimeError):
            load(path).execute(broken)
        assert rule in capfd.readouterr().err
