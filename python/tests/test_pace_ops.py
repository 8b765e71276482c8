"""PACE's PyTorch operators: on the CPU, and on a GPU if there is one."""

from functools import partial

import assay
import numpy as np
import pytest
import torch
from assay import ops

NO_GPU = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="GPU TESTS SKIPPED: there is no GPU"
)
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
MIXED = {"grid": "affine", "group": 32, "wide": np.array([False, True])}


def mixed_format(device):
    return ops.PaceFormat("pace-4-8", key_heads=1, value_heads=2, wide_heads=[1], device=device)


def stream(device, tokens):
    torch.manual_seed(tokens)
    q, k, v = (torch.randn(tokens, heads, 128, device=device).bfloat16() for heads in (1, 1, 2))
    g, beta = torch.rand(2, tokens, 2, device=device)
    return q, k, v, -0.1 * g, beta


@on_each_device
def test_the_round_trip_is_the_references(device):
    form = mixed_format(device)
    states = torch.randn(3, 2, 128, 128, device=device)
    found = ops.pace_dequantize(ops.pace_quantize(states, form), form)
    expected = assay.reference.run("pace.quantize", state=states, **MIXED)["dequantized"]
    np.testing.assert_array_equal(found.cpu(), expected)


@on_each_device
def test_prefill_and_then_decode_pass_the_verdict_step_by_step(device):
    form = mixed_format(device)
    pool, slots = form.new_pool(3), torch.tensor([2, 0], device=device)
    offsets = torch.tensor([0, 9, 70], device=device)
    options = MIXED | {"key_bits": 4, "value_bits": 16, "l2norm": True, "slots": slots}

    def judge(op, tokens, run, **more):
        inputs = dict(zip(("q", "k", "v", "g", "beta"), tokens, strict=True)) | options | more
        before = pool.clone()
        o = run(*tokens, pool, slots, form, l2norm=True, **more)
        assay.assert_close(
            op,
            inputs | {"pool": before},
            {"o": o, "pool": pool},
            precision="tensor-core" if more else "fp32",
            conventions={"layout": "packed"},
        )

    judge("pace.prefill", stream(device, 70), ops.pace_prefill, cu_seqlens=offsets)
    prefilled = pool[:, : form.state_bytes].clone()
    for step in range(8):
        assert torch.equal(pool[:, : form.state_bytes], prefilled)
        judge("pace.decode", [x[step::8] for x in stream(device, 16)], ops.pace_decode)
    assert not torch.equal(pool[:, : form.state_bytes], prefilled)
    assert not pool[1].any()


@on_each_device
def test_a_step_computes_raw_gates(device):
    form, slots = mixed_format(device), torch.tensor([1, 0], device=device)
    rates, biases = torch.randn(2, 2, device=device)
    pools = [form.new_pool(2) for _ in range(2)]
    for step in range(5):
        q, k, v, *_ = (x[step : step + 2] for x in stream(device, 6))
        a, b = torch.randn(2, 2, 2, device=device).bfloat16()
        g = -rates.exp() * torch.nn.functional.softplus(a + biases)
        raw = {"A_log": rates, "dt_bias": biases, "double_beta": True}
        found = ops.pace_decode(q, k, v, a, b, pools[0], slots, form, l2norm=True, **raw)
        beta = 2 * b.float().sigmoid()
        expected = ops.pace_decode(q, k, v, g, beta, pools[1], slots, form, l2norm=True)
        assert (found - expected).norm() < 2**-8 * expected.norm()


@on_each_device
def test_a_batch_axis_stands_for_sequences_of_one_length(device):
    form, tokens = mixed_format(device), stream(device, 10)
    slots, offsets = torch.tensor([1, 0], device=device), torch.tensor([0, 5, 10], device=device)
    flat, batched, packed = (form.new_pool(2) for _ in range(3))
    run = partial(ops.pace_prefill, slots=slots, form=form, l2norm=True)
    o = run(*tokens, flat, cu_seqlens=offsets)
    assert torch.equal(run(*(x.unflatten(0, (2, 5)) for x in tokens), batched), o.view(2, 5, 2, -1))
    assert torch.equal(run(*(x[None] for x in tokens), packed, cu_seqlens=offsets), o[None])
    assert torch.equal(batched, flat)
    assert torch.equal(packed, flat)


