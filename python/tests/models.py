"""Models of other projects, small and with random weights."""

import torch
from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig

TOKENS = torch.tensor(
    [list(b"It is a truth universally acknowledged, that a kernel in possession of a test")] * 2
)


def small_qwen():
    torch.manual_seed(0)
    config = Qwen3_5TextConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=4,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=32,
        linear_key_head_dim=16,
        linear_value_head_dim=32,
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        initializer_range=0.2,
    )
    model = Qwen3_5ForCausalLM(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):  # As they start, the states would forget within a token.
            parameter.data.uniform_(-5, -2)
    return model
