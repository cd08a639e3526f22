"""The page of `ingot inspect --html`, in a real browser."""

import json
import shutil
import time

import pytest

from helpers import PROJECT, run_program
from ingot import _core

FROZEN = PROJECT / "tests/data/programs"
HOSTILE_NAMES = [
    "</script><script>document.body.dataset.hacked = 1</script>",
    '"><img src=x onerror="document.body.dataset.hacked = 1">',
    "<!--<script> {style} {0} ${1} &lt; \\u003c \u2028 重み",
    '<svg onload="document.body.dataset.hacked = 1">',
]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("there is no browser; scripts/install-packages browser installs one")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a program's page, which must load nothing else and raise no error."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_page(program):
        html = run_program("ingot", "inspect", program, "--html", "--device=cpu").stdout
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def write_residual_blocks(path, modules, method="forward"):
    """Four operators a module, put into a frozen program, since exporting thousands takes a minute."""
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    content = deserialize_pte_binary((FROZEN / "ingot/v1/model.pte").read_bytes())
    (plan,) = content.program.execution_plan
    (step,) = plan.chains[0].instructions
    given, returned = [plan.values[index].val for index in step.instr_args.args]
    returned.sizes, returned.dim_order = given.sizes, given.dim_order
    function, body, keys = _core.Function(), [], []

    def declare(shape=given.sizes, name=""):
        keys.append(name)
        return function.add_variable(_core.Kind.Tensor, "float32", shape, False, name)

    def call(name, module, *arguments):
        body.append(_core.Call(f"aten::{name}", "", list(arguments), [declare()], origin=module))
        return body[-1].results[0]

    x = first = declare()
    for module in modules:
        y = call("linear", module, x, declare([given.sizes[-1]] * 2, f"{module}.weight"), None)
        x = call("maximum", module, x, call("sin", module, call("relu", module, y)))
    function.inputs, function.body, function.outputs = [first], body, [x]
    content.program.backend_delegate_data[0].data = function.to_blob(keys, "default")
    plan.name = method
    path.write_bytes(bytes(serialize_pte_binary(content)))
    return path


def totals_of(page):
    return dict(zip(*(page.locator(f"#totals {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def test_shows_the_plan_that_runs(show):
    program = FROZEN / "mps/llama_kv_cache_fp16/model.pte"
    page = show(program)
    kernels = json.loads(
        run_program("ingot", "profile", program, "--device=cpu", "--runs=1", "--json").stdout
    )
    count = len(kernels["kernels"])
    assert totals_of(page)["Kernels"] == str(count)
    assert page.locator("#graph .delegate", has_text="MPS").count() > 0

    page.get_by_role("tab", name="Kernels").click()
    assert page.locator("#kernels .sheet .row").count() == count
    page.get_by_role("tab", name="Memory").click()
    page.locator(".block").first.dispatch_event("click")
    assert page.locator("aside h2").inner_text().startswith("Kernel ")
    page.locator("aside .link").first.click()
    assert page.locator("#graph .row.chosen").is_visible()


def test_is_usable_with_2000_operators(show, path):
    write_residual_blocks(path, [f"blocks.{index}" for index in range(500)])
    start = time.monotonic()
    page = show(path)
    assert (totals_of(page)["Operators"], totals_of(page)["Kernels"]) == ("2,000", "500")

    page.keyboard.press("/")
    page.keyboard.insert_text("blocks.487")
    assert page.locator("#matches").inner_text() == "1 of 4"
    chosen = page.locator("#graph .row.chosen")
    assert "blocks.487" in page.evaluate("document.elementFromPoint(500, 580).closest('.row').textContent")
    assert "blocks.487.weight: float32[" in page.locator("aside").inner_text()
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    assert chosen.locator(".operator").inner_text() == "sin"

    page.locator("aside .chip").click()
    assert chosen.locator(".operator").all_text_contents() == ["linear", "relu", "sin", "maximum"]
    assert time.monotonic() - start < 30


def test_shows_hostile_names_as_text(show, tmp_path):
    program = tmp_path / "<img src=x onerror=alert(1)>.pte"
    page = show(write_residual_blocks(program, [*HOSTILE_NAMES, "a\u202eb\x1b"], method=HOSTILE_NAMES[0]))
    assert (page.title(), page.locator("option").text_content()) == (program.name, HOSTILE_NAMES[0])
    for name in HOSTILE_NAMES:
        page.locator("#search").fill(name[:30])
        assert page.locator("aside .faint").text_content() == name
        assert f"{name}.weight" in page.locator("aside").text_content()
        assert name in page.locator("#kernels").text_content()
    assert "a\\u{202e}b\\u{1b}" in page.locator("#graph").text_content()
    assert (page.locator("script").count(), page.locator("img, [onload], [data-hacked]").count()) == (2, 0)


def test_draws_what_it_cannot_run_or_plan(show):
    page = show(FROZEN / "special/beside_unknown.pte")
    assert "UnknownBackend" in page.locator("#problems").inner_text()
    assert {"UnknownBackend", "tan"} <= set(page.locator("#graph .operator").all_inner_texts())
    assert not page.get_by_role("tab", name="Memory").is_visible()

    assert "shape depends on a value" in show(FROZEN / "current/shape_from_data/model.pte").inner_text(
        "#problems"
    )
    assert "3-D convolution" in show(FROZEN / "special/conv3d.pte").inner_text("#problems")
    for case in ("current/loops", "plain/cond_true", "plain/external_weights", "plain/mutable_buffer"):
        assert int(totals_of(show(FROZEN / case / "model.pte"))["Kernels"]) > 0


def test_switches_between_methods(show):
    page = show(FROZEN / "plain/several_methods/model.pte")
    names = page.locator("option").all_inner_texts()
    assert len(names) > 1
    for name in names:
        page.locator("#method").select_option(name)
        assert page.locator("aside h2").inner_text() == name
