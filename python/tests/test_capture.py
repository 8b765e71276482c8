import json
from pathlib import Path

import assay
import pytest
import torch
from safetensors import safe_open
from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

TOKENS = torch.tensor(
    [list(b"It is a truth universally acknowledged, that a kernel in possession of a test")] * 2
)


@pytest.fixture
def model():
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
    )
    return Qwen3_5ForCausalLM(config).bfloat16().eval()


def test_records_each_layer_and_leaves_the_model_as_it_was(model, command):
    original, logits = qwen.torch_chunk_gated_delta_rule, model(TOKENS).logits
    with assay.capture(model, "real.safetensors"):
        assert torch.equal(model(TOKENS).logits, logits)
    assert qwen.torch_chunk_gated_delta_rule is original

    with safe_open("real.safetensors", "pt") as file:
        assert file.get_tensor("call2/v").shape == (TOKENS.numel(), 4, 32)
        assert (
            json.loads(file.metadata()["contents"])["options"]
            == [{"dense": True, "l2norm": True}] * 3
        )
    report = assay.check(original, like="transformers", inputs="real.safetensors")
    assert report.details["families"][0]["passed"] == 3, str(report)
    assert command("check", "--device", "cpu", "--inputs", "real.safetensors").returncode == 0

    def ignores_l2norm(*arguments, **keywords):
        return original(*arguments, **keywords | {"use_qk_l2norm_in_kernel": False})

    (failure, *_) = assay.check(
        ignores_l2norm, like="transformers", inputs="real.safetensors"
    ).failures
    assert failure.smallest_case.startswith("1 sequence of 1 token, 1 head")


def test_keeps_to_the_limit(model):
    with assay.capture(model, "real.safetensors", limit=1):
        model(TOKENS[:1])
    with safe_open("real.safetensors", "pt") as file:
        assert sorted(file.keys()) == [f"call0/{name}" for name in ("beta", "g", "k", "q", "v")]


def test_writes_nothing_without_a_call(model):
    original = qwen.torch_chunk_gated_delta_rule
    with (
        pytest.raises(assay.InputError, match="made no delta"),
        assay.capture(model, "real.safetensors"),
    ):
        pass
    with pytest.raises(IndexError), assay.capture(model, "real.safetensors"):
        model(TOKENS + 1000)
    with (
        pytest.raises(assay.InputError, match="Linear uses none"),
        assay.capture(torch.nn.Linear(1, 1), "real.safetensors"),
    ):
        pass
    assert list(Path().iterdir()) == []
    assert qwen.torch_chunk_gated_delta_rule is original


def test_the_built_in_kernels_pass_on_a_trained_layers_inputs(command):
    runs = Path(__file__).parents[2] / "docs/examples/word_problem_runs"
    result = command("check", "--device", "cpu", "--inputs", runs / "S4-n2.safetensors")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("PASSED delta-prefill") == 2
