"""FLA's chunked functions, with each Triton kernel held to its first configuration.

Tuning compiles for minutes on every variant, and a check has many variants.
"""

from fla.ops.gated_delta_product import chunk_gated_delta_product
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from triton.runtime.autotuner import Autotuner

__all__ = ["chunk_gated_delta_product", "chunk_gated_delta_rule"]

_candidates = Autotuner.prune_configs
Autotuner.prune_configs = lambda self, arguments: _candidates(self, arguments)[:1]
