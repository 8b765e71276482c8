"""The presets of delta.decode, on stand-ins with each library's signature and padding."""

from itertools import pairwise

import assay
import pytest
import torch
import torch_kernels

FAMILIES = ["ordinary", "tokens", "slots", "padding", "rollback", "raw-gates", "options"]


def step(state, q, k, v, g, beta, scale, l2norm):
    """One token on a V × K state."""
    start = state.float().mT[None]
    o, after = torch_kernels.token_loop(
        q[None], k[None], v[None], beta[None], g[None], start, None, scale, l2norm
    )
    return o[0], after[0].mT


def gates(a, b, A_log, dt_bias):
    return -A_log.exp() * torch.nn.functional.softplus(a.float() + dt_bias), b.float().sigmoid()


def vllm(
    q,
    k,
    v,
    g,
    beta,
    scale,
    initial_state,
    inplace_final_state,
    cu_seqlens,
    ssm_state_indices,
    use_qk_l2norm_in_kernel,
    num_accepted_tokens=None,
):
    assert inplace_final_state
    o = torch.full_like(v, torch.nan)
    table = ssm_state_indices.view(len(cu_seqlens) - 1, -1)
    for i, (begin, end) in enumerate(pairwise(cu_seqlens.tolist())):
        slot = table[i, 0 if num_accepted_tokens is None else num_accepted_tokens[i] - 1]
        state = initial_state[slot]
        for t in range(begin, end if slot > 0 else begin):
            o[0, t], state = step(
                state, *(x[0, t] for x in (q, k, v, g, beta)), scale, use_qk_l2norm_in_kernel
            )
            if table[i, t - begin] > 0:
                initial_state[table[i, t - begin]] = state
    return o, initial_state


def vllm_raw(A_log, a, b, dt_bias, ssm_state_indices, **rest):
    g, beta = gates(a, b, A_log, dt_bias)
    return vllm(g=g, beta=beta, ssm_state_indices=ssm_state_indices, **rest)


def vllm_packed(mixed_qkv, a, b, A_log, dt_bias, initial_state, out, **rest):
    _, heads, value_dim, key_dim = initial_state.shape
    q, k = mixed_qkv[None, :, : -heads * value_dim].unflatten(2, (2, -1, key_dim)).unbind(2)
    v = mixed_qkv[None, :, -heads * value_dim :].unflatten(2, (heads, value_dim))
    rest |= {
        "initial_state": initial_state,
        "inplace_final_state": True,
        "cu_seqlens": torch.arange(len(out) + 1),
    }
    out[:, 0] = vllm_raw(A_log, a[None], b[None], dt_bias, q=q, k=k, v=v, **rest)[0][0]


def flashinfer(
    q, k, v, state, A_log, a, dt_bias, b, scale, use_qk_l2norm, initial_state, initial_state_indices
):
    assert state is None
    o = torch.empty_like(v)
    for i, slot in enumerate(initial_state_indices.clamp(min=0)):
        carried = initial_state[slot]
        for t in range(q.shape[1]):
            g, beta = gates(a[i, t], b[i, t], A_log, dt_bias)
            o[i, t], carried = step(
                carried, q[i, t], k[i, t], v[i, t], g, beta, scale, use_qk_l2norm
            )
        initial_state[slot] = carried
    return o, initial_state


def flashinfer_0_7(state, initial_state_indices, disable_state_update=False, **rest):
    assert not disable_state_update
    return flashinfer(state=state, initial_state_indices=initial_state_indices, **rest)


def flashinfer_mtp(initial_state_indices, disable_state_update, ssm_state_indices=None, **rest):
    assert not disable_state_update
    assert ssm_state_indices is None
    assert rest["initial_state"].dtype == torch.float32
    return flashinfer(state=None, initial_state_indices=initial_state_indices, **rest)


@pytest.mark.parametrize(
    ("function", "like"),
    [
        (vllm, "vllm"),
        (vllm_raw, "vllm"),
        (vllm_packed, "vllm-packed"),
        (flashinfer, "flashinfer-decode"),
        (flashinfer_0_7, "flashinfer-decode"),
        (flashinfer_mtp, "flashinfer-decode"),
        (assay.ops.fused_recurrent_gated_delta_rule, "fla"),
    ],
)
def test_passes_a_function_that_keeps_its_librarys_conventions(function, like):
    report = assay.check(function, op="delta.decode", like=like, device="cpu", families=FAMILIES)
    assert report, str(report)
    assert sum(family["passed"] for family in report.details["families"]) >= 15


def test_fails_scratch_writes_where_slot_zero_must_stay():
    report = assay.check(
        flashinfer,
        like="flashinfer-decode",
        device="cpu",
        conventions={"slot_zero": "padding"},
        families="padding",
    )
    assert "changed slot 0 of pool" in report.failures[0].summary


def test_finds_a_rollback_that_ignores_the_accepted_count():
    def always_first(ssm_state_indices, num_accepted_tokens=None, **rest):
        return vllm(ssm_state_indices=ssm_state_indices, **rest)

    assert (
        assay.check(always_first, like="vllm", device="cpu", families="rollback").status == "failed"
    )


def test_gives_flashinfers_decode_both_types_of_pool():
    seen = set()

    def noting(state, initial_state, disable_state_update, **rest):
        seen.add(initial_state.dtype)
        return flashinfer_0_7(state, initial_state=initial_state, **rest)

    assert assay.check(noting, like="flashinfer-decode", device="cpu", families=FAMILIES)
    assert seen == {torch.float32, torch.bfloat16}


@pytest.mark.parametrize("function", [vllm, vllm_packed, flashinfer_0_7, flashinfer_mtp])
def test_auto_knows_the_signature(function):
    report = assay.check(function, like="auto", device="cpu", families="padding")
    assert report, str(report)
