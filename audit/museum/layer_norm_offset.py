"""Confirms, with nothing from assay, the fault that Liger's LayerNorm kept until 0.6.1.

Its offsets wrap past 2³¹ elements. Run it on a GPU, with Liger 0.5.4 on the path.
"""

import torch
from liger_kernel.ops.layer_norm import LigerLayerNormFunction

x = torch.ones(2**19 + 1, 4096, dtype=torch.bfloat16, device="cuda")
try:
    last = LigerLayerNormFunction.apply(x, x[0], x[0], 1e-6)[-1].cpu()
    outcome = "is right" if (last == 1).all() else "is wrong"
except RuntimeError as error:
    outcome = f"raises {str(error).splitlines()[0]}"
print("The row at element 2³¹", outcome)
assert outcome != "is right"
