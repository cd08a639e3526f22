from collections import Counter
from pathlib import Path

import pytest


def deselect(config, items, unwanted):
    config.hook.pytest_deselected(items=[item for item in items if unwanted(item)])
    items[:] = [item for item in items if not unwanted(item)]


class Journal:
    """Lets a long run be taken up again: a line for each test that passed, with what it recorded."""

    def __init__(self, path):
        self.path = path

    def entries(self):
        return [line.split("\t") for line in self.path.read_text().splitlines()] if self.path.exists() else []

    def pytest_collection_modifyitems(self, config, items):
        passed = {name for name, *_ in self.entries()}
        deselect(config, items, lambda item: item.nodeid in passed)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            with self.path.open("a") as file:
                print(report.nodeid, *(value for _, value in report.user_properties), sep="\t", file=file)

    def pytest_terminal_summary(self, terminalreporter):
        entries = self.entries()
        terminalreporter.section(f"{len(entries)} tests in {self.path}")
        for value, count in Counter(value for _, *values in entries for value in values).most_common():
            terminalreporter.line(f"{count:5} {value}")


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also export the large pretrained models")
    parser.addoption("--device", action="append", help="test on these devices only")
    parser.addoption(
        "--through-xnnpack", action="store_true", help="lower the backend suite to XNNPACK, and read that"
    )
    parser.addoption("--opinfo-samples", metavar="N|all", help="per operator and dtype, in every dtype")
    parser.addoption(
        "--journal", metavar="FILE", type=Path, help="list passed tests there, and omit those listed"
    )


def pytest_configure(config):
    if path := config.getoption("--journal"):
        config.pluginmanager.register(Journal(path))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--large"):
        marks = {item: mark for item in items if (mark := item.get_closest_marker("large"))}
        for item in marks:
            item.add_marker(pytest.mark.skip(reason="needs --large"))
        # Hundreds of skipped tests would hide the few that matter.
        deselect(config, items, lambda item: item in marks and not marks[item].kwargs.get("listed", True))


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("devices")
        devices = mark.args if mark else metafunc.config.getoption("--device") or ["cpu", "cuda"]
        metafunc.parametrize("device", devices, indirect=True)


@pytest.fixture
def device(request):
    import ingot

    if request.param == "interpreter":
        return request.param
    if not any(found.available and found.name.startswith(request.param) for found in ingot.devices()):
        pytest.skip(f"there is no {request.param} device")
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pte"


@pytest.fixture
def dump(tmp_path, monkeypatch):
    (folder := tmp_path / "dump").mkdir()
    monkeypatch.setenv("INGOT_DUMP", str(folder))
    return folder


@pytest.fixture
def sin_is_unsupported(monkeypatch):
    """Makes aten::sin cut a graph in two. Ingot still runs it, as a kernel call between the delegates."""
    from ingot.executorch import _nodes, _partitioner

    ask_table = _partitioner.why_unsupported

    def why_unsupported(node):
        return "the test says so" if _nodes.operator_name(node) == "aten::sin" else ask_table(node)

    monkeypatch.setattr(_partitioner, "why_unsupported", why_unsupported)
