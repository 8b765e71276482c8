"""Runs clang-tidy on a build's C and C++ files, and remembers which were clean.

A file is linted again when it, one of its headers, its flags, the configuration or the linter
changes. CUDA files are left to nvcc's warnings, since clang-tidy cannot parse CUDA 13.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay-tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def key_of(build: Path, entry: dict[str, str], linter: str) -> str:
    words = entry["command"].split()
    listing = output_of("ninja", "-C", build, "-t", "deps", words[words.index("-o") + 1])
    included = [build / line.strip() for line in listing.splitlines() if line.startswith(" ")]
    key = hashlib.sha256((linter + entry["command"].replace(str(ROOT), "")).encode())
    for path in [ROOT / ".clang-tidy", Path(entry["file"]), *included]:
        key.update(digest(path))
    return key.hexdigest()


def is_ours(file: Path) -> bool:
    if file.suffix not in (".c", ".cpp") or not file.is_relative_to(ROOT):
        return False
    return file.relative_to(ROOT).parts[0] not in (".venv", "build")


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = json.loads((build / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in commands if is_ours(Path(entry["file"]))}
    linter = output_of("clang-tidy", "--version").split("Host CPU")[0]
    CACHE.mkdir(parents=True, exist_ok=True)

    def is_clean(file: str) -> bool:
        mark = CACHE / key_of(build, entries[file], linter)
        if mark.exists():
            return True
        run = subprocess.run(
            ["clang-tidy", "-p", build, "--quiet", file], capture_output=True, text=True
        )
        if run.returncode == 0:
            mark.touch()
        else:
            print(run.stdout or run.stderr, flush=True)
        return run.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(is_clean, entries))
    print(f"clang-tidy: {clean} of {len(entries)} files are clean")
    return 0 if clean == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
