import sys
from pathlib import Path

import assay
import numpy as np
import pytest
import torch
from assay import ncp
from test_ops import on_each_device

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import ncp_model
import ncp_operations

TOY = ncp_model.TOY
V = TOY["vocabulary"]
TOKENS = np.random.default_rng(0).integers(V, size=14)


@pytest.fixture(autouse=True)
def _one_thread():
    # On tensors this small, more threads only spin.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def model():
    layers = {"encoder_layers": 1, "concept_layers": 1, "decoder_layers": 2}
    return ncp.Model.random(TOY | layers | {"mtp": False})


def logits_of(port):
    return lambda *batch: port(*batch)["logits"]


@on_each_device
@pytest.mark.parametrize("recipe", ["paper", "released"])
def test_the_example_passes_and_its_unshifted_copy_is_diagnosed(recipe, device):
    model = ncp.Model.random(TOY | {"recipe": recipe})
    result = ncp_model.judge(ncp_model.Ncp(model, device=device), model)
    assert result, result
    result = ncp_model.judge(ncp_model.OneUnshiftedRoute(model, device=device), model)
    assert not result
    assert result.summary.startswith("logits is")
    assert "CRC route from the concept module is not shifted in decoder layer 1" in result.summary


@on_each_device
def test_in_bf16_a_gradient_that_must_be_zero_gives_the_unshifted_route_away(device):
    model = ncp_model.random_model("released", torch.bfloat16)
    placed = {"device": device, "dtype": torch.bfloat16}
    result = ncp_model.judge(ncp_model.Ncp(model, **placed), model)
    assert result, result
    summary = ncp_model.judge(ncp_model.OneUnshiftedRoute(model, **placed), model).summary
    assert summary.startswith("the gradient of embedding is")
    assert "is not shifted in decoder layer 1" in summary


def test_the_plain_operations_stand_in_for_ours(model):
    model = ncp.Model.random(dict(model.config) | {"mtp": True})
    assert ncp_model.judge(ncp_model.Ncp(model, ncp_operations), model)


def test_causality_and_timing(model):
    port = logits_of(ncp_model.Ncp(model))
    assert ncp.check_causality(port, vocabulary=V)
    leak = ncp.check_causality(logits_of(ncp_model.OneUnshiftedRoute(model)), vocabulary=V)
    assert (leak.passed, leak.position) == (False, 0)
    assert "not shifted" in str(leak)

    other = ncp.Model(model.config, {**model.weights, "codebook": -model.weights["codebook"]})
    disturbed = logits_of(ncp_model.Ncp(other))
    assert ncp.check_concept_timing(port, disturbed, vocabulary=V)
    assert "late" in ncp.check_concept_timing(port, disturbed, vocabulary=V, span=3).summary


def test_isolation_and_decoding(model):
    port = logits_of(ncp_model.Ncp(model))
    assert ncp.check_isolation(port, vocabulary=V)
    assert not ncp.check_isolation(lambda tokens, _: port(tokens), vocabulary=V)
    assert ncp.check_decoding(port, model.decoder, vocabulary=V)
    assert ncp.check_decoding(port, lambda: port, vocabulary=V).position == 1


def test_accumulation(model):
    port = ncp_model.Ncp(model)

    def mean_of_means(batches):
        return port.gradients(sum(port(*batch)["total"] for batch in batches) / len(batches))

    assert ncp.check_accumulation(model.gradients, vocabulary=V)
    assert "a mean of means" in ncp.check_accumulation(mean_of_means, vocabulary=V).summary


def test_gradient_flow(model, monkeypatch):
    port = ncp_model.Ncp(model)

    def gradients(tokens, loss):
        return port.gradients(port(tokens)[loss])

    assert ncp.check_gradient_flow(gradients, vocabulary=V)
    monkeypatch.setattr(port.ops, "concept_loss", lambda y, c, *_: (y[:-1] - c[1:]).square().mean())
    assert "stop-gradient is lost" in ncp.check_gradient_flow(gradients, vocabulary=V).summary


def test_normalisations_are_named():
    def mean_over_segments(predicted, concepts):
        return ((predicted[:-1] - concepts[1:]) ** 2).reshape(-1, 128).sum(1).mean()

    def vq(concepts, codebook):
        tensors = torch.as_tensor(concepts), torch.as_tensor(codebook)
        return ncp_operations.vq_loss(*tensors, ncp_operations.assign(*tensors)).item()

    result = ncp.check_concept_loss(mean_over_segments, expected="equation")
    assert str(result).startswith("FAIL this is Algorithm 1, Eq. 22 ÷ 32")
    assert ncp.check_vq_loss(vq, width=64, segments=4, expected="algorithm")
    assert not ncp.check_vq_loss(vq, width=64, segments=4, expected="element")


