"""CuPy's, JAX's and PyTorch's arrays on a GPU, and the streams that they are used on."""

import os

import assay
import numpy as np
import pytest
import torch
from numpy_kernels import DECLARATION, prefill

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="GPU TESTS SKIPPED: there is no GPU"),
    pytest.mark.filterwarnings("error::DeprecationWarning:assay._target"),
]
SMALL = {"lengths": 3, "key_dim": 4, "value_dim": 4, "key_heads": 2}
SWIGLU = {"op": "ncp.swiglu", "precision": "fp32"}
CYCLES_PER_MILLISECOND = 2_000_000


class WithTorch:
    name = "torch"

    def __init__(self):
        self.xp = torch

    def stream(self):
        return torch.cuda.stream(torch.cuda.Stream())

    def current_stream(self):
        return torch.cuda.current_stream().cuda_stream

    def stall(self, milliseconds):
        torch.cuda._sleep(milliseconds * CYCLES_PER_MILLISECOND)

    def upload(self, array):
        return torch.from_numpy(array).cuda()


class WithCuPy:
    name = "cupy"

    def __init__(self):
        self.xp = pytest.importorskip("cupy", reason="GPU TESTS SKIPPED: there is no CuPy")
        spin = "for (long long start = clock64(); clock64() - start < cycles;) {}"
        source = f'extern "C" __global__ void spin(long long cycles) {{ {spin} }}'
        self._spin = self.xp.RawKernel(source, "spin")

    def stream(self):
        return self.xp.cuda.Stream(non_blocking=True)

    def current_stream(self):
        return self.xp.cuda.get_current_stream().ptr

    def stall(self, milliseconds):
        self._spin((1,), (1,), (np.int64(milliseconds * CYCLES_PER_MILLISECOND),))

    def upload(self, array):
        return self.xp.asarray(array)


@pytest.fixture(params=[WithTorch, WithCuPy])
def library(request):
    return request.param()


@pytest.fixture
def cupy():
    return WithCuPy().xp


@pytest.fixture
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax", reason="GPU TESTS SKIPPED: there is no JAX")
    if jax.default_backend() != "gpu":
        pytest.skip("GPU TESTS SKIPPED: this JAX has no GPU backend")
    return jax


def swiglu(xp, gate, up):
    return gate / (1 + xp.exp(-gate)) * up


def small_prefill(**changes):
    return DECLARATION | {"domain": DECLARATION["domain"] | SMALL | {"dtype": "fp32"}} | changes


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_cupy_gets_views_of_each_type(cupy, dtype):
    seen = set()

    def kernel(gate, up):
        seen.add((type(gate), gate.dtype.itemsize, gate.flags.c_contiguous))
        return swiglu(cupy, gate.astype("float32"), up.astype("float32"))

    declared = {"arrays": "cupy", "device": "cuda", "domain": {"dtype": dtype}}
    report = assay.check(kernel, **SWIGLU, **declared, families=["ordinary", "views"])
    assert report, str(report)
    size = 4 if dtype == "fp32" else 2
    assert seen == {(cupy.ndarray, size, True), (cupy.ndarray, size, False)}


def test_cupy_runs_the_delta_rule_and_its_inputs_are_guarded(cupy):
    def scribbles(g, **rest):
        results = prefill(g=g, xp=cupy, **rest)
        g += 1
        return results

    declared = small_prefill(arrays="cupy", device="cuda", families="ordinary")
    report = assay.check(lambda **given: prefill(xp=cupy, **given), **declared)
    assert report, str(report)
    assert "changed its input g" in assay.check(scribbles, **declared).failures[0].summary


def test_cupy_takes_tensors_of_no_tokens(cupy):
    def pool(hidden, cu_seqlens, span):
        return hidden

    domain = {"dtype": "fp32", "span": 1, "lengths": 0}
    report = assay.check(
        pool, op="ncp.pool", arrays="cupy", device="cuda", domain=domain, families="packed"
    )
    assert not report.failures, str(report)
    assert sum(x["passed"] + x["inconclusive"] for x in report.details["families"]) > 0


def test_a_function_works_on_the_checkers_stream_and_is_waited_for(library):
    streams = set()

    def kernel(gate, up):
        streams.add(library.current_stream())
        library.stall(5)
        return swiglu(library.xp, gate, up)

    outside = library.current_stream()
    declared = {"arrays": library.name, "device": "cuda", "domain": {"dtype": "fp32"}}
    report = assay.check(kernel, **SWIGLU, **declared, families="ordinary")
    assert report, str(report)
    assert streams
    assert outside not in streams
    assert library.current_stream() == outside


def test_assert_close_reads_after_the_work_on_the_callers_stream(library):
    inputs = dict(zip(("gate", "up"), np.random.default_rng(0).random((2, 4, 8), "f"), strict=True))
    right = library.upload(swiglu(np, **inputs))

    def written_late():
        out = right * 0
        out += right * 0  # Loading a kernel may wait for the whole device, so that comes first.
        torch.cuda.synchronize()
        library.stall(500)
        out += right
        return out

    with library.stream():
        assay.assert_close("ncp.swiglu", inputs, written_late(), precision="fp32")
    # From another stream the zeros are still there, so the above did have to wait.
    side = library.stream()
    with side:
        out = written_late()
    with pytest.raises(AssertionError, match="rounding explains"):
        assay.assert_close("ncp.swiglu", inputs, out, precision="fp32")
    torch.cuda.synchronize()


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_jax_computes_on_the_gpu(jax, dtype):
    platforms = set()

    def kernel(q, **rest):
        with jax.default_matmul_precision("highest"):
            o, final_state = prefill(q=q, xp=jax.numpy, **rest)
        platforms.update(device.platform for x in (q, o) for device in x.devices())
        return o, final_state

    declared = small_prefill(arrays="jax", families="ordinary")
    declared["domain"]["dtype"] = dtype
    report = assay.check(kernel, **declared)
    assert report, str(report)
    assert platforms == {"gpu"}


def test_assert_close_takes_jaxs_arrays_from_the_gpu(jax):
    gate, up = jax.numpy.asarray(np.random.default_rng(0).random((2, 4, 8), "f"), "bfloat16")
    out = swiglu(jax.numpy, gate.astype("float32"), up.astype("float32")).astype("bfloat16")
    assay.assert_close("ncp.swiglu", {"gate": gate, "up": up}, out, precision="fp32")
    with pytest.raises(AssertionError, match="rounding explains"):
        assay.assert_close("ncp.swiglu", {"gate": up, "up": gate}, out, precision="fp32")
