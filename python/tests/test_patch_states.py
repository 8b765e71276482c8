"""The states that a patched model keeps in its cache."""

import assay
import pytest
import torch
from hybrids import NO_GPU, assert_same, error, hybrid, served, tokens, trained
from safetensors.torch import load_file

HEADS = {"pace-4-8": [[1], [2]]}
PACKED = ["int8", "pace-4", "pace-4-8"]


def patch(model, state):
    return assay.patch(model, state, HEADS.get(state))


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
def test_the_cache_holds_what_a_prefill_and_decode_steps_leave(state):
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
