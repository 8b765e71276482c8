"""Operations that a user registers."""

import runpy
import shlex
import subprocess
from pathlib import Path

import assay
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
KDA = ROOT / "examples/kda.py"


def generate(rng, rows, inner, columns):
    return rng.normal(size=(rows, inner)), rng.normal(size=(inner, columns))


def product(round, a, b, sign):
    return (1 if sign == "plus" else -1) * (round(a) @ round(b))


def register(name="matmul", **changes):
    description = {
        "sizes": {"rows": [1, 5, 40], "inner": [1, 7, 8, 9, 300], "columns": range(1, 20, 9)},
        "inputs": {"a": "[rows, inner]", "b": "[inner, columns]"},
        "outputs": {"c": "fp32[rows, columns]"},
        "options": {"sign": ["plus", "minus"]},
        "families": {"normal": generate},
        "reference": product,
    }
    assay.register(name, **description | changes)


def in_sequence(a, b, sign):
    c = np.zeros((len(a), b.shape[1]), np.float32)
    for i in range(len(b)):
        c += a[:, i, None].astype(np.float32) * b[i]
    return c if sign == "plus" else -c


def check(kernel, **more):
    return assay.check(kernel, **{"op": "matmul", "arrays": "numpy", "precision": "fp32"} | more)


@pytest.mark.parametrize("seed", range(5))
def test_passes_another_order_of_summation(seed):
    register()
    report = check(in_sequence, seed=seed, strict=True)
    assert report, str(report)


def test_the_class_decides_what_may_be_rounded():
    def narrow(a, b, sign):
        return in_sequence(a.astype(np.float16), b.astype(np.float16).astype(np.float32), sign)

    register(dtypes=["fp32"])
    assert check(narrow).status == "failed"
    assert check(narrow, precision="tensor-core").details["strictest_precision"] == "tensor-core"


def test_shrinks_a_lost_tail_and_saves_it():
    def loses_the_tail(a, b, sign):
        kept = len(b) if len(b) < 8 else len(b) // 8 * 8
        return in_sequence(a[:, :kept], b[:kept], sign)

    register()
    (failure,) = check(loses_the_tail).failures
    assert failure.smallest_case == "columns=1, dtype=bf16, inner=9, rows=1, sign=plus"
    assert "starts at c[rows=0, columns=0]" in failure.hints[0]
    assert check(in_sequence, inputs=failure.file)


def test_roles_and_kinds_bring_the_engines_sizes_and_values():
    def softmax(x, most_columns=None, takes_off_maximum=True):
        kept = x[:, :most_columns]
        with np.errstate(all="ignore"):
            top = kept.max(1, keepdims=True) * takes_off_maximum
            return np.exp(x - top) / np.exp(kept - top).sum(1, keepdims=True)

    assay.register(
        "softmax",
        sizes={"rows": "summed", "classes": "channel"},
        inputs={"x": "fp32[rows, classes]"},
        outputs={"y": "fp32[rows, classes]"},
        kinds={"x": "logit"},
        reference=lambda round, x: (e := round.exp(x - x.max(1)[:, None])) / e.sum(1)[:, None],
    )

    def failed(**fault):
        report = check(lambda x: softmax(x, **fault), op="softmax", failures=None)
        return {family["name"] for family in report.details["families"] if family["failed"]}

    assert failed() == set()
    assert failed(most_columns=65535) == {"stretch-classes"}
    assert {"overflow", "offset", "negative"} <= failed(takes_off_maximum=False)


def test_serves_the_reference_and_assert_close():
    register()
    a, b = np.float32([[1, 2]]), np.float32([[3], [4]])
    assert assay.reference.run("matmul", a=a, b=b, sign="minus")["c"].tolist() == [[-11]]
    assay.assert_close("matmul", {"a": a, "b": b, "sign": "plus"}, a @ b)
    with pytest.raises(AssertionError, match="c is"):
        assay.assert_close("matmul", {"a": a, "b": b, "sign": "minus"}, a @ b)
    with pytest.raises(assay.InputError, match=r"b has shape \[1, 2\], but must be \[inner, col"):
        assay.reference.run("matmul", a=a, b=a, sign="plus")


