"""Repeats a CMake build's compile commands for other platforms. scripts/test-platforms runs it.

compile_for.py BUILD_FOLDER PLATFORM...
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# At -O0 zig would turn UndefinedBehaviorSanitizer on.
MACOS = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos.13.0", "-fno-sanitize=all", "-g0"]


def command_for(platform: str, original: str, output: Path) -> list[str]:
    compiler, *words = shlex.split(original)
    words[words.index("-o") + 1] = str(output)
    # What a library deprecates today, it removes tomorrow.
    words += ["-O0", "-Werror=deprecated-declarations"]
    if platform == "native":
        return [compiler, *words, "-fsyntax-only"]
    return [*MACOS, *(word for word in words if word != "-fno-semantic-interposition")]


def compiles(platform: str, entry: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command_for(platform, entry["command"], Path(folder, "unit.o")),
            cwd=entry["directory"],
            env=os.environ | {"ZIG_LOCAL_CACHE_DIR": folder, "ZIG_GLOBAL_CACHE_DIR": folder},
            capture_output=True,
            text=True,
        )
    if done.returncode != 0:
        print(f"--- {platform}: {entry['file']}\n{done.stderr}", flush=True)
    return done.returncode == 0


def main(build: str, *platforms: str) -> int:
    if not set(platforms) <= {"macos", "native"}:
        print("The platforms are macos and native.", file=sys.stderr)
        return 2
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    entries = [entry for entry in entries if "nanobind-static" not in entry["command"]]
    failures = 0
    with ThreadPoolExecutor(int(os.environ.get("JOBS") or os.cpu_count() or 1)) as threads:
        for platform in platforms:
            # The preset macos-arm64 builds all the rest.
            units = [entry for entry in entries if platform == "native" or "nanobind" in entry["command"]]
            passed = sum(threads.map(compiles, [platform] * len(units), units))
            print(f"{platform}: {passed} of {len(units)} units compile", flush=True)
            failures += len(units) - passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
