import json
from functools import partial
from pathlib import Path

import assay
import pytest
import torch
from models import TOKENS, small_qwen
from safetensors import safe_open
from safetensors.torch import load_file
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen


@pytest.fixture
def model():
    return small_qwen().bfloat16()


def test_records_each_layer_and_leaves_the_model_as_it_was(model, command):
    original, logits = qwen.torch_chunk_gated_delta_rule, model(TOKENS).logits
    with assay.capture(model, "real.safetensors"):
        assert torch.equal(model(TOKENS).logits, logits)
    assert qwen.torch_chunk_gated_delta_rule is original

    with safe_open("real.safetensors", "pt") as file:
        assert file.get_tensor("call2/v").shape == (TOKENS.numel(), 4, 32)
        assert file.get_tensor("call2/k").shape == (TOKENS.numel(), 2, 16)
        assert (
            json.loads(file.metadata()["contents"])["options"]
            == [{"dense": True, "l2norm": True}] * 3
        )
    report = assay.check(original, like="auto", inputs="real.safetensors")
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


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "state.pt", "link"])
def test_replaces_an_earlier_capture_and_none_of_the_models_files(model, name):
    model.save_pretrained(".")
    torch.save(model.state_dict(), "state.pt")
    Path("link").symlink_to("model.safetensors")
    before = Path(name).read_bytes()
    with pytest.raises(assay.InputError, match="is no capture"), assay.capture(model, name):
        pytest.fail("the model would have run for nothing")
    assert Path(name).read_bytes() == before

    Path("real.safetensors").touch()
    for length in (2, 3):
        with assay.capture(model, "real.safetensors"):
            model(TOKENS[:1, :length])
        assert len(load_file("real.safetensors")["call0/q"]) == length


def test_the_built_in_kernels_pass_on_a_trained_layers_inputs(command):
    runs = Path(__file__).parents[2] / "examples/word_problem_runs"
    result = command("check", "--device", "cpu", "--inputs", runs / "S4-n2.safetensors")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("PASSED delta-prefill") == 2


def test_generation_gives_the_prompts_calls_and_no_decode_step(model):
    with assay.capture(model, "real.safetensors"):
        model.generate(TOKENS, max_new_tokens=3, do_sample=False)
    assert sum(name.endswith("/q") for name in load_file("real.safetensors")) == 3


class Layer(torch.nn.Module):
    def __init__(self, name, function):
        super().__init__()
        setattr(self, name, function)


def hidden(function):
    """A wrapper that does not say what it wraps."""
    return lambda *arguments, **keywords: function(*arguments, **keywords)


def inputs_of_a_layer():
    torch.manual_seed(0)
    q, k, v = torch.randn(1, 6, 1, 8), torch.randn(1, 6, 1, 8), torch.randn(1, 6, 2, 8)
    return (q, k, v, -torch.rand(1, 6, 2)), {
        "beta": torch.rand(1, 6, 2),
        "initial_state": torch.randn(2, 2, 8, 8),
        "cu_seqlens": torch.tensor([0, 2, 6]),
        "use_qk_l2norm_in_kernel": True,
    }


RAW_GATE = {"use_gate_in_kernel": True, "A_log": torch.tensor([-1.0, 0.5])}
RAW_BETA = {"use_beta_sigmoid_in_kernel": True, "allow_neg_eigval": True}


@pytest.mark.parametrize("name", ["chunk_gated_delta_rule", "fused_recurrent_gated_delta_rule"])
@pytest.mark.parametrize("way", ["passed", "hidden", "bound"])
@pytest.mark.parametrize(
    "options",
    [
        {"chunk_size": 32, "use_cache": True, "scale": 0.5},
        {"state_v_first": True},
        {"transpose_state_layout": True},
        RAW_GATE,
        RAW_GATE | RAW_BETA | {"dt_bias": torch.tensor([0.3, -2.0]), "state_v_first": True},
    ],
)
def test_the_recorded_call_has_the_result_of_the_real_one(name, way, options):
    function = getattr(assay.ops, name)
    ways = {"passed": function, "hidden": hidden(function), "bound": partial(function, **options)}
    layer = Layer(name, ways[way])
    arguments, keywords = inputs_of_a_layer()
    with assay.capture(layer, "real.safetensors"):
        o, _ = getattr(layer, name)(*arguments, **keywords, **({} if way == "bound" else options))
    with safe_open("real.safetensors", "pt") as file:
        (recorded,) = json.loads(file.metadata()["contents"])["options"]
    recorded |= {key.removeprefix("call0/"): x for key, x in load_file("real.safetensors").items()}
    truth = assay.reference.run("delta.prefill", **recorded)["o"]
    torch.testing.assert_close(o[0], torch.from_numpy(truth).float())


def test_leaves_out_the_rows_after_the_last_sequence():
    layer = Layer("chunk_gated_delta_rule", assay.ops.chunk_gated_delta_rule)
    arguments, keywords = inputs_of_a_layer()
    keywords |= {"cu_seqlens": torch.tensor([0, 4, 4]), "use_graph": True}
    with assay.capture(layer, "real.safetensors"):
        layer.chunk_gated_delta_rule(*arguments, **keywords)
    assert torch.equal(load_file("real.safetensors")["call0/v"], arguments[2][0, :4])


@pytest.mark.parametrize("option", ["cp_context", "head_first", "gk", "lower_bound"])
def test_refuses_what_it_cannot_record(option):
    layer = Layer("chunk_gated_delta_rule", lambda q, k, v, g, **_: None)
    arguments, keywords = inputs_of_a_layer()
    with (
        pytest.raises(NotImplementedError, match=f"assay.capture .* option {option}"),
        assay.capture(layer, "real.safetensors"),
    ):
        layer.chunk_gated_delta_rule(*arguments, **keywords, **{option: True})
