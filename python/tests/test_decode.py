"""The presets of delta.decode, on stand-ins with each library's signature and padding."""

from functools import wraps
from itertools import pairwise
from types import FunctionType

import assay
import pytest
import torch
import torch_kernels

FAMILIES = ["ordinary", "tokens", "slots", "padding", "rollback", "raw-gates", "options"]
FAMILIES += ["gate-views"]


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


def sglang(
    q, k, v, g, beta, scale, initial_state_source, initial_state_indices, cu_seqlens,
    use_qk_l2norm_in_kernel,
):  # fmt: skip
    o = torch.zeros_like(v)
    for slot, (begin, end) in zip(initial_state_indices, pairwise(cu_seqlens), strict=True):
        state = initial_state_source[slot]
        for t in range(begin, end if slot >= 0 else begin):
            o[0, t], state = step(
                state, *(x[0, t] for x in (q, k, v, g, beta)), scale, use_qk_l2norm_in_kernel
            )
        initial_state_source[slot] = state
    return o


def sglang_raw(
    A_log, a, dt_bias, softplus_beta, softplus_threshold, b, initial_state_source, **rest
):
    assert (softplus_beta, softplus_threshold) == (1, 20)
    g, beta = gates(a, b, A_log, dt_bias)
    return sglang(g=g, beta=beta, initial_state_source=initial_state_source, **rest)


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
    assert rest["q"].shape[1] > 1
    assert rest["initial_state"].dtype == torch.float32
    return flashinfer(state=None, initial_state_indices=initial_state_indices, **rest)


@pytest.mark.parametrize(
    ("function", "like"),
    [
        (vllm, "vllm"),
        (vllm_raw, "vllm"),
        (vllm_packed, "vllm-packed"),
        (sglang, "sglang-decode"),
        (sglang_raw, "sglang-decode"),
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


def with_row_stride(x, stride):
    """As a kernel reads it that takes the stride from elsewhere."""
    strides = [*x.stride()[:-2], stride, 1]
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    return (
        x.as_strided(x.shape, strides) if stride * (x.shape[-2] - 1) < room - x.shape[-1] + 1 else x
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize(("function", "like"), [(vllm_raw, "vllm"), (vllm_packed, "vllm-packed")])
def test_finds_a_gate_that_is_taken_to_be_contiguous(function, like, name, seed):
    @wraps(function)
    def assumes(**call):
        halves = call["a"].untyped_storage().data_ptr() == call["b"].untyped_storage().data_ptr()
        if halves:
            call[name] = with_row_stride(call[name], call[name].shape[-1])
        return function(**call)

    report = assay.check(assumes, like=like, device="cpu", families="gate-views", seed=seed)
    assert report.status == "failed", str(report)


def test_finds_one_gate_that_is_read_with_the_others_stride():
    def shares(a, b, **rest):
        return vllm_packed(a=a, b=with_row_stride(b, a.stride(0)), **rest)

    assert assay.check(shares, like="vllm-packed", device="cpu", families="gate-views").failures


def test_finds_a_projection_that_is_taken_to_have_no_more_columns():
    def assumes(mixed_qkv, **rest):
        return vllm_packed(with_row_stride(mixed_qkv, mixed_qkv.shape[1]), **rest)

    assert assay.check(assumes, like="vllm-packed", device="cpu", families="gate-views").failures


def test_auto_tells_sglangs_packed_decode_from_vllms_by_its_package():
    def packed(mixed_qkv, initial_state, out, ssm_state_indices, **rest):
        """Padding is −1 and gives zeros, and slot 0 is like any other."""
        pool = torch.cat([initial_state[:1], initial_state])
        rest["ssm_state_indices"] = ssm_state_indices + 1
        vllm_packed(mixed_qkv, initial_state=pool, out=out, **rest)
        initial_state.copy_(pool[1:])
        out[ssm_state_indices < 0] = 0

    moved = FunctionType(packed.__code__, globals() | {"__name__": "sglang.kernels"})
    report = assay.check(moved, like="auto", device="cpu", families=["padding", "gate-views"])
    assert report, str(report)
    assert not assay.check(packed, like="vllm-packed", device="cpu", families="padding")


def test_gives_flashinfers_decode_both_types_of_pool_and_only_bf16_inputs():
    seen = set()

    def noting(state, initial_state, disable_state_update, **rest):
        seen.add((initial_state.dtype, rest["q"].dtype))
        return flashinfer_0_7(state, initial_state=initial_state, **rest)

    assert assay.check(noting, like="flashinfer-decode", device="cpu", families=FAMILIES)
    assert seen == {(torch.float32, torch.bfloat16), (torch.bfloat16, torch.bfloat16)}


@pytest.mark.parametrize(
    "function", [vllm, vllm_packed, sglang_raw, flashinfer_0_7, flashinfer_mtp]
)
def test_auto_knows_the_signature(function):
    report = assay.check(function, like="auto", device="cpu", families="padding")
    assert report, str(report)
