"""The signatures of flash-linear-attention's functions, so that switching is one import."""

from typing import Any

from torch import Tensor

from assay._native import InputError
from assay.ops._product import delta_product

Outputs = tuple[Tensor, Tensor | None]


def _refuse(options: dict[str, Any]) -> None:
    """An option that is off may be passed. One that is on must not be ignored."""
    for name, value in options.items():
        if value is not None and value is not False and name != "cu_seqlens_cpu":
            raise NotImplementedError(f"assay.ops does not have the option {name}")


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
    **options: Any,
) -> Outputs:
    _refuse(options)
    if q.dim() != 4 or k.dim() != 4 or k.shape[1] != num_householder * q.shape[1]:
        raise InputError(
            f"q and k have shapes {list(q.shape)} and {list(k.shape)}, "
            f"but must be [B, T, H, K] and [B, T·{num_householder}, H, K]"
        )
    o, state = delta_product(
        q,
        k,
        v,
        g,
        beta,
        scale=scale,
        initial_state=initial_state,
        cu_seqlens=cu_seqlens,
        l2norm=use_qk_l2norm_in_kernel,
    )
    return o, state if output_final_state else None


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
    **options: Any,
) -> Outputs:
    if allow_neg_eigval and not use_beta_sigmoid_in_kernel:
        raise InputError("allow_neg_eigval needs use_beta_sigmoid_in_kernel")
    if use_beta_sigmoid_in_kernel:
        beta = beta.float().sigmoid() * (2 if allow_neg_eigval else 1)
    if state_v_first and initial_state is not None:
        initial_state = initial_state.mT
    o, state = chunk_gated_delta_product(
        q,
        k,
        v,
        g,
        beta,
        1,
        scale,
        initial_state,
        output_final_state,
        use_qk_l2norm_in_kernel,
        cu_seqlens,
        **options,
    )
    return o, state.mT.contiguous() if state_v_first and state is not None else state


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
    **options: Any,
) -> Outputs:
    """The same kernels as `chunk_gated_delta_rule`. For serving, `delta_decode` is faster."""
    beta = v.new_ones(v.shape[:-1]) if beta is None else beta
    return chunk_gated_delta_rule(
        q,
        k,
        v,
        g,
        beta,
        scale,
        initial_state,
        output_final_state,
        use_qk_l2norm_in_kernel,
        gk=gk,
        gv=gv,
        **options,
    )
