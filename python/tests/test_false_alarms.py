"""PyTorch's own ways to compute each operation must pass, on many seeds."""

import assay
import numpy as np
import pytest
import pytorch_ways
import torch
from assay._check import Kernel
from torch.nn import functional
from torch_kernels import token_loop
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

SEEDS = range(20)


def decode_step(pool, slots, **call):
    o, states = token_loop(**call, initial_state=pool[slots.long()].float())
    return o, pool.index_copy(0, slots.long(), states.to(pool.dtype))


SMALL = {
    "sequences": {"max": 1000},
    "key_dim": {"max": 16},
    "value_dim": {"max": 16},
    "tokens": {"min": 1, "max": 130},
}
PLAIN_STEP = {
    **dict.fromkeys(["raw_gates", "fresh", "speculative"], False),
    "padding": "none",
    "packed": True,
}
TRANSFORMERS = {"like": "transformers", "domain": SMALL}
WAYS = pytorch_ways.ncp_ways() | {
    "prefill-chunked": (qwen.torch_chunk_gated_delta_rule, TRANSFORMERS),
    "prefill-recurrent": (qwen.torch_recurrent_gated_delta_rule, TRANSFORMERS),
    "backward-chunked": (
        qwen.torch_chunk_gated_delta_rule,
        TRANSFORMERS | {"op": "delta.backward"},
    ),
    "decode-loop": (decode_step, {"op": "delta.decode", "domain": SMALL | PLAIN_STEP}),
}


def share_of(families, seed):
    """Values decide a false alarm, so those families run on every seed. The rest take turns."""
    of_values = {"amplitudes", "overflow", "outliers", "offset", "negative", "masked", "ties"}
    of_values |= {"strong-decay", "resets", "parameters"}
    others = [name for name in families if name not in of_values]
    turn = others[seed :: len(SEEDS)] or ["ordinary"]
    return [name for name in families if name in of_values] + turn


@pytest.mark.parametrize("way", WAYS)
def test_pytorch_passes(way):
    kernel, declared = WAYS[way]
    families = Kernel(kernel, declared).families()
    # A long axis takes seconds, so those run where PyTorch has a kernel of its own for long sums.
    if not way.endswith(("functional", "fused")) and not way.startswith("cross_entropy"):
        families = [name for name in families if not name.startswith("stretch-")]
    judged = inconclusive = 0
    for seed in SEEDS:
        chosen = share_of(families, seed)
        report = assay.check(kernel, seed=seed, families=chosen, failures=None, **declared)
        assert report.passed, report
        judged += sum(family["passed"] for family in report.details["families"])
        inconclusive += sum(family["inconclusive"] for family in report.details["families"])
    assert judged > 2 * inconclusive


def test_pytorchs_layer_norm_on_a_cpu_fails_in_bf16_since_it_saves_its_statistics_so():
    x = torch.ones(2, 8, dtype=torch.bfloat16)
    _, mean, inverse = torch.native_layer_norm(x, [8], x[0], x[0], 1e-6)
    assert mean.dtype == inverse.dtype == torch.bfloat16
    kernel, _ = WAYS["layer_norm_backward-functional"]
    declared = {"op": "ncp.layer_norm_backward", "domain": {"dtype": "bf16"}}
    assert assay.check(kernel, families="offset", **declared).status == "failed"


def test_a_registered_reference_leaves_room_where_its_terms_cancel():
    def reference(round, x, d_out):
        centred = x - x.mean(-1, keepdims=True)
        inverse = round.rsqrt(np.square(centred).mean(-1, keepdims=True) + 1e-6)
        unit = centred * inverse
        along = (d_out * unit).mean(-1, keepdims=True)
        return inverse * (d_out - d_out.mean(-1, keepdims=True) - unit * along)

    def kernel(x, d_out):
        out = functional.layer_norm(x.requires_grad_(), x.shape[1:], eps=1e-6)
        return torch.autograd.grad(out, x, d_out)

    assay.register(
        "centring",
        sizes={"rows": [1, 9], "width": [1, 2, 33]},
        inputs={"x": "[rows, width]", "d_out": "[rows, width]"},
        outputs={"d_x": "[rows, width]"},
        families={
            "normal": lambda rng, rows, width: tuple(rng.normal(size=(2, rows, width))),
        },
        reference=reference,
        dtypes=["fp32"],
    )
    for seed in range(5):
        report = assay.check(kernel, op="centring", seed=seed)
        assert report.passed, report
    assert not assay.check(lambda x, d_out: kernel(x, d_out)[0] + 0.01, op="centring").passed


