"""A campaign in four shards under pytest-xdist. conftest.py merges them.

KERNEL=mykernels.py:prefill FLAGS="--like fla" pytest -n 4 examples/campaign
"""

import os
import shlex
import subprocess

import pytest

SHARDS = 4
KERNEL = os.environ.get("KERNEL", "delta-prefill-cpu-chunked")
FLAGS = shlex.split(os.environ.get("FLAGS", "--count 1000"))


@pytest.mark.parametrize("shard", range(1, SHARDS + 1))
def test_shard(shard: int) -> None:
    part = ["--shard", f"{shard}/{SHARDS}", "--json", f"shard-{shard}.json"]
    subprocess.run(["assay", "fuzz", KERNEL, *FLAGS, *part], check=True)
