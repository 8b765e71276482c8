"""Conventions found by probing, and named in a failure."""

import json
import subprocess
import sys
from pathlib import Path

import assay
import pytest
from torch_kernels import token_loop

FEW = ["head-groups", "options"]


def foreign(q, k, g=None, initial_state=None, **rest):
    """Has a V x K state, a linear gate and tiled heads."""
    group = rest["v"].shape[1] // k.shape[1]
    o, state = token_loop(
        q=q.repeat(1, group, 1),
        k=k.repeat(1, group, 1),
        g=None if g is None else g.log(),
        initial_state=None if initial_state is None else initial_state.mT,
        **rest,
    )
    return o, state.mT


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "assay", *words], capture_output=True, text=True, check=False
    )


def test_auto_finds_three_conventions_at_once():
    report = assay.check(foreign, like="auto", families=FEW, failures=None)
    assert report.passed, str(report)
    assert "conventions: gate=linear, heads=tiled, state=vk" in str(report)


def test_auto_keeps_a_convention_that_is_stated():
    stated = {"state": "kv"}
    assert not assay.check(foreign, like="auto", conventions=stated, families=FEW, failures=None)


def test_auto_knows_a_library_by_its_signature():
    model = pytest.importorskip("transformers.models.qwen3_next.modeling_qwen3_next")
    function = model.torch_recurrent_gated_delta_rule
    report = assay.check(function, like="auto", families=FEW, failures=None)
    assert report.passed, str(report)


def test_the_command_probes_and_checks(tmp_path):
    target = f"{Path(__file__)}:foreign"
    probed = command("probe", target)
    assert json.loads(probed.stdout) == {
        "op": "delta.prefill",
        "conventions": {"state": "vk", "gate": "linear", "heads": "tiled"},
    }
    checked = command("check", target, "--like=auto", "--family=options", f"--failures={tmp_path}")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def hints_of(kernel, family):
    report = assay.check(kernel, op="delta.prefill", families=family, failures=None)
    return "\n".join(report.failures[0].hints)


def test_a_failure_names_the_flags():
    assert "--convention state=vk" in hints_of(foreign, "options")


def test_a_failure_names_a_fixed_scale():
    def fifth(scale=None, **rest):
        return token_loop(scale=0.2, **rest)

    assert "--domain scale=0.2" in hints_of(fifth, "ordinary")


def test_a_failure_names_an_unusual_epsilon():
    def wide(q, k, l2norm=False, **rest):
        if l2norm:
            q, k = (x.float() * (x.float().square().sum(-1, True) + 3e-3).rsqrt() for x in (q, k))
        return token_loop(q=q, k=k, **rest)

    assert "--convention epsilon=0.003" in hints_of(wide, "faint-rows")