def test_an_integer_output_must_be_exact():
    register(
        "count",
        outputs={"c": "int32[rows]"},
        options={"offset": [0, 2]},
        reference=lambda round, a, b, offset: (a > 0).sum(1) + offset,
    )
    assert check(lambda a, b, offset: (a > 0).sum(1, "int32") + len(range(offset)), op="count")
    (failure,) = check(lambda a, b, offset: (a > 0).sum(1, "int32"), op="count").failures
    assert "wrong where nothing is rounded" in failure.summary


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "delta.prefill"}, "is built in"),
        ({"families": {"../up": generate}}, "'../up' is no name"),
        ({"kinds": {"a": "loud"}}, '"loud" is no kind'),
        ({"kinds": {"z": "gain"}}, "kinds names z"),
        ({"outputs": {"c": "[rows, cols]"}}, "c has the axis cols, which is no size"),
        ({"outputs": {"c": "rows, columns"}}, "write it as"),
        ({"outputs": {"a": "[rows]"}}, "the name a is taken"),
        ({"inputs": {"a": "[rows, inner]"}}, "no input has the axis columns"),
        ({"sizes": {"rows": [0]}}, "the size rows cannot be 0"),
        ({"sizes": {"rows": 4}}, "rows needs a list of values"),
        ({"independent": ["heads"]}, "independent names heads"),
        ({"dtypes": ["fp8"]}, "dtypes has fp8"),
        ({"reference": None}, "must be a function"),
    ],
)
def test_names_a_bad_description(change, cause):
    with pytest.raises(assay.InputError, match=cause):
        register(**change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reference": lambda round, **x: 1 / 0}, "the reference raised ZeroDivisionError"),
        ({"reference": lambda round, **x: np.zeros(3)}, "the reference gave c the shape"),
        ({"families": {"few": lambda rng, **x: {}}}, "the family few gave no a"),
        ({"families": {"none": lambda rng, **x: None}}, r"returned NoneType, not \(a, b\)"),
    ],
)
def test_a_fault_in_the_users_functions_is_not_the_kernels(change, cause):
    register(**change)
    with pytest.raises(assay.InputError, match=cause):
        check(in_sequence)


def test_the_kda_example_passes_a_chunked_kernel():
    report = assay.check(f"{KDA}:chunked", op="kda", strict=True)
    assert report, str(report)


def test_the_kda_examples_forms_agree():
    kda = runpy.run_path(str(KDA))
    inputs = kda["generate"](np.random.default_rng(0), 37, 2, 5, 3, decay=(0.5, 1))
    forms = [kda[form](assay.Rounding(), **inputs) for form in ("by_tokens", "in_chunks")]
    for first, second in zip(*forms, strict=True):
        np.testing.assert_allclose(first, second, rtol=0, atol=1e-13)


def test_a_campaign_keeps_to_the_sizes_and_rounds_each_call_by_its_type(command):
    words = ["--op", "kda", "--count", "100", "--family", "slow-decay", "--in-process"]
    run = command("fuzz", f"{KDA}:chunked", *words)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_command_finds_the_overflow_in_the_kda_example_and_replays_it(command):
    flags = ["--op", "kda", "--family", "slow-decay", "--family", "strong-decay", "--verbose"]
    run = command("check", f"{KDA}:factored", *flags)
    assert run.returncode == 1, run.stderr
    assert "slow-decay         ok" in run.stdout
    assert "FAIL kda  strong-decay" in run.stdout
    assert "is not finite" in run.stdout
    assert "with value_dim=4" not in run.stdout
    replay = next(line for line in run.stdout.splitlines() if "assay replay" in line)
    assert command(*shlex.split(replay)[1:], "--in-process").returncode == 1


def test_a_plugin_gets_an_operation_from_the_environment(command, monkeypatch):
    Path("twice.py").write_text(
        "import assay\n"
        "assay.register('twice', sizes={'n': [1, 9]}, inputs={'x': 'fp32[n]'},\n"
        "    outputs={'y': 'fp32[n]'}, families={'normal': lambda rng, n: rng.normal(size=n)},\n"
        "    reference=lambda round, x: 2 * x)\n"
    )
    Path("twice.c").write_text(
        r"""#include "plugin.h"
        static assay_status run(void* context, const assay_call* call) {
          const assay_tensor *x = assay_find_tensor(call, "x"), *y = assay_find_tensor(call, "y");
          for (int i = 0; i < x->shape[0]; ++i) ((float*)y->data)[i] = 2 * ((float*)x->data)[i];
          return ASSAY_OK;
        }
        static const assay_kernel kernel = {"twice", "{\"op\": \"twice\"}", run};
        static const assay_plugin plugin = {ASSAY_PLUGIN_VERSION, &kernel, 1};
        const assay_plugin* assay_plugin_entry(void) { return &plugin; }"""
    )
    flags = ["-shared", "-fPIC", f"-I{ROOT / 'core'}"]
    subprocess.run(["cc", *flags, "twice.c", "-o", "twice.so"], check=True)
    monkeypatch.setenv("ASSAY_IMPORT", "twice.py")
    run = command("check", "twice.so", "--verbose")
    assert "normal             ok" in run.stdout, run.stderr
    assert "strides            FAIL" in run.stdout
    assert command("check", "twice.so", "--domain", "layout=contiguous").returncode == 0
