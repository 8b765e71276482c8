"""Merges the shards' reports in pytest's controlling process, which outlives its workers."""

import subprocess
from pathlib import Path

import pytest


def pytest_sessionstart(session: pytest.Session) -> None:
    if not hasattr(session.config, "workerinput"):
        for stale in Path().glob("shard-*.json"):
            stale.unlink()


def pytest_sessionfinish(session: pytest.Session) -> None:
    reports = sorted(Path().glob("shard-*.json"))
    if reports and not hasattr(session.config, "workerinput"):
        merge = subprocess.run(["assay", "merge", *reports, "--json", "campaign.json"], check=False)
        if merge.returncode != 0:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
