"""Small models of each Qwen family, with heads that every scheme fits, and ways to run them."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

NO_GPU = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="GPU TESTS SKIPPED: there is no GPU"
)
EXPERTS = {
    "num_experts": 2,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
}
FAMILIES = {
    "dense": ("Qwen3_5TextConfig", {"intermediate_size": 32}),
    "moe": ("Qwen3_5MoeTextConfig", EXPERTS),
    "next": ("Qwen3NextConfig", EXPERTS),
}


def hybrid(family="dense", size=64, value_heads=4):
    """Two recurrent layers, with attention between them."""
    torch.manual_seed(0)
    name, more = FAMILIES[family]
    config = getattr(transformers, name)(
        vocab_size=256,
        hidden_size=32,
        num_hidden_layers=3,
        layer_types=["linear_attention", "full_attention", "linear_attention"],
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=32,
        linear_key_head_dim=size,
        linear_value_head_dim=size,
        linear_num_key_heads=value_heads // 2,
        linear_num_value_heads=value_heads,
        initializer_range=0.2,
        pad_token_id=0,
        **more,
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):  # As they start, the states would forget within a token.
            parameter.data.uniform_(-5, -2)
    return model


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({x: place for place, x in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def tokens(*shape):
    return torch.randint(1, 256, shape, generator=torch.Generator().manual_seed(1))


@torch.no_grad()
def served(model, ids, prompt):
    """The logits of a prefill and then of a decode step for each further token, and the cache."""
    cache = transformers.DynamicCache(config=model.config)
    pieces = ids.split([prompt] + [1] * (ids.shape[1] - prompt), dim=1)
    return torch.cat([model(x, cache=cache).logits for x in pieces], dim=1), cache


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def assert_same(found, expected):
    """Within fp32's rounding, as three layers magnify it."""
    errors = {name: error(found[name], x) for name, x in expected.items()}
    assert {name: x for name, x in errors.items() if not x < 1e-4} == {}


def trained(model, ids, **keywords):
    model.train().zero_grad()
    output = model(ids, labels=ids, **keywords)
    output.loss.backward()
    return {name: x.grad for name, x in model.named_parameters()} | {"logits": output.logits}
