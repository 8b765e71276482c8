"""Confirms what docs/audit.md reports of FlashInfer, with nothing from assay. It needs a GPU."""

import torch
from flashinfer.gdn_decode import gated_delta_rule_decode_pretranspose
from flashinfer.gdn_prefill import chunk_gated_delta_rule

torch.set_default_device("cuda")
torch.manual_seed(0)
HEADS, SIZE = 2, 128
q, k, v = torch.nn.functional.normalize(torch.randn(3, 8, HEADS, SIZE), dim=-1).bfloat16()
half, states = torch.full((8, HEADS), 0.5), torch.ones(2, HEADS, SIZE, SIZE)


def prefill(offsets: list[int], values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return chunk_gated_delta_rule(
        q,
        k,
        values,
        half,
        half,
        initial_state=states,
        output_final_state=True,
        cu_seqlens=torch.tensor(offsets),
        output_state=torch.full_like(states, 7),
    )


spoilt = v.clone()
spoilt[4:] = torch.nan
clean, beside_nan = (prefill([0, 4, 8], values)[0][:4] for values in (v, spoilt))
print("NaN in the first sequence's output:", *(x.isnan().sum().item() for x in (clean, beside_nan)))

kept = prefill([0, 0, 8], v)[1][0].unique().tolist()
print("an empty sequence starts from ones, and its final state holds", kept)


def decoded(value: float) -> float:
    """With a zero state, β = 1 and q = k, a step reads back its value."""
    key = torch.eye(SIZE)[0].expand(1, 1, HEADS, SIZE).half().contiguous()
    gate, rate = torch.full((1, 1, HEADS), 30.0).half(), torch.zeros(HEADS)
    values, state = torch.full_like(key, value), torch.zeros(1, HEADS, SIZE, SIZE)
    gated_delta_rule_decode_pretranspose(key, key, values, state, rate, gate, rate, gate)
    return float(state[0, 0, 0, 0])


stored = decoded(1025)
print("an fp16 value of 1025 reaches the fp32 state as", stored)


def step_on_bf16_pool(index_type: torch.dtype) -> str:
    token, gate, rate = q[None, :1], half[None, :1].bfloat16(), torch.zeros(HEADS)
    pool = {
        "initial_state": states.bfloat16(),
        "initial_state_indices": torch.ones(1).to(index_type),
    }
    try:
        gated_delta_rule_decode_pretranspose(
            token, token, token, None, rate, gate, rate, gate, **pool
        )
    except Exception as error:
        return type(error).__name__
    return "runs"


narrow, wide = map(step_on_bf16_pool, (torch.int32, torch.int64))
print(f"a step on a bf16 pool, with int32 slots: {narrow}; with int64: {wide}")

assert clean.isfinite().all()
assert beside_nan.isnan().any(), "NaN no longer crosses sequences"
assert kept == [7], "an empty sequence's final state is now written"
assert round(stored) == 1024, "fp16 inputs are no longer rounded to bf16"
assert (narrow, wide) == ("runs", "DSLUserCodeError"), "int64 slots now compile"
