"""The signatures of flash-linear-attention's functions, so that switching is one import."""

from typing import Any

import torch
from torch import Tensor

from assay._fla_options import refuse_others, require_gates
from assay._native import InputError
from assay.ops._gates import Gates
from assay.ops._one_token import one_token
from assay.ops._product import PORTABLE, product_in

Outputs = tuple[Tensor, Tensor | None]


def _run(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gates: Gates,
    scale: float | None,
    initial_state: Tensor | None,
    output_final_state: bool,
    l2norm: bool,
    state_v_first: bool,
    cu_seqlens: Tensor | None,
    options: dict[str, Any],
    *,
    updates: int = 1,
    recurrent: bool = False,
) -> Outputs:
    v_first = options.pop("transpose_state_layout", False) or state_v_first
    refuse_others(options, cu_seqlens, "assay.ops")
    require_gates(gates.g, *gates[2:])
    if q.dim() != 4 or k.dim() != 4 or k.shape[1] != updates * q.shape[1]:
        raise InputError(
            f"q and k have shapes {list(q.shape)} and {list(k.shape)}, "
            f"but must be [B, T, H, K] and [B, T·{updates}, H, K]"
        )
    state = initial_state.mT if v_first and initial_state is not None else initial_state
    inputs = (q, k, v, gates.g, gates.beta, gates.A_log, gates.dt_bias, state)
    wanted = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)
    # With as many tokens as sequences, it is a decode step or as short as one.
    is_step = q.numel() > 0 and q.shape[1] == (1 if cu_seqlens is None else cu_seqlens.numel() - 1)
    g, beta, raw = gates.fused(wanted)
    if recurrent and is_step and not wanted:
        o, state = one_token((q, k, v, g, beta), raw, scale, state, cu_seqlens, l2norm)
    else:
        mode = PORTABLE if recurrent else ""
        o, state = product_in(mode, (q, k, v, g, beta), scale, state, cu_seqlens, l2norm, raw)
    if not output_final_state:
        return o, None
    return o, (state.mT if v_first else state).contiguous()


def _gates_in(g: Tensor | None, beta: Tensor, options: dict[str, Any]) -> Gates:
    """Takes their options out of `options`."""
    return Gates(
        g,
        beta,
        options.pop("use_gate_in_kernel", False),
        options.pop("A_log", None),
        options.pop("dt_bias", None),
        options.pop("use_beta_sigmoid_in_kernel", False),
        options.pop("allow_neg_eigval", False),
    )


def chunk_gated_delta_product(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    num_householder: int,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    cp_context: Any = None,
    **options: Any,
) -> Outputs:
    options["cp_context"] = cp_context
    return _run(
        q,
        k,
        v,
        _gates_in(g, beta, options),
        scale,
        initial_state,
        output_final_state,
        use_qk_l2norm_in_kernel,
        options.pop("state_v_first", False),
        cu_seqlens,
        options,
        updates=num_householder,
    )


def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    chunk_indices: Tensor | None = None,
    cp_context: Any = None,
    return_intermediate_states: bool = False,
    disable_recompute: bool = False,
    use_graph: bool = False,
    max_num_seqs: int | None = None,
    **options: Any,
) -> Outputs:
    options.update(
        use_beta_sigmoid_in_kernel=use_beta_sigmoid_in_kernel,
        allow_neg_eigval=allow_neg_eigval,
        cp_context=cp_context,
        return_intermediate_states=return_intermediate_states,
    )
    return _run(
        q,
        k,
        v,
        _gates_in(g, beta, options),
        scale,
        initial_state,
        output_final_state,
        use_qk_l2norm_in_kernel,
        state_v_first,
        cu_seqlens,
        options,
    )


def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    gk: Tensor | None = None,
    gv: Tensor | None = None,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **options: Any,
) -> Outputs:
    """In class fp32, gradients included. One token of each sequence runs the decode kernel."""
    options.update(gk=gk, gv=gv)
    beta = v.new_ones(v.shape[:-1]) if beta is None else beta
    raw_beta = use_beta_sigmoid_in_kernel
    return _run(
        q,
        k,
        v,
        Gates(g, beta, use_gate_in_kernel, A_log, dt_bias, raw_beta, allow_neg_eigval),
        scale,
        initial_state,
        output_final_state,
        use_qk_l2norm_in_kernel,
        state_v_first,
        cu_seqlens,
        options,
        recurrent=True,
    )
