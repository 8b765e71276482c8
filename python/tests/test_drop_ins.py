"""assay.ops in place of FLA's functions: their options, and the models that call them."""

from functools import partial

import assay
import pytest
import torch
from assay import ops
from test_ops import NO_GPU, on_each_device

RULES = [ops.chunk_gated_delta_rule, ops.fused_recurrent_gated_delta_rule]
PRODUCT = partial(ops.chunk_gated_delta_product, num_householder=1)


def call_of(device, tokens):
    torch.manual_seed(0)
    draw = partial(torch.randn, 2, tokens, device=device)
    return {
        "q": draw(1, 16),
        "k": draw(1, 16),
        "v": draw(2, 8),
        "g": -draw(2).abs(),
        "beta": draw(2).sigmoid(),
        "initial_state": torch.randn(2, 2, 16, 8, device=device),
        "output_final_state": True,
        "use_qk_l2norm_in_kernel": True,
    }


@on_each_device
@pytest.mark.parametrize("function", [*RULES, PRODUCT])
@pytest.mark.parametrize("tokens", [1, 5])
@pytest.mark.parametrize("layout", ["state_v_first", "transpose_state_layout"])
@pytest.mark.parametrize("has_bias", [False, True])
def test_honours_the_options_of_flas_layer(device, function, tokens, layout, has_bias):
    call = call_of(device, tokens)
    a, b = call["g"] + 1, call["beta"] - 1
    rates, biases = torch.randn(2, 2, device=device)
    g = -rates.exp() * torch.nn.functional.softplus(a + has_bias * biases)
    o, state = ops.chunk_gated_delta_rule(**call | {"g": g, "beta": 2 * b.sigmoid()})
    before = call["initial_state"].mT.contiguous()
    raw = {"g": a, "A_log": rates, "dt_bias": biases if has_bias else None, "beta": b}
    flags = ["use_gate_in_kernel", "use_beta_sigmoid_in_kernel", "allow_neg_eigval", layout]
    found = function(**call | raw | dict.fromkeys(flags, True) | {"initial_state": before})
    torch.testing.assert_close(found, (o, state.mT))
    assert found[1].is_contiguous()
    assert torch.equal(before, call["initial_state"].mT)


@pytest.mark.parametrize("function", RULES)
@pytest.mark.parametrize("tokens", [1, 5])
def test_raw_gates_have_gradients(function, tokens):
    call = call_of("cpu", tokens)
    leaves = rates, biases = [torch.randn(2, requires_grad=True) for _ in range(2)]
    g = -rates.exp() * torch.nn.functional.softplus(call["g"] + biases)
    outputs = (
        function(**call, use_gate_in_kernel=True, A_log=rates, dt_bias=biases)[0],
        function(**call | {"g": g})[0],
    )
    torch.testing.assert_close(*(torch.autograd.grad(o.square().sum(), leaves) for o in outputs))


@on_each_device
def test_a_graphs_padding_changes_nothing(device):
    call = {
        name: x[:1].bfloat16() if torch.is_tensor(x) else x
        for name, x in call_of(device, 90).items()
        if name != "initial_state"
    }
    call |= {name: call[name].repeat(1, 1, 1, 8) for name in "qkv"}
    offsets = torch.tensor([0, 70, 70], device=device)
    o, states = ops.chunk_gated_delta_rule(
        **call, cu_seqlens=offsets, use_graph=True, max_num_seqs=2
    )
    used = {name: x[:, :70] if torch.is_tensor(x) else x for name, x in call.items()}
    torch.testing.assert_close((o[:, :70], states[:1]), ops.chunk_gated_delta_rule(**used))
    assert not states[1].any()


