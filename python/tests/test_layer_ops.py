"""The convolution and the gated norm as operators: on the CPU, and on a GPU if there is one."""

from functools import partial

import assay
import pytest
import torch
from assay import ops
from test_ops import on_each_device

FAMILIES = ["ordinary", "tails", "strides"]


def convolution(x, weight, bias=None, **rest):
    out, state = ops.causal_conv(x, weight, bias, **rest)
    return {"out": out} | ({} if state is None else {"final_state": state})


def backward_of(forward):
    def gradients(**given):
        upstream = {name[2:]: given.pop(name) for name in list(given) if name.startswith("d_")}
        leaves = {
            name: x.requires_grad_()
            for name, x in given.items()
            if torch.is_tensor(x) and x.is_floating_point()
        }
        outputs = forward(**given)
        found = torch.autograd.grad(
            [outputs[name] for name in upstream], list(leaves.values()), list(upstream.values())
        )
        return {f"d_{name}": x for name, x in zip(leaves, found, strict=True)}

    return gradients


@on_each_device
@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize(
    ("op", "function", "more"),
    [
        ("delta.conv", convolution, {"families": [*FAMILIES, "packed", "decode"]}),
        (
            "delta.gated_norm",
            lambda **x: {"out": ops.gated_norm(**x, epsilon=1e-5)},
            {"families": [*FAMILIES, "amplitudes"], "conventions": {"epsilon": 1e-5}},
        ),
    ],
    ids=["conv", "norm"],
)
def test_each_passes_the_check(device, is_backward, op, function, more):
    function = backward_of(function) if is_backward else function
    report = assay.check(function, op=op + "_backward" * is_backward, device=device, **more)
    assert report, str(report)


@on_each_device
@pytest.mark.parametrize("taps", [1, 3, 4, 6])
def test_a_dense_batch_and_then_steps_equal_one_packed_call(device, taps):
    x, weight, bias = (
        torch.randn(shape, device=device) for shape in [(3, 9, 16), (16, taps), [16]]
    )
    offsets = torch.tensor([0, 9, 18, 27], device=device)
    whole = ops.causal_conv(
        x.flatten(0, 1), weight, bias, cu_seqlens=offsets, output_final_state=True
    )
    start, state = ops.causal_conv(x[:, :2], weight, bias, output_final_state=True)
    steps = [ops.causal_conv_step(token, weight, bias, state) for token in x[:, 2:].unbind(1)]
    torch.testing.assert_close(
        (torch.cat([start, torch.stack(steps, 1)], 1).flatten(0, 1), state), whole
    )


@on_each_device
def test_both_compile_whole_with_their_gradients(device):
    def loss_of(x, weight, gain):
        y, state = ops.causal_conv(x, weight, output_final_state=True)
        return ops.gated_norm(y, x, gain).square().sum() + state.sum()

    inputs = [
        torch.randn(shape, device=device, requires_grad=True) for shape in [(2, 5, 8), (8, 4), [8]]
    ]
    compiled = torch.compile(loss_of, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        *(torch.autograd.grad(f(*inputs), inputs) for f in (compiled, loss_of))
    )


ones = torch.ones


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(ops.causal_conv, ones(5, 8), ones(8, 1, 4)), r"and \[d, W\]"),
        (partial(ops.causal_conv, ones(5, 8), ones(7, 4)), r"weight has shape \[7, 4\]"),
        (
            partial(ops.causal_conv, ones(2, 5, 8), ones(8, 4), cu_seqlens=ones(2).int()),
            "must be 1",
        ),
        (
            partial(ops.causal_conv, ones(5, 8), ones(8, 4), cu_seqlens=ones(2)),
            "cu_seqlens has type",
        ),
        (
            partial(ops.causal_conv_step, ones(5, 8), ones(8, 4), None, ones(5, 4, 8)),
            r"\[5, 3, 8\]",
        ),
        (partial(ops.gated_norm, ones(5, 8), ones(5, 8).half(), ones(8)), "gate has type"),
        (partial(ops.gated_norm, ones(5, 8), ones(5, 8), ones(5)), r"weight has shape \[5\]"),
        (partial(ops.gated_norm, ones(5, 8), ones(5, 8), ones(8), 0), "must be positive"),
    ],
)
def test_an_error_names_the_tensor(call, message):
    with pytest.raises(assay.InputError, match=message):
        call()
