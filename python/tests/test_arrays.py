"""Functions on other arrays than PyTorch's."""

import assay
import jax
import numpy as np
import pytest
from numpy_kernels import DECLARATION, prefill


def test_numpy_gets_views_and_bf16_as_fp32():
    seen = set()

    def watched(q, **rest):
        seen.add((type(q), q.dtype.name, q.flags.c_contiguous))
        return prefill(q=q, **rest)

    for dtype in ("bf16", "fp16"):
        declaration = DECLARATION | {"domain": DECLARATION["domain"] | {"dtype": dtype}}
        report = assay.check(watched, **declaration, families="strides")
        assert report, str(report)
    assert {(np.ndarray, "float32", True), (np.ndarray, "float16", False)} <= seen


def test_numpy_inputs_are_guarded():
    def scribbles(g, **rest):
        results = prefill(g=g, **rest)
        g += 1
        return results

    report = assay.check(scribbles, **DECLARATION, families="tails")
    assert "changed its input g" in report.failures[0].summary


@pytest.mark.parametrize("op", ["delta.decode", "pace.dequantize", "pace.decode"])
def test_the_reference_passes_as_a_numpy_kernel_with_its_options_and_state(op):
    def kernel(**arguments):
        # What it computes with must be in the types that the case has.
        for name, x in arguments.items():
            if getattr(x, "dtype", None) == np.float32 and name in (
                "q",
                "k",
                "v",
                "keys",
                "values",
            ):
                arguments[name] = x.astype(jax.numpy.bfloat16)
        results = assay.reference.run(op, **arguments)
        types = {name: getattr(x, "dtype", None) for name, x in arguments.items()}
        return {name: x.astype(types.get(name, np.float32)) for name, x in results.items()}

    domain = {} if op == "pace.dequantize" else {"dtype": "bf16"}
    report = assay.check(kernel, op=op, arrays="numpy", families="ordinary", domain=domain)
    assert report, str(report)


def test_jax_gets_its_own_arrays_in_bf16():
    def kernel(q, **rest):
        assert isinstance(q, jax.Array)
        assert q.dtype == jax.numpy.bfloat16
        return prefill(q=q, xp=jax.numpy, **rest)

    small = {"dtype": "bf16", "lengths": 2, "key_dim": 4, "value_dim": 4, "key_heads": 1}
    declaration = DECLARATION | {"arrays": "jax", "domain": DECLARATION["domain"] | small}
    report = assay.check(kernel, **declaration, families="ordinary")
    assert report, str(report)


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({"op": "delta.prefill", "arrays": "tensorflow"}, "unknown kind of arrays"),
        ({"like": "transformers", "arrays": "jax"}, "the preset transformers needs PyTorch"),
        ({"op": "delta.backward", "arrays": "numpy"}, "autograd needs PyTorch"),
        ({"op": "delta.prefill", "arrays": "numpy", "device": "cuda"}, "declare the device cpu"),
        ({"op": "delta.prefill", "arrays": "cupy"}, "needs the device cuda"),
    ],
)
def test_names_arrays_that_cannot_work(declaration, cause):
    with pytest.raises(assay.InputError, match=cause):
        assay.check(prefill, **declaration)
