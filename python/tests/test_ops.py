"""The PyTorch operators: on the CPU, and on a GPU if there is one."""

from functools import partial

import assay
import pytest
import torch
from assay import ops
from torch.fx.experimental.proxy_tensor import make_fx

NO_GPU = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="GPU TESTS SKIPPED: there is no GPU"
)
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])


def stream(device, tokens=70, updates=2):
    torch.manual_seed(0)
    rows = tokens * updates
    q, k, v = (
        torch.randn(shape, device=device).bfloat16()
        for shape in [(tokens, 1, 64), (rows, 1, 64), (rows, 2, 64)]
    )
    return q, k, v, -0.1 * torch.rand(tokens, 2, device=device), torch.rand(rows, 2, device=device)


def leaves(device):
    return [x.requires_grad_() for x in (*stream(device), torch.randn(2, 2, 64, 64, device=device))]


def loss_of(q, k, v, g, beta, state):
    batched = [x.unflatten(0, (2, -1)) for x in (q, k, v, g, beta)]
    o, final_state = ops.delta_product(*batched, initial_state=state, l2norm=True)
    return o.float().sum() + final_state.square().sum()


@on_each_device
@pytest.mark.parametrize("op", ["delta.prefill", "delta.backward"])
def test_the_product_passes_the_check_through_flas_signatures(device, op):
    families = ["options", "head-groups", "updates", "strides", "empty"]
    for function, like in [
        (ops.chunk_gated_delta_rule, "fla"),
        (ops.chunk_gated_delta_product, "fla-product"),
    ]:
        report = assay.check(
            function, op=op, like=like, device=device, families=families, domain={"tokens": None}
        )
        assert report, str(report)


@on_each_device
def test_the_decode_step_passes_the_check(device):
    def by_name(q, k, v, pool, slots, beta=None, g=None, a=None, b=None, **rest):
        return ops.delta_decode(
            q, k, v, g if a is None else a, beta if b is None else b, pool, slots, **rest
        )

    report = assay.check(by_name, op="delta.decode", precision="fp32", device=device, strict=True)
    assert report, str(report)


@on_each_device
@pytest.mark.parametrize("compiled", [False, True])
def test_decode_steps_have_the_gradients_of_one_product(device, compiled):
    q, k, v, a, b = (x.float().requires_grad_() for x in stream(device, 6, 1))
    rates, biases = (torch.randn(2, device=device, requires_grad=True) for _ in range(2))
    first = torch.randn(3, 2, 64, 64, device=device, requires_grad=True)
    slots, upstream = torch.tensor([2, -1, 0], device=device), torch.randn(6, 2, 64, device=device)
    inputs = (q, k, v, a, b, rates, biases, first)

    def two_steps(q, k, v, a, b, rates, biases, first):
        pool, raw = first.clone(), {"A_log": rates, "dt_bias": biases, "l2norm": True}
        steps = [[x[t::2] for x in (q, k, v, a, b)] for t in range(2)]
        o = torch.stack([ops.delta_decode(*x, pool, slots, **raw) for x in steps], 1)
        return o.flatten(0, 1), pool

    run = torch.compile(two_steps, fullgraph=True, backend="aot_eager") if compiled else two_steps
    o, pool = run(*inputs)
    with torch.no_grad():
        torch.testing.assert_close((o, pool), two_steps(*inputs), rtol=0, atol=0)
    found = torch.autograd.grad((o * upstream).sum() + pool.square().sum(), inputs)

    g = -rates.exp() * torch.nn.functional.softplus(a + biases)
    used = [x.unflatten(0, (3, 2))[::2] for x in (q, k, v, g, b.sigmoid(), upstream)]
    o, states = ops.delta_product(*used[:5], initial_state=first[[2, 0]], l2norm=True)
    loss = (o * used[5]).sum() + states.square().sum() + first[1].square().sum()
    torch.testing.assert_close(found, torch.autograd.grad(loss, inputs), rtol=1e-3, atol=1e-3)


def test_a_pool_that_needs_no_gradient_stays_out_of_the_graph():
    q, *rest = stream("cpu", 3)
    pool, offsets = torch.full((2, 2, 64, 64), torch.nan), torch.tensor([0, 2, 3])
    lists = {"cu_seqlens": offsets, "fresh": torch.tensor([True, False])}
    o = ops.delta_decode(q.requires_grad_(), *rest, pool, torch.tensor([1, -1]), **lists)
    o.sum().backward()
    assert not pool.requires_grad
    assert q.grad.isfinite().all()
    assert q.grad.flatten(1).any(1).tolist() == [True, True, False]


