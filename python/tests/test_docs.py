"""Runs the examples of the manual, word for word.

Every `sh`, `python`, `cpp` and `cmake` block is run, unless the line above it is `<!-- not run: REASON -->`.
Output and listings are `text`. A page's blocks run in order in one folder, with what docs_fixtures.py gives
them. Its C++ blocks make one program, which its CMake block links with an installed Ingot.

Commands below `<!-- slow: REASON -->` are for `make test-manual`. They run in a copy of the sources, with a
Python environment that has no Ingot until they install it.
"""

import multiprocessing
import os
import re
import shutil
import site
import subprocess
import sys
import venv
from concurrent.futures import ProcessPoolExecutor

import pytest

import docs_fixtures
from helpers import BUILD, PROJECT
from markdown_blocks import blocks_of

FOLDERS = ("bench", "docs", "examples", "integrations", "python", "scripts", "tests")
PAGES = sorted(
    [*PROJECT.glob("*.md"), *(page for name in FOLDERS for page in (PROJECT / name).rglob("*.md"))]
)
LANGUAGES = ("sh", "python", "cpp", "cmake")


def name_of(page):
    return str(page.relative_to(PROJECT))


def examples_of(page, *languages, slow=False):
    blocks = [block for block in blocks_of(page.read_text()) if block.is_slow == slow]
    return [block for block in blocks if block.language in languages and not block.reason_not_to_run]


def pages_with(*languages, slow=False):
    return [
        pytest.param(page, id=name_of(page)) for page in PAGES if examples_of(page, *languages, slow=slow)
    ]


def unaccounted(text):
    return [
        block.line
        for block in blocks_of(text)
        if block.language not in (["sh"] if block.is_slow else [*LANGUAGES, "text"])
        and not block.reason_not_to_run
    ]


def shell(script, folder):
    """As in a checkout that has been built, with its programs installed."""
    search_path = os.pathsep.join([str(BUILD), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {
        "PATH": search_path,
        "HOME": str(folder),
        "PYTHONPATH": str(PROJECT / "python"),
    }
    command = ["bash", "-euxo", "pipefail", "-c", script]
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def run_examples(page, folder):
    names = docs_fixtures.python_names()
    os.chdir(folder)
    for block in examples_of(page, "sh", "python"):
        if block.language == "sh":
            shell(block.code, folder)
        else:
            exec(compile("\n" * (block.line - 1) + block.code, str(page), "exec"), names)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    docs_fixtures.write_files(folder)
    (folder / "build").symlink_to(BUILD)
    (folder / "examples").symlink_to(PROJECT / "examples")
    return folder


@pytest.fixture
def folder(files, tmp_path):
    return shutil.copytree(files, tmp_path / "page", symlinks=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def sources(files, tmp_path_factory):
    """A copy of the checkout, in which the C++ examples are built as docs/cpp.md says."""
    folder = shutil.copytree(files, tmp_path_factory.mktemp("slow") / "ingot", symlinks=True)
    shell(examples_of(PROJECT / "docs/cpp.md", "sh")[0].code, folder)
    for link in ("build", "examples"):
        (folder / link).unlink()
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=PROJECT, check=True, capture_output=True).stdout
    subprocess.run(["xargs", "-0", "cp", "--parents", "-t", folder], cwd=PROJECT, check=True, input=tracked)
    speech = "The metal is left to cool."
    subprocess.run(["flite", "-voice", "slt", "-t", speech, "-o", folder / "speech.wav"], check=True)
    return folder


@pytest.fixture
def environment(sources, tmp_path):
    """It borrows the packages of this one, or pip would fetch gigabytes of PyTorch for each page."""
    venv.create(tmp_path, with_pip=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": os.pathsep.join([str(tmp_path / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]),
        # As in scripts/build-wheel, so that ccache finds the objects of the page before.
        "CXX": os.environ.get("CXX", "c++"),
        "CCACHE_BASEDIR": str(sources),
        "SKBUILD_BUILD_DIR": f"build-{tmp_path.name}",
        # Plain CMake compiles a file at a time, which no preset does in CI. Optimising would only slow it.
        "CMAKE_BUILD_TYPE": "None",
    }


def test_every_block_is_run_or_says_why_not():
    assert unaccounted("```\na\n```\n\n<!-- not run: -->\n  ```bash\n  b\n  ```\n") == [2, 7]
    assert unaccounted("<!-- not run: needs a GPU -->\n```bash\na\n```\n```text\nb\n```") == []
    assert unaccounted("<!-- slow: a -->\n```python\na\n```\n<!-- slow: b -->\n```sh\nb\n```") == [3]
    assert [f"{name_of(page)}:{line}" for page in PAGES for line in unaccounted(page.read_text())] == []


def test_every_link_leads_somewhere():
    def anchors_of(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in PAGES:
        for link, file, anchor in re.findall(r"\]\((([^():#\s]*)(?:#([^()\s]*))?)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (
                f"{name_of(page)}: {link}"
            )


@pytest.mark.parametrize("page", pages_with("sh", "python"))
def test_commands_and_python(page, folder):
    if not examples_of(page, "python"):
        return shell("\n".join(block.code for block in examples_of(page, "sh")), folder)
    # A process for each page, as some change PyTorch for good; forked, so that it is imported only once.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "executorch.exir"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(run_examples, page, folder).result()


@pytest.mark.large
@pytest.mark.skipif(not shutil.which("flite"), reason="needs scripts/install-packages examples")
@pytest.mark.parametrize("page", pages_with("sh", slow=True))
def test_slow_commands(page, sources, environment):
    script = "".join(block.code for block in examples_of(page, "sh", slow=True))
    script += "python -c 'import ingot, sys; assert ingot.__file__.startswith(sys.prefix)'"
    command = ["bash", "-euxo", "pipefail", "-c", script]
    process = subprocess.run(command, cwd=sources, env=environment, capture_output=True, text=True)
    print(process.stdout, process.stderr)
    if process.returncode != 0 and re.search(r"huggingface_hub.*\nOSError: ", process.stderr, re.DOTALL):
        pytest.skip("the Hugging Face hub cannot be reached")
    assert process.returncode == 0


@pytest.mark.parametrize("page", pages_with("cpp", "cmake"))
def test_cpp(page, folder, prefix):
    lines = [line for block in examples_of(page, "cpp") for line in block.code.splitlines()]
    includes = "\n".join(line for line in lines if line.startswith("#include"))
    statements = "\n".join(line for line in lines if not line.startswith("#include"))
    declarations = docs_fixtures.CPP_DECLARATIONS if lines else ""
    (folder / "app.cpp").write_text(f"{includes}\n{declarations}\nint main() {{\n{statements}\n}}\n")
    (linking, *_) = examples_of(page, "cmake") or examples_of(PROJECT / "docs/cpp.md", "cmake")
    start = "cmake_minimum_required(VERSION 3.22)\nproject(app LANGUAGES CXX)\nadd_executable(app app.cpp)\n"
    (folder / "CMakeLists.txt").write_text(start + linking.code)
    shell(f"cmake -B made -G Ninja -DCMAKE_PREFIX_PATH='{prefix}'\ncmake --build made\nmade/app", folder)
