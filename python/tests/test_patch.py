"""assay.patch on transformers' models, whose own PyTorch code is the reference."""

import copy
import pickle

import assay
import pytest
import torch
import transformers
from hybrids import FAMILIES, NO_GPU, assert_same, error, hybrid, served, tokens, trained
from torch.profiler import profile

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])


def runs_on_ours(model):
    with profile() as events:
        model(tokens(1, 2))
    ours = {f"assay::{name}" for name in ("delta_prefill", "causal_conv", "gated_norm")}
    return ours <= {event.name for event in events.events()}


@on_each_device
@pytest.mark.parametrize("family", FAMILIES)
def test_training_gives_the_same_logits_and_gradients(family, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, ids = hybrid(family).to(device), tokens(2, 70).to(device)
    mask = torch.arange(70, device=device) >= torch.tensor([[0], [5]], device=device)
    expected = trained(model, ids, attention_mask=mask)
    with assay.patch(model):
        assert_same(trained(model, ids, attention_mask=mask), expected)
        model.gradient_checkpointing_enable()
        assert_same(trained(model, ids, attention_mask=mask), expected)


def test_it_changes_one_model_until_it_is_undone():
    model, other = hybrid(), hybrid()
    before = [dict(vars(module)) for module in model.modules()]
    with assay.patch(model, "bf16"):
        with assay.patch(model, "pace-4"):
            assert not runs_on_ours(other)
        assert served(model, tokens(1, 2), 1)[1].get_recurrent_state(0).dtype == torch.bfloat16
        copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert not runs_on_ours(model)
    assert [vars(module).keys() for module in model.modules()] == [x.keys() for x in before]
    for each in copies:
        assert runs_on_ours(each)
        trained(each, tokens(1, 2))
    assert all(x.grad is None for x in model.parameters())


@pytest.mark.parametrize("family", ["dense", "next"])
@pytest.mark.parametrize(
    "way",
    [{}, {"num_beams": 3}, {"cache_implementation": "static"}],
    ids=["greedy", "beams", "static"],
)
def test_generation_with_left_padding_is_the_same(family, way):
    model, ids = hybrid(family), tokens(2, 7)
    ids[1, :3] = 0
    options = {"max_new_tokens": 5, "output_logits": True, "return_dict_in_generate": True} | way
    expected = model.generate(ids, attention_mask=ids > 0, **options)
    with assay.patch(model):
        found = model.generate(ids, attention_mask=ids > 0, **options)
    assert torch.equal(found.sequences, expected.sequences)
    assert_same(dict(enumerate(found.logits)), dict(enumerate(expected.logits)))


@pytest.mark.parametrize("use_cache", [False, True])
def test_a_packed_batch_is_its_sequences_alone(use_cache):
    model, offsets = hybrid(), torch.tensor([0, 1, 1, 7, 20], dtype=torch.int32)
    layer, x = model.model.layers[0].linear_attn, torch.randn(1, 20, 32, requires_grad=True)

    def results(y):
        inputs = dict(layer.named_parameters()) | {"x": x}
        gradients = torch.autograd.grad(y.square().sum(), list(inputs.values()))
        return dict(zip(inputs, gradients, strict=True)) | {"y": y}

    expected = results(torch.cat([layer(each) for each in x.split([1, 6, 13], dim=1)], dim=1))
    cache = transformers.DynamicCache(config=model.config) if use_cache else None
    with assay.patch(model):
        assert_same(results(layer(x, cache, cu_seq_lens_q=offsets)), expected)


def test_a_flattening_collators_batch_runs_through_the_model():
    model, rows = hybrid(), [tokens(9)[:4], tokens(9)[4:]]
    collate = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    batch = collate([{"input_ids": row.tolist()} for row in rows])
    expected = torch.cat([model(row[None]).logits for row in rows], dim=1)
    with assay.patch(model):
        assert error(model(**batch, use_cache=False).logits, expected) < 1e-4


def test_a_training_step_compiles_whole():
    layer, x = hybrid().model.layers[0].linear_attn, torch.randn(2, 5, 32)
    expected = torch.autograd.grad(layer(x).square().sum(), list(layer.parameters()))
    with assay.patch(layer):
        y = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    found = torch.autograd.grad(y.square().sum(), list(layer.parameters()))
    assert_same(dict(enumerate(found)), dict(enumerate(expected)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "fp8"}, "unknown scheme 'fp8'"),
        ({"state": torch.bfloat16}, "must be a name"),
        ({"state": "dsq"}, "has no packed form"),
        ({"state": "pace-4-8"}, "`assay calibrate` chooses them"),
        ({"state": "pace-4-8", "heads": [0, 1]}, "for each of 2 recurrent layers"),
        ({"state": "pace-4-8", "heads": [[0], [4]]}, "names head 4, but there are 4"),
        ({"state": "pace-4-8", "heads": "absent.json"}, "absent.json"),
        ({"state": "bf16", "heads": [[0], [1]]}, "takes no heads"),
    ],
)
def test_a_refused_patch_changes_no_layer(options, message):
    model = hybrid()
    with pytest.raises(assay.InputError, match=message):
        assay.patch(model, **options)
    assert not any("forward" in vars(module) for module in model.modules())


def test_refuses_a_model_that_it_would_not_serve_in_full():
    with pytest.raises(assay.InputError, match=r"Sequential has none of .* It has GRU, Sequential"):
        assay.patch(torch.nn.Sequential(torch.nn.GRU(1, 1)))
    layer = hybrid().model.layers[0].linear_attn
    layer.gain = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(assay.InputError, match="has gain, which a patch would leave out"):
        assay.patch(layer)
    layer.__class__ = type("Mine", (type(layer),), {"forward": lambda *_: None})
    with pytest.raises(assay.InputError, match="Mine has a forward of its own"):
        assay.patch(layer)


def test_refuses_a_call_whose_sequences_or_states_would_mix():
    model, ids = hybrid(), tokens(1, 4)
    _, cache = served(model, ids, 4)
    with assay.patch(model, "pace-4"):
        with pytest.raises(assay.InputError, match="no cu_seq_lens_q"):
            model(ids, seq_idx=torch.tensor([[0, 0, 1, 1]]))
        with pytest.raises(assay.InputError, match="cannot continue from a cache"):
            model(ids, cache=cache, cu_seq_lens_q=torch.tensor([0, 2, 4]))
        with pytest.raises(assay.InputError, match=r"holds states of torch\.float32"):
            model(ids, cache=cache)
