"""What the keywords of FLA's functions mean, for `assay.ops` and `assay.capture` alike."""

from collections.abc import Mapping
from typing import Any

from assay._native import InputError

_HINTS = {
    # How FLA and FlashQLA arrange their work.
    *("chunk_size", "chunk_indices", "chunk_offsets", "cu_seqlens_cpu", "disable_recompute"),
    *("use_graph", "max_num_seqs", "auto_cp", "enable_fwd_cp_cache", "force_intra_cp"),
    # transformers hands every layer the keywords that are meant for attention or for the loss.
    *("use_cache", "cache_position", "position_ids", "max_length_q", "max_length_k", "is_causal"),
    *("output_attentions", "output_hidden_states", "output_router_logits", "return_dict"),
    *("num_items_in_batch", "shift_labels", "ignore_index"),
}
# These describe a packed batch, whose sequences only `cu_seqlens` keeps apart.
_PACKING = {"cu_seq_lens_q", "cu_seq_lens_k", "seq_idx"}


def refuse_others(options: Mapping[str, Any], cu_seqlens: Any, reader: str) -> None:
    """Passes an option that is off, and one that is known not to change the result."""
    for name, value in options.items():
        if value is None or value is False or name in _HINTS:
            continue
        if name not in _PACKING:
            raise NotImplementedError(f"{reader} does not have the option {name}")
        if cu_seqlens is None:
            raise InputError(f"{name} says that the batch is packed, but there is no cu_seqlens")


def require_gates(
    g: Any, raw_gate: bool, A_log: Any, dt_bias: Any, raw_beta: bool, double_beta: bool
) -> None:
    if double_beta and not raw_beta:
        raise InputError("allow_neg_eigval needs use_beta_sigmoid_in_kernel")
    if not raw_gate:
        return
    if g is None or A_log is None:
        raise InputError("use_gate_in_kernel needs g and A_log")
    for name, x in (("A_log", A_log), ("dt_bias", dt_bias)):
        if x is not None and x.shape != g.shape[-1:]:
            raise InputError(f"{name} has shape {list(x.shape)}, but must be {list(g.shape[-1:])}")


def log_gate(a: Any, A_log: Any, dt_bias: Any) -> Any:
    import torch

    shifted = a.float() if dt_bias is None else a.float() + dt_bias.float()
    return -A_log.float().exp() * torch.nn.functional.softplus(shifted)


def step_size(b: Any, double_beta: bool) -> Any:
    beta = b.float().sigmoid()
    return 2 * beta if double_beta else beta
