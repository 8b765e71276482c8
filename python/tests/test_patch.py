"""assay.patch on transformers' models, whose own PyTorch code is the reference."""

import copy
import pickle

import assay
import pytest
import torch
import transformers
from hybrids import FAMILIES, hybrid, served, tokens
from safetensors.torch import load_file
from torch.profiler import profile

NO_GPU = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="GPU TESTS SKIPPED: there is no GPU"
)
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
HEADS = {"pace-4-8": [[1], [2]]}
PACKED = ["int8", "pace-4", "pace-4-8"]


def patch(model, state):
    return assay.patch(model, state, HEADS.get(state))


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


def runs_on_ours(model):
    with profile() as events:
        model(tokens(1, 2))
    return "assay::delta_prefill" in {event.name for event in events.events()}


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


@pytest.mark.parametrize("state", ["bf16", "pace-4-8"])
def test_each_beam_keeps_its_own_rounded_state(state):
    model, ids = hybrid(), tokens(1, 5)
    options = {"output_scores": True, "return_dict_in_generate": True, "length_penalty": 0.0}
    with patch(model, state):
        beams = model.generate(
            ids, max_new_tokens=10, num_beams=3, num_return_sequences=3, **options
        )
        logits, _ = served(model, beams.sequences[:, :-1], 5)
    scores = logits[:, 4:].log_softmax(-1).gather(-1, beams.sequences[:, 5:, None]).sum((1, 2))
    assert len(beams.beam_indices.unique()) > 1
    torch.testing.assert_close(scores, beams.sequences_scores, rtol=0, atol=0.02)


@pytest.mark.parametrize("state", ["fp32", "pace-4"])
@torch.no_grad()
def test_a_cache_rolls_back_for_speculative_decoding(state):
    model, ids = hybrid(), tokens(1, 12)
    with patch(model, state):
        expected, _ = served(model, ids, 4)
        _, cache = served(model, ids[:, :6], 4)
        cache.activate_past_recording(recurrent_states_to_keep=4)
        model(torch.cat([ids[:, 6:8], tokens(1, 2)], dim=1), cache=cache)
        cache.crop(-2)
        assert error(model(ids[:, 8:], cache=cache).logits, expected[:, 8:]) < 1e-4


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


@pytest.mark.parametrize(
    ("state", "bits"),
    [("fp32", 32), ("bf16", 16), ("int8", 9.28), ("pace-4", 5.03), ("pace-4-8", 6.8)],
)
def test_the_cache_holds_the_manuals_bits_and_nothing_else(state, bits):
    model = hybrid(size=128)
    with patch(model, state):
        _, cache = served(model, tokens(2, 4), 2)
    held = [x for value in vars(cache.layers[2]).values() for x in leaves(value)]
    others = cache.get_conv_state(2).nbytes + cache.layers[2].cumulative_length_linear.nbytes
    size = sum(x.untyped_storage().nbytes() for x in held) - others
    # The manual's bits leave out each head's count, and the padding to 16 bytes.
    assert 0 <= size / (2 * 4) - bits * 128 * 128 / 8 < 40


def leaves(value):
    return [x for x in torch.utils._pytree.tree_leaves(value) if isinstance(x, torch.Tensor)]


@pytest.mark.parametrize("state", PACKED)
def test_the_cache_holds_what_the_references_schedule_leaves(state):
    """Of the first layer, whose inputs no rounding has reached."""
    model, ids = hybrid(), tokens(1, 12)
    with assay.capture(model, "real.safetensors", limit=1):
        model(ids)
    real = {name[6:]: x for name, x in load_file("real.safetensors").items()}
    wide = HEADS.get(state, [[]])[0]
    sizes = {"key_heads": 2, "value_heads": 4, "key_dim": 64, "value_dim": 64}
    form = assay.ops.PaceFormat(state, **sizes, wide_heads=wide, device="cpu")
    pool, slot = form.new_pool(1), torch.tensor([0])
    stream = [real[name] for name in ("q", "k", "v", "g", "beta")]
    assay.ops.pace_prefill(*(x[:4] for x in stream), pool, slot, form, l2norm=True)
    for token in range(4, 12):
        assay.ops.pace_decode(*(x[token, None] for x in stream), pool, slot, form, l2norm=True)
    with patch(model, state):
        found = served(model, ids, 4)[1].get_recurrent_state(0)
    states = [assay.ops.pace_dequantize(x[:, : form.state_bytes], form) for x in (found, pool)]
    assert error(*states) < 0.01  # A few ties may fall the other way.


def test_fewer_bits_move_the_logits_more():
    model, ids = hybrid(), tokens(2, 24)
    expected, errors = model(ids).logits, []
    for state in ("fp32", "bf16", "int8", "pace-4"):
        with patch(model, state):
            errors.append(error(served(model, ids, 4)[0], expected))
    assert errors == sorted(errors)
    assert errors[0] < 1e-4 < errors[1]
    assert errors[2] < 0.05


def test_gradients_pass_straight_through_a_packed_state():
    model, ids = hybrid(), tokens(2, 12)

    def continued():
        _, cache = served(model, ids[:, :6], 3)
        model.zero_grad()
        logits = model(ids[:, 6:], cache=cache).logits
        logits.square().sum().backward()
        return model.model.layers[0].linear_attn.in_proj_qkv.weight.grad

    expected = trained(model, ids)
    with patch(model, "pace-4"):
        assert_same(trained(model, ids), expected)
    with patch(model.eval(), "fp32"):
        gradient = continued()
    with patch(model, "int8"):
        assert 0 < error(continued(), gradient) < 0.1


@pytest.mark.parametrize("state", ["bf16", "pace-4-8"])
@torch.no_grad()
def test_a_decode_step_compiles_whole_and_keeps_its_addresses(state):
    """So it reads no value on the host, which is what a CUDA graph needs."""
    model, steps = hybrid(), torch.randn(9, 2, 1, 32)
    layer = model.model.layers[0].linear_attn
    compiled = torch.compile(lambda *x: layer(*x), fullgraph=True, backend="aot_eager")
    with patch(model, state):
        caches = [served(model, tokens(2, 3), 3)[1] for _ in range(2)]
        address = caches[0].get_recurrent_state(0).data_ptr()
        for x in steps:
            torch.testing.assert_close(compiled(x, caches[0]), layer(x, caches[1]))
    assert caches[0].get_recurrent_state(0).data_ptr() == address
    assert torch.equal(*(cache.get_recurrent_state(0) for cache in caches))


def test_a_training_step_compiles_whole():
    layer, x = hybrid().model.layers[0].linear_attn, torch.randn(2, 5, 32)
    expected = torch.autograd.grad(layer(x).square().sum(), list(layer.parameters()))
    with assay.patch(layer):
        y = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    found = torch.autograd.grad(y.square().sum(), list(layer.parameters()))
    assert_same(dict(enumerate(found)), dict(enumerate(expected)))


@NO_GPU
@pytest.mark.parametrize("state", ["fp32", "bf16", *PACKED])
@torch.no_grad()
def test_a_cuda_graph_replays_the_decode_step(state):
    model = hybrid(size=128)
    patch(model, state)  # Before the move, which the formats must follow.
    layer = model.cuda().bfloat16().model.layers[0].linear_attn
    replayed, eager = (served(model, tokens(2, 5).cuda(), 3)[1] for _ in range(2))
    x, graph = torch.zeros(2, 1, 32, device="cuda").bfloat16(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(x, replayed)
    for _ in range(20):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(y, layer(x, eager))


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
