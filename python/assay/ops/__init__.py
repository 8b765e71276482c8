"""Our kernels as PyTorch operators. On CPU tensors they run plain loops, which suit tests."""

from assay.ops import ncp
from assay.ops._causal_conv import causal_conv, causal_conv_step
from assay.ops._decode import delta_decode
from assay.ops._fla import (
    chunk_gated_delta_product,
    chunk_gated_delta_rule,
    fused_recurrent_gated_delta_rule,
)
from assay.ops._gated_norm import gated_norm
from assay.ops._pace import PaceFormat, pace_decode, pace_dequantize, pace_prefill, pace_quantize
from assay.ops._product import delta_product

__all__ = [
    "PaceFormat",
    "causal_conv",
    "causal_conv_step",
    "chunk_gated_delta_product",
    "chunk_gated_delta_rule",
    "delta_decode",
    "delta_product",
    "fused_recurrent_gated_delta_rule",
    "gated_norm",
    "ncp",
    "pace_decode",
    "pace_dequantize",
    "pace_prefill",
    "pace_quantize",
]