@on_each_device
def test_each_operator_passes_opcheck(device):
    q, k, v, g, beta, state = leaves(device)
    offsets = torch.tensor([0, 3, 70], device=device)
    forward = (q, k, v, beta, g, state, offsets, 2, 0.125, True)
    torch.library.opcheck(torch.ops.assay.delta_prefill, (*forward, "", None, None, False))
    torch.library.opcheck(
        torch.ops.assay.delta_prefill,
        (q, k, v, beta, None, None, None, 2, 0.125, True, "-precise", None, None, False),
    )
    with torch.no_grad():
        plain = [x.detach() if torch.is_tensor(x) else x for x in forward]
        torch.library.opcheck(torch.ops.assay.delta_backward, (*plain, "", v[:70].detach(), None))
        slots = torch.tensor([1, 0], device=device)
        torch.library.opcheck(
            torch.ops.assay.delta_decode,
            (*stream(device, 2), state.detach(), slots, *[None] * 5, 0.125, True, False),
        )


@on_each_device
def test_compiles_into_one_graph_with_the_same_results(device):
    # Inductor would spend half a minute on a CPU compiling the sums around the operators.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = partial(torch.compile, fullgraph=True, backend=backend)
    inputs = leaves(device)
    expected = torch.autograd.grad(loss_of(*inputs), inputs)
    torch.testing.assert_close(torch.autograd.grad(compiled(loss_of)(*inputs), inputs), expected)

    pools = [torch.ones(3, 2, 64, 64, device=device) for _ in range(2)]
    slots = torch.tensor([2, -1], device=device)
    outputs = [
        f(*stream(device, 2), pool, slots, l2norm=True)
        for f, pool in zip((ops.delta_decode, compiled(ops.delta_decode)), pools, strict=True)
    ]
    assert torch.equal(*outputs)
    assert torch.equal(*pools)
    assert pools[1][2].ne(1).any()


@NO_GPU
def test_replays_from_a_cuda_graph():
    inputs = leaves("cuda")
    token, pool, slots = (
        stream("cuda", 1),
        torch.zeros(1, 2, 64, 64, device="cuda"),
        torch.zeros(1, dtype=torch.int32, device="cuda"),
    )

    def run():
        return *torch.autograd.grad(loss_of(*inputs), inputs), ops.delta_decode(
            *token, pool, slots, l2norm=True
        )

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = run()
    for x in (inputs[2], token[2]):
        x.data.mul_(3)
    graph.replay()
    pool.zero_()
    torch.testing.assert_close(captured, run(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"k": torch.zeros(6, 1, 32).bfloat16()},
            r"k has shape \[6, 1, 32\], but must be \[6, 1, 64\]",
        ),
        ({"q": torch.zeros(3, 1, 64)}, "q has type torch.float32"),
        ({"q": torch.zeros(4, 1, 64).bfloat16()}, "no positive multiple"),
        ({"g": torch.zeros(6, 2)}, "g has shape"),
        ({"initial_state": torch.zeros(2, 2, 64, 64)}, "initial_state has shape"),
        ({"cu_seqlens": torch.tensor([0.0, 3.0])}, "cu_seqlens has type"),
    ],
)
def test_names_the_tensor_and_the_cause(change, message):
    arguments = dict(zip(("q", "k", "v", "g", "beta"), stream("cpu", 3), strict=True))
    with pytest.raises(assay.InputError, match=message):
        ops.delta_product(**arguments | change)


def test_a_step_tells_autograd_that_the_pool_has_changed():
    pool, weight = torch.ones(2, 2, 64, 64), torch.ones(1, requires_grad=True)
    loss = (weight * pool).sum()
    ops.delta_decode(*stream("cpu", 2), pool, torch.tensor([0, 1]))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        ops.delta_decode(*stream("cpu", 2), pool.clone(), torch.tensor([0, 1]))


def test_a_call_that_is_traced_goes_through_the_operator():
    traced = make_fx(lambda *tensors: ops.delta_product(*tensors))(*stream("cpu", 3))
    assert "assay.delta_prefill" in traced.code
    o, _ = ops.delta_product(*(x.to("meta") for x in stream("cpu", 3)))
    assert o.shape == (3, 2, 64)


@pytest.mark.parametrize("mode", ["batch_invariant", "precise"])
def test_a_mode_that_cuts_no_sequence_cuts_none_for_its_gradients(mode, monkeypatch):
    launch, kernels = ops._product.launch, []

    def recording(kernel, *rest):
        kernels.append(kernel)
        launch(kernel, *rest)

    monkeypatch.setattr(ops._product, "launch", recording)
    o, _ = ops.delta_product(*leaves("cpu")[:5], l2norm=True, **{mode: True})
    o.sum().backward()
    assert kernels[-1] == "delta-backward-invariant"
