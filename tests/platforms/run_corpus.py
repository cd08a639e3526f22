"""Runs the program corpus through another platform's command and C library, from paths that are not ASCII.

run_corpus.py BUILD_FOLDER DEVICE ONE_IN [EMULATOR...]

The folder has `ingot` and `run_case`. With ONE_IN above 1, only every so-manyth case is run.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

PROJECT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("INGOT_SHARED_DIR", PROJECT.parent / "shared"))
BUILD, DEVICE, ONE_IN, *EMULATOR = sys.argv[1:]


def start(program, *arguments, folder, given=None):
    path = Path(shutil.which(program, path=BUILD) or Path(BUILD, f"{program}.exe")).resolve()
    return subprocess.run(
        [*EMULATOR, path, *arguments],
        cwd=folder,
        input=given,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


def must(done):
    assert done.returncode == 0, f"{done.args}: status {done.returncode}\n{done.stdout}{done.stderr}"


def numbered(folder, prefix):
    return [np.load(folder / f"{prefix}{i}.npy") for i in range(len([*folder.glob(f"{prefix}*.npy")]))]


class Case:
    def __init__(self, source, work):
        self.name, self.work = f"modèle 模型 🙂/{source.parent.name}-{source.name}", work
        self.folder = shutil.copytree(source, work / self.name, copy_function=shutil.copyfile)
        self.folder.chmod(0o755)
        self.facts = json.loads((source / "case.json").read_text())
        self.data = [f"{self.name}/{file}" for file in self.facts.get("data", [])]
        self.inputs = numbered(source, "input")

    def check(self, outputs):
        for output, expected in zip(outputs, numbered(self.folder, "expected"), strict=True):
            rtol, atol = (self.facts["rtol"], self.facts["atol"]) if expected.dtype.kind == "f" else (0, 0)
            np.testing.assert_allclose(output, expected, rtol, atol, err_msg=self.name, strict=True)

    def run_command(self):
        words = [f"--input={self.name}/input{i}.npy" for i in range(len(self.inputs))]
        words += [f"--data={file}" for file in self.data]
        words += [
            "--device",
            DEVICE,
            "--method",
            self.facts["method"],
            "--output-dir",
            f"{self.name}/résultat",
        ]
        must(start("ingot", "run", f"{self.name}/model.pte", *words, folder=self.work))
        self.check(numbered(self.folder / "résultat", "output"))

    def line_for_library(self):
        save_file(
            {str(i): array.copy() for i, array in enumerate(self.inputs)}, self.folder / "in.safetensors"
        )
        program, inputs, outputs = (
            f"{self.name}/{file}" for file in ("model.pte", "in.safetensors", "ü.safetensors")
        )
        return "\t".join([DEVICE, program, self.facts["method"], inputs, outputs, *self.data]) + "\n"

    def check_library(self):
        outputs = load_file(self.folder / "ü.safetensors")
        self.check([outputs[str(i)] for i in range(len(outputs))])


def check_refusals(work):
    (work / "vide é.pte").touch()
    for name, reason in (
        ("absent é.pte", "cannot open it"),
        ("vide é.pte", "the file is empty"),
        ("modèle 模型 🙂", "it is a folder"),
    ):
        done = start("ingot", "run", name, "--device", DEVICE, folder=work)
        assert done.returncode == 2 and f"{name}: {reason}" in done.stderr, done.stderr


def main():
    roots = (SHARED / "programs", PROJECT / "tests/data/programs")
    sources = {file.parts[-3:-1]: file.parent for root in roots for file in root.glob("*/*/case.json")}
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as threads:
        work = Path(name)
        os.environ["INGOT_CACHE_DIR"] = "mémoire"
        cases = [Case(sources[key], work) for key in sorted(sources)[:: int(ONE_IN)]]
        list(threads.map(Case.run_command, cases))
        must(start("run_case", folder=work, given="".join(case.line_for_library() for case in cases)))
        for case in cases:
            case.check_library()
        check_refusals(work)
    print(f"{len(cases)} programs are right on {DEVICE}, through the command and through the library")


if __name__ == "__main__":
    main()