def test_the_gradient_of_a_spelled_out_product_may_round_its_operands():
    """As FLA's gated linear attention does for the initial state's gradient."""

    def reference(q, g, state):
        rows = []
        for query, gate in zip(q.float(), g, strict=True):
            state = state * gate.exp()[:, None]
            rows.append((query[:, None] * state).sum(0))
        return torch.stack(rows).to(q.dtype)

    def kernel(q, g, state):
        return ((q.float() * g.cumsum(0).exp()).to(q.dtype).float() @ state).to(q.dtype)

    def example():
        q = torch.randn(20, 16, dtype=torch.bfloat16)
        return q, -torch.rand(20, 16) / 8, torch.randn(16, 24, requires_grad=True)

    report = assay.check(
        kernel, reference=reference, example=example, families=["example"], precision="tensor-core"
    )
    assert report.passed, report


def test_attention_may_find_its_weights_again_from_a_rounded_log_sum():
    """As flash attention does. On scores in the millions, they are then off by a factor."""

    class Attention(torch.autograd.Function):
        @staticmethod
        def forward(context, scores, v):
            context.save_for_backward(scores, scores.logsumexp(-1, True))
            return scores.softmax(-1) @ v

        @staticmethod
        def backward(context, d_out):
            scores, log_sum = context.saved_tensors
            in_base_2 = scores.double() * 1.4426950408889634 - (log_sum * 1.442695).double()
            return None, in_base_2.float().exp2().T @ d_out

    def example():
        return torch.randn(7, 4), torch.randn(9, 4), torch.randn(9, 5, requires_grad=True)

    report = assay.check(
        lambda q, k, v: Attention.apply(q @ k.T, v),
        reference=lambda q, k, v: (q @ k.T).softmax(-1) @ v,
        example=example,
        families=["ordinary", "outliers", "overflow"],
    )
    assert report.passed, report


@pytest.mark.parametrize(("roundoffs", "passes"), [(1, True), (1000, False)])
def test_a_gates_gradient_of_zero_may_be_what_is_left_of_cancelled_products(roundoffs, passes):
    """As in FLA's RWKV-6, whose last gate reaches no output."""

    def reference(q, k, g):
        state, rows = torch.zeros_like(k[0]), []
        for query, key, gate in zip(q, k, g, strict=True):
            rows.append(query * (state + key))
            state = state * gate.exp() + key
        return torch.stack(rows)

    def kernel(q, k, g):
        out = reference(q, k, g)
        left = roundoffs * 2.0**-24 * out.detach() * (g - g.detach())
        return out + left

    def example():
        q, k = (torch.randn(20, 16, requires_grad=True) for _ in "qk")
        return q, k, (-torch.rand(20, 16) / 8).requires_grad_()

    report = assay.check(kernel, reference=reference, example=example, families=["tails"])
    assert report.passed == passes, report


def test_a_strictly_triangular_input_keeps_its_diagonal_of_zeros():
    def by_solver(a):
        identity = torch.eye(len(a))
        return torch.linalg.solve_triangular(identity + a, identity, upper=False)

    def row_by_row(a):
        inverse = -a.clone()
        for row in inverse[1:]:
            row += row @ inverse
        return inverse + torch.eye(len(a))

    example = ((0.2 * torch.randn(16, 16)).tril(-1),)
    report = assay.check(row_by_row, reference=by_solver, example=example, families="ordinary")
    assert report.passed, report


def test_a_scan_from_the_end_may_be_the_total_less_a_scan_from_the_start():
    """As in FLA's reversed sums of gates."""
    report = assay.check(
        lambda x: x.sum(0) - x.cumsum(0) + x,
        reference=lambda x: x.flip(0).cumsum(0).flip(0),
        example=(torch.randn(20, 3),),
        families=["amplitudes", "outliers"],
    )
    assert report.passed, report


