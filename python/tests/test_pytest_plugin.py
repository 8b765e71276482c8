import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

HEADER = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
import assay
from numpy_kernels import DECLARATION, prefill, slips_after_a_chunk as slips

def declines(**arguments):
    raise NotImplementedError("only on Tuesdays")

def picky(g, **arguments):
    if not g.any():
        raise NotImplementedError("needs a gate")
    return prefill(g=g, **arguments)
"""


def outcomes_of(tests, *flags):
    """From each test's name to its outcome and message, and the XML."""
    Path("test_mine.py").write_text(HEADER + tests)
    words = ["-m", "pytest", "-p", "assay.pytest_plugin", "--strict-markers", "--junitxml=out.xml"]
    subprocess.run([sys.executable, *words, *flags], check=False)
    outcomes = {}
    for case in ElementTree.parse("out.xml").iter("testcase"):
        ends = [part for part in case if part.tag != "properties"]
        kind = ends[0].get("type", ends[0].tag) if ends else "passed"
        outcomes[case.get("name")] = kind, "".join(f"{x.get('message')} {x.text}" for x in ends)
    return outcomes


def test_gives_each_family_its_own_outcome_under_xdist(command):
    outcomes = outcomes_of(
        """
test_right = assay.kernel_test(prefill, **DECLARATION, families=["tails", "updates", "empty"])
test_wrong = assay.kernel_test(slips, **DECLARATION, families=["slow-decay"])
known = {"families": ["slow-decay"], "known": {"slow-decay": "skips a gate"}}
test_known = assay.kernel_test(slips, **DECLARATION, **known)
test_gone = assay.kernel_test(prefill, **DECLARATION, **known)
test_declines = assay.kernel_test(declines, **DECLARATION, families=["tails"])
test_lax = assay.kernel_test(picky, **DECLARATION, families=["tails", "no-decay"])
test_strict = assay.kernel_test(picky, **DECLARATION, families=["no-decay"], strict=True)
""",
        *("-n", "2", "--assay-failures", "saved", "-k", "not updates"),
    )
    expected = {
        "test_right[seed0-tails]": ("passed", ""),
        "test_right[seed0-empty]": ("pytest.skip", "outside the kernel's domain"),
        "test_wrong[seed0-slow-decay]": ("failure", "smallest case: 1 sequence of 65 tokens"),
        "test_known[seed0-slow-decay]": ("pytest.xfail", "skips a gate"),
        "test_gone[seed0-slow-decay]": ("failure", "this known failure has gone"),
        "test_declines[seed0-tails]": ("failure", "only on Tuesdays"),
        "test_lax[seed0-tails]": ("passed", ""),
        "test_lax[seed0-no-decay]": ("pytest.skip", "needs a gate"),
        "test_strict[seed0-no-decay]": ("failure", "NOT JUDGED"),
    }
    assert outcomes.keys() == expected.keys()
    for name, (kind, text) in expected.items():
        assert outcomes[name][0] == kind, outcomes[name]
        assert text in outcomes[name][1]

    (saved,) = Path("saved").glob("*.safetensors")
    assert ElementTree.parse("out.xml").find(".//property").get("value") == str(saved)
    lines = outcomes["test_wrong[seed0-slow-decay]"][1].splitlines()
    replay = next(line for line in lines if "assay replay" in line)
    assert command(*shlex.split(replay)[1:]).returncode == 1


@pytest.mark.parametrize(("flags", "seeds"), [([], [3, 4]), (["--assay-seed=9"], [9])])
def test_takes_a_target_with_all_its_families_and_any_seeds(flags, seeds):
    tests = 'test_it = assay.kernel_test("delta-prefill-cpu-recurrent", seeds=[3, 4])'
    outcomes = outcomes_of(tests, "-m", "assay", "-k", "options", *flags)
    assert outcomes == {f"test_it[seed{seed}-options]": ("passed", "") for seed in seeds}


def test_a_misspelt_family_stops_the_collection():
    ((kind, text),) = outcomes_of(
        'test_it = assay.kernel_test(prefill, **DECLARATION, families=["tail"])'
    ).values()
    assert kind == "error"
    assert "there is no family 'tail'" in text
