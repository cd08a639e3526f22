import pytest


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also export the large pretrained models")
    parser.addoption("--device", action="append", help="test on these devices only")
    parser.addoption("--opinfo-samples", metavar="N|all", help="per operator and dtype, in every dtype")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--large"):
        for item in items:
            if item.get_closest_marker("large"):
                item.add_marker(pytest.mark.skip(reason="needs --large"))


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize(
            "device", metafunc.config.getoption("--device") or ["cpu", "cuda"], indirect=True
        )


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
def sin_is_unsupported(monkeypatch):
    """Makes aten::sin cut a graph in two. Ingot still runs it, as a kernel call between the delegates."""
    from ingot.executorch import _nodes, _partitioner

    ask_table = _partitioner.why_unsupported

    def why_unsupported(node):
        return "the test says so" if _nodes.operator_name(node) == "aten::sin" else ask_table(node)

    monkeypatch.setattr(_partitioner, "why_unsupported", why_unsupported)