def test_a_module_gets_tensors_and_its_errors_pass_through():
    assert ncp.check_causality(torch.nn.Embedding(V, 3), vocabulary=V)
    with pytest.raises(IndexError):
        ncp.check_causality(torch.nn.Embedding(2, 3), vocabulary=V)


def test_the_blocks_are_those_of_transformers_olmo3():
    from transformers import Olmo3Config, Olmo3Model

    sizes = {"encoder_layers": 4, "full_every": 4, "routing": "none"}
    reference = ncp.Model.random(TOY | sizes)
    olmo = Olmo3Model(
        Olmo3Config(
            vocab_size=V,
            hidden_size=TOY["width"],
            intermediate_size=TOY["ffn_width"],
            num_hidden_layers=4,
            num_attention_heads=TOY["heads"],
            sliding_window=TOY["window"],
            rms_norm_eps=1e-6,
            pad_token_id=None,
            eos_token_id=None,
        )
    ).eval()
    names = {
        "attention.norm": "post_attention_layernorm",
        "ffn.norm": "post_feedforward_layernorm",
        **{f"attention.{n}": f"self_attn.{n[0]}_proj" for n in ("query", "key", "value", "output")},
        **{f"attention.{n}_norm": f"self_attn.{n[0]}_norm" for n in ("query", "key")},
        **{f"ffn.{n}": f"mlp.{n}_proj" for n in ("gate", "up", "down")},
    }
    state = {"embed_tokens.weight": reference.weights["embedding"], "norm.weight": np.ones(16)}
    outputs = {}
    for index, layer in enumerate(olmo.layers):
        for ours, theirs in names.items():
            state[f"layers.{index}.{theirs}.weight"] = reference.weights[f"encoder.{index}.{ours}"]
        layer.register_forward_hook(
            lambda _, __, y, i=index: outputs.update({f"encoder.{i}": y[0]})
        )
    olmo.load_state_dict({name: torch.as_tensor(weight) for name, weight in state.items()})
    olmo(torch.as_tensor(TOKENS)[None])

    result = ncp.check_results(reference, TOKENS, outputs)
    assert result.summary.startswith("4 of 4 tensors are conclusive")
    wider = ncp.Model({**reference.config, "window": TOY["window"] + 1}, reference.weights)
    assert "with window=5" in ncp.check_results(wider, TOKENS, outputs).summary


def test_training_drafting_and_files():
    start = ncp.Model.random(TOY, generic=False)
    trained, losses = start.trained([TOKENS] * 12, warm_up=1, peak=0.03, floor=0.01)
    assert losses[-1]["ntp"] < losses[0]["ntp"] / 2
    adapted, _ = trained.trained([TOKENS], adaptation="lora", lora_rank=2)
    adapted.save("model.safetensors")
    loaded = ncp.Model.load("model.safetensors")
    assert loaded.config["lora_rank"] == 2
    assert np.array_equal(loaded.run(TOKENS)["logits"], adapted.run(TOKENS)["logits"])

    tokens, accepted = trained.speculate(trained.random_drafter(layers=2), TOKENS[:3], 6)
    assert tokens == trained.run([*TOKENS[:3], *tokens])["logits"][2:-1].argmax(1).tolist()
    assert 1 <= accepted <= 6


def test_accounting_and_measures():
    figures = ncp.account({"recipe": "released"})
    assert figures["parameters"] == 8_938_363_793
    assert figures["compute_blocks"] / figures["parameter_blocks"] == 0.85
    measures = ncp.measures
    assert measures.suffix_nll(np.zeros((3, 8)), [1, 2, 3], 1) == pytest.approx(np.log(8))
    assert measures.proxy_score({"a": [1, 3], "b": [6]}) == measures.macro_average([2, 6]) == 4
    assert measures.choice_margin([3, 1], 1) == 2
    assert measures.bits_per_byte(np.log(4), 1) == pytest.approx(2)
    assert measures.pass_at_1([[1, 0], [1]]) == 0.75
    assert measures.cost_multiplier([(8, 2)], [(2, 3), (6, 1)]) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ncp.Model.random(TOY | {"segments": 5}), "5 segments do not divide the width"),
        (lambda: ncp.Model.random({}), "the weights would take"),
        (lambda: ncp.Model.random(TOY).run([V]), "outside the vocabulary"),
        (lambda: ncp.Model.random(TOY).run([[1, 2]]), "tokens has shape"),
        (lambda: ncp.Model.random(TOY).run([1.5]), "must hold integers"),
        (lambda: ncp.Model(TOY, {}).run([1]), "the weight embedding is missing"),
        (lambda: ncp.check_causality(lambda _: "logits", vocabulary=V), "must be an array"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(assay.InputError, match=message):
        call()