@pytest.mark.parametrize("function", [*RULES, PRODUCT])
def test_takes_an_option_that_changes_nothing_and_refuses_any_other(function):
    call = partial(function, **call_of("cpu", 3))
    harmless = {"chunk_size": 32, "disable_recompute": True, "use_cache": True, "cp_context": None}
    torch.testing.assert_close(call(**harmless, num_items_in_batch=torch.tensor(5)), call())
    assert call(output_final_state=False)[1] is None
    for name in (
        "cp_context",
        "return_intermediate_states",
        "head_first",
        "gk",
        "gv",
        "unheard_of",
    ):
        with pytest.raises(NotImplementedError, match=f"option {name}"):
            call(**{name: True})
    for options, message in [
        ({"seq_idx": torch.zeros(2, 3)}, "seq_idx says that the batch is packed"),
        ({"allow_neg_eigval": True}, "needs use_beta_sigmoid_in_kernel"),
        ({"use_gate_in_kernel": True}, "needs g and A_log"),
        ({"use_gate_in_kernel": True, "A_log": torch.zeros(1)}, r"A_log has shape \[1\]"),
    ]:
        with pytest.raises(assay.InputError, match=message):
            call(**options)


@on_each_device
@pytest.mark.parametrize("op", ["delta.prefill", "delta.backward", "delta.decode"])
def test_the_recurrent_function_is_of_class_fp32(device, op):
    report = assay.check(
        ops.fused_recurrent_gated_delta_rule,
        like="fla",
        op=op,
        device=device,
        precision="fp32",
        rounds=[],
        families=["ordinary", "options", "one-key", "strides"],
    )
    assert report, str(report)


@pytest.mark.parametrize(
    ("tokens", "kernels"), [(1, ["delta-decode"]), (2, ["delta-prefill-portable"])]
)
def test_the_recurrent_function_runs_a_kernel_of_that_class(tokens, kernels, monkeypatch):
    launched = []
    for module in (ops._one_token, ops._product):
        monkeypatch.setattr(module, "launch", lambda name, *_: launched.append(name))
    ops.fused_recurrent_gated_delta_rule(**call_of("cpu", tokens))
    assert launched == kernels


def use_drop_ins(monkeypatch):
    from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

    monkeypatch.setattr(qwen, "torch_chunk_gated_delta_rule", RULES[0])
    monkeypatch.setattr(qwen, "torch_recurrent_gated_delta_rule", RULES[1])


def test_qwen_gives_the_same_logits_and_gradients(monkeypatch):
    from models import TOKENS, small_qwen

    model = small_qwen()

    def results():
        counted = torch.tensor(TOKENS.numel())
        trained = model(TOKENS, labels=TOKENS, num_items_in_batch=counted, use_cache=False)
        gradients = torch.autograd.grad(trained.loss, list(model.parameters()))
        generated = model.generate(
            TOKENS,
            max_new_tokens=4,
            do_sample=False,
            output_logits=True,
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        return trained.logits, gradients, generated.logits

    expected = results()
    use_drop_ins(monkeypatch)
    torch.testing.assert_close(results(), expected, rtol=1e-4, atol=1e-4)


@NO_GPU
@pytest.mark.parametrize("tokens", [40, 200])
def test_flas_layer_is_captured_and_gives_the_same_output(tokens, monkeypatch):
    source = pytest.importorskip("fla.layers.gated_deltanet")
    torch.manual_seed(0)
    layer = source.GatedDeltaNet(
        hidden_size=256, head_dim=128, expand_v=1, num_heads=2, use_short_conv=False, use_gate=False
    )
    layer = layer.cuda().bfloat16().eval()
    x = torch.randn(2, tokens, 256, device="cuda").bfloat16()
    with torch.no_grad():
        with assay.capture(layer, "real.safetensors"):
            expected = layer(x)[0].float()
        for function in RULES:
            monkeypatch.setattr(source, function.__name__, function)
        assert (layer(x)[0] - expected).norm() < 0.02 * expected.norm()
    assert assay.check(RULES[0], like="fla", inputs="real.safetensors")


@on_each_device
def test_a_step_keeps_the_state_of_a_sequence_with_no_token(device):
    q, k, v = torch.randn(3, 1, 2, 1, 64, device=device).bfloat16()
    state, offsets = (
        torch.randn(2, 1, 64, 64, device=device),
        torch.tensor([0, 0, 2], device=device),
    )
    before = state.clone()
    given = {"initial_state": state, "cu_seqlens": offsets, "output_final_state": True}
    _, after = ops.fused_recurrent_gated_delta_rule(q, k, v, **given)
    assert torch.equal(state, before)
    assert torch.equal(after[0], state[0])
    assert not torch.equal(after[1], state[1])