@on_each_device
def test_each_operator_passes_opcheck_and_compiles(device):
    form = ops.PaceFormat("pace-4:period=2", key_heads=1, value_heads=2, device=device)
    options = [4, 64, 0, 0, 8, 8, 8, 2]
    states, slots = torch.randn(2, 2, 128, 128, device=device), torch.tensor([1, -1], device=device)
    packed = ops.pace_quantize(states, form)
    torch.library.opcheck(torch.ops.assay.pace_quantize, (states, None, options, form.state_bytes))
    torch.library.opcheck(torch.ops.assay.pace_dequantize, (packed, None, options, [2, 128, 128]))
    step = (*stream(device, 2), form.new_pool(2), slots, None, None, None, options, None, 1.0, True)
    torch.library.opcheck(torch.ops.assay.pace_advance, (*step, None, None, False))

    def serve(prompt, token, pool):
        ops.pace_prefill(*prompt, pool, slots[:1], form, l2norm=True)
        return ops.pace_decode(*token, pool, slots, form, l2norm=True)

    backend = "inductor" if device == "cuda" else "aot_eager"
    pools = [form.new_pool(2) for _ in range(2)]
    outputs = [
        f(stream(device, 5), stream(device, 2), pool)
        for f, pool in zip(
            (serve, torch.compile(serve, fullgraph=True, backend=backend)), pools, strict=True
        )
    ]
    assert torch.equal(*outputs)
    assert torch.equal(*pools)
    assert outputs[0][0].any()


@NO_GPU
def test_one_graph_serves_every_phase_of_the_period():
    form = mixed_format("cuda")
    token, slots = stream("cuda", 1), torch.zeros(1, dtype=torch.int32, device="cuda")
    replayed, eager = form.new_pool(1), form.new_pool(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        o = ops.pace_decode(*token, replayed, slots, form, l2norm=True)
    for _ in range(20):
        token[1].normal_()
        graph.replay()
        assert torch.equal(o, ops.pace_decode(*token, eager, slots, form, l2norm=True))
    assert torch.equal(replayed, eager)


@pytest.mark.parametrize(
    ("scheme", "wide_heads", "bits"),
    [("pace-4", [], 5.03), ("pace-4-8", range(8), 6.80), ("int4:period=32", [], 7.63)],
)
def test_a_pool_takes_the_schemes_resident_bits(scheme, wide_heads, bits):
    form = ops.PaceFormat(scheme, key_heads=16, value_heads=32, wide_heads=wide_heads, device="cpu")
    assert form.new_pool(1).nbytes * 8 / (32 * 128 * 128) == pytest.approx(bits, rel=0.02)


@pytest.mark.parametrize(
    ("scheme", "more", "message"),
    [
        ("pace-4", {"key_dim": 96}, "group size 64 does not divide the key axis"),
        ("pace-4-8", {"wide_heads": [3, 9]}, "head 9, but there are 4: was it chosen for another"),
        ("pace-4-8", {}, "needs wide_heads"),
        ("pace-4", {"wide_heads": [0]}, "has no wide_heads"),
        ("dsq", {}, "has no packed form"),
    ],
)
def test_a_format_names_what_is_wrong(scheme, more, message):
    with pytest.raises(assay.InputError, match=message):
        ops.PaceFormat(scheme, key_heads=2, value_heads=4, device="cpu", **more)


def test_refuses_another_formats_pool():
    pool = ops.PaceFormat("pace-4", key_heads=1, value_heads=2, device="cpu").new_pool(1)
    with pytest.raises(assay.InputError, match="pool has shape"):
        ops.pace_decode(*stream("cpu", 1), pool, torch.tensor([0]), mixed_format("cpu"))
