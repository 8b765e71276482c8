import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command():
    """Runs the installed `assay` command."""

    def run(*words):
        program = Path(sys.executable).with_name("assay")
        return subprocess.run([program, *map(str, words)], capture_output=True, text=True)

    return run
