"""The golden vectors, as a port that has no assay would use them."""

import json
import re
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]


def prefill(q, k, v, beta, g, initial_state, cu_seqlens=None, scale=None, l2norm=False):
    """The recurrence in fp32, with nothing from assay."""
    output_type, updates, group = v.dtype, len(k) // len(q), v.shape[1] // k.shape[1]
    q, k, v, beta = (x.float() for x in (q, k, v, beta))
    if l2norm:
        q, k = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    q, k = (x.repeat_interleave(group, 1) for x in (q, k))
    starts = [0, len(q)] if cu_seqlens is None else cu_seqlens.tolist()
    states, rows = initial_state.clone(), []
    for state, begin, end in zip(states, starts, starts[1:], strict=False):
        for token in range(begin, end):
            state *= g[token].exp()[:, None, None]
            for row in range(token * updates, (token + 1) * updates):
                step = beta[row, :, None] * (v[row] - torch.einsum("hk,hkv->hv", k[row], state))
                state += k[row, :, :, None] * step[:, None]
            rows.append(torch.einsum("hk,hkv->hv", q[token], state))
    o = torch.stack(rows) * (scale or q.shape[-1] ** -0.5)
    return {"o": o.to(output_type), "final_state": states}


@pytest.fixture
def passes():
    """The function that the manual prints."""
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/golden.md").read_text(), re.DOTALL)
    names = {"json": json, "safe_open": safe_open, "load_file": load_file}
    exec(code, names)
    return names["passes"]


def test_exported_files_judge_a_port_by_the_rule_in_the_manual(command, passes):
    assert command("golden", "export", "out", "--op", "delta.prefill").returncode == 0
    paths = sorted(Path("out/delta.prefill").iterdir())
    stored = sorted((ROOT / "golden/vectors/delta.prefill").iterdir())
    assert [path.read_bytes() for path in paths] == [path.read_bytes() for path in stored]
    assert [path.stem for path in paths if not passes(prefill, path, "fp32")] == []

    def clamped(beta, **others):
        return prefill(beta=beta.clamp(max=1), **others)

    failed = {path.stem for path in paths if not passes(clamped, path, "narrow-state")}
    assert {"hand-parity", "near-parallel"} <= failed
    assert "tails" not in failed


def test_a_vector_serves_as_inputs(command):
    path = ROOT / "golden/vectors/delta.prefill/tails.safetensors"
    assert command("check", "delta-prefill-cpu-recurrent", "--inputs", path).returncode == 0


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("verify delta-prefill-cpu-recurrent", 0, "derived by hand"),
        (
            "verify delta-prefill-cpu-recurrent --domain key_dim=256",
            3,
            "outside the kernel's domain",
        ),
        ("verify wrong.py:prefill --like transformers", 1, "the vector is for: "),
        ("export out --op delta", 2, "unknown operation 'delta'"),
        ("export wrong.py", 2, "cannot write wrong.py/"),
    ],
)
def test_exit_status(command, words, status, text):
    Path("wrong.py").write_text(
        "def prefill(q, k, v, *others, initial_state, **options):\n"
        "    return v.clone(), initial_state.clone()\n"
    )
    run = command("golden", *words.split())
    assert run.returncode == status
    assert text in run.stdout + run.stderr