def test_an_outer_product_with_a_length_of_one_may_round_its_operands():
    def reference(k, v, g):
        state = torch.zeros(k.shape[1], v.shape[1])
        for key, value, gate in zip(k.float(), v.float(), g, strict=True):
            state = state * gate.exp() + key[:, None] * value[None, :]
        return state

    def kernel(k, v, g):
        return k.float().T @ (v * (g.sum() - g.cumsum(0)).exp()[:, None]).to(v.dtype).float()

    example = (torch.randn(20, 16).bfloat16(), torch.randn(20, 8).bfloat16(), -torch.rand(20) / 8)
    report = assay.check(
        kernel, reference=reference, example=example, families="ordinary", sizes={"k1": [1, 16]}
    )
    assert report.passed, report


# The squares of such products leave fp32's range, one way or the other.
@pytest.mark.parametrize("scale", [1, 2.0**80, 2.0**-80])
def test_a_gates_gradient_may_be_the_difference_of_two_rounded_products(scale):
    """As in FLA's DPLR rule, which stores a·da in bf16 and subtracts it again."""

    def reference(q, k, g):
        state, rows = torch.zeros(k.shape[1], k.shape[1]), []
        for query, key, gate in zip(q.float(), k.float(), g, strict=True):
            state = state * gate.exp()[:, None] + key[:, None] * key[None, :]
            rows.append((query[:, None] * state).sum(0))
        return (scale * torch.stack(rows)).to(q.dtype)

    def kernel(q, k, g):
        # The later view's hook runs first.
        g, q, left = g.view_as(g), q.view_as(q), torch.zeros_like(g)

        def keep(d_q):
            product = q.detach().float() * d_q.float()
            left.copy_(product.bfloat16().float() - product)

        q.register_hook(keep)
        g.register_hook(lambda d_g: d_g + left)
        return reference(q, k, g)

    def example():
        q, k = (torch.randn(20, 16).bfloat16().requires_grad_() for _ in "qk")
        return q, k, (-torch.rand(20, 16) / 8).requires_grad_()

    report = assay.check(kernel, reference=reference, example=example, families="tails")
    assert report.passed, report


@pytest.mark.parametrize(("scale", "passes"), [(1, True), (0.95, False)])
def test_a_scan_may_take_its_gates_gradient_from_its_rounded_output(scale, passes):
    """As FLA's HGRN does, whose output is its state."""

    def scan(x, g):
        states = [torch.zeros(x.shape[1])]
        for row, gate in zip(x.float(), g, strict=True):
            states.append(states[-1] * gate.exp() + row)
        return torch.stack(states[1:]).to(x.dtype)

    class Scan(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, g):
            ctx.save_for_backward(out := scan(x, g), g)
            return out

        @staticmethod
        def backward(ctx, upstream):
            out, g = ctx.saved_tensors
            d_x = scan(upstream.float().flip(0), g.roll(-1, 0).flip(0)).flip(0)
            before = functional.pad(out.float(), (0, 0, 1, -1))
            return d_x.to(out.dtype), scale * d_x * before * g.exp()

    example = torch.randn(12, 32).bfloat16().requires_grad_(), -torch.rand(12, 32).requires_grad_()
    report = assay.check(
        Scan.apply, reference=scan, example=example, families="ordinary", failures=None
    )
    assert report.passed == passes, report


@pytest.mark.parametrize(("scale", "passes"), [(1, True), (0.95, False)])
def test_a_norm_may_save_its_rounded_output_in_place_of_its_input(scale, passes):
    """As FLA's l2norm does. On one channel the gradient cancels, and only that rounding is left."""

    def inverse_norm(x):
        return (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()

    def reference(x):
        wide = x.float()
        return (wide * inverse_norm(wide)).to(x.dtype)

    class Normalise(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(out := reference(x), inverse_norm(x.float()))
            return out

        @staticmethod
        def backward(ctx, upstream):
            out, inverse, g = (x.float() for x in (*ctx.saved_tensors, upstream))
            return (scale * inverse * (g - out * (g * out).sum(-1, keepdim=True))).half()

    example = (torch.randn(9, 64).half().requires_grad_(),)
    report = assay.check(
        Normalise.apply, reference=reference, example=example, families="tails", failures=None
    )
    assert report.passed == passes, report
