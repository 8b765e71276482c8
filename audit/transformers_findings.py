"""Confirms what docs/audit.md reports of transformers, with nothing from assay."""

import torch
from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

chunked, recurrent = qwen.torch_chunk_gated_delta_rule, qwen.torch_recurrent_gated_delta_rule
# Two tokens of one head of size 1. With k = 1 and β = 1/2, each halves the distance to v = 1.
ones, beta = torch.ones(1, 2, 1, 1), torch.full((1, 2, 1), 0.5)

# A decay of 0 clears the state, so both tokens should read 0.5.
reset = torch.tensor([[[0.0], [-torch.inf]]])
o_chunked, o_recurrent = (
    f(ones, ones, ones, reset, beta)[0].flatten() for f in (chunked, recurrent)
)
print("g = -inf, chunked:", o_chunked.tolist(), "recurrent:", o_recurrent.tolist())
assert o_recurrent.tolist() == [0.5, 0.5]
assert o_chunked.isnan().any(), "it no longer gives NaN"

# exp(88) fits fp32 and exp(89) does not. Either decay clears the state at every token.
config = Mamba2Config(hidden_size=16, num_heads=4, head_dim=8, state_size=6, n_groups=1)
mixer, x = Mamba2Mixer(config, layer_idx=0).eval(), torch.ones(1, 1, 16)
for log_rate, is_nan in ((88, False), (89, True)):
    mixer.A_log.data.fill_(log_rate)
    print(f"Mamba-2 with A_log = {log_rate}:", (y := mixer(x))[0, 0, 0].item())
    assert y.isnan().any() == is_nan
