import assay
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch_kernels import token_loop

OP = "delta.prefill"


def inputs(dtype=torch.bfloat16):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 40, 2, 16).to(dtype)
    return {"q": q, "k": k, "v": v, "beta": torch.rand(40, 2), "g": -torch.rand(40, 2) / 20}


def test_passes_right_outputs_as_a_tuple_or_by_name():
    arguments = inputs() | {"l2norm": True, "scale": None}
    o, state = token_loop(**arguments)
    assay.assert_close(OP, arguments, (o, state), precision="fp32")
    assay.assert_close(OP, arguments, {"output": o}, precision="fp32")


def test_names_the_place_of_an_error_that_the_usual_tolerance_passes():
    arguments = inputs(torch.float32) | {"l2norm": True}
    o, state = token_loop(**arguments)
    wrong = o.clone()
    wrong[33, 1] *= 1.001
    torch.testing.assert_close(wrong, o, atol=1e-2, rtol=1e-2)
    with pytest.raises(
        AssertionError, match=r"o is [\d.]+% off; rounding explains.*\n.*token 33.*head 1"
    ):
        assay.assert_close(OP, arguments, (wrong, state), precision="fp32")


def test_holds_a_kernel_to_its_class():
    arguments = inputs() | {"l2norm": True}
    narrow = {"final_state": token_loop(**arguments)[1].bfloat16()}
    assay.assert_close(OP, arguments, narrow, precision="narrow-state")
    with pytest.raises(AssertionError, match="class fp32: final_state is"):
        assay.assert_close(OP, arguments, narrow, precision="fp32")


def test_takes_a_batch_axis_other_names_and_conventions():
    arguments = inputs()
    o, state = token_loop(**arguments, l2norm=True, cu_seqlens=torch.tensor([0, 20, 40]))
    batched = {name: x.unflatten(0, (2, 20)) for name, x in arguments.items()}
    batched["use_qk_l2norm_in_kernel"] = True
    outputs = (o.unflatten(0, (2, 20)), state.mT)
    assay.assert_close(OP, batched, outputs, conventions={"state": "vk"})
    with pytest.raises(AssertionError, match="final_state"):
        assay.assert_close(OP, batched, outputs)


@pytest.mark.parametrize("library", [jnp, np])
def test_takes_bf16_from_other_libraries(library):
    def convert(x):
        dtype = jnp.bfloat16 if x.dtype == torch.bfloat16 else np.float32
        return library.asarray(x.float().numpy().astype(dtype))

    arguments = {name: convert(x) for name, x in inputs().items()} | {"l2norm": True}
    o, state = map(convert, token_loop(**inputs(), l2norm=True))
    assay.assert_close(OP, arguments, (o, state), precision="fp32")
    with pytest.raises(AssertionError, match="o is"):
        assay.assert_close(OP, arguments, (-o, state), precision="fp32")


def test_judges_an_updated_pool():
    step = {name: x[:1] for name, x in inputs().items()}
    pool = torch.randn(1, 2, 16, 16)
    o, after = token_loop(**step, initial_state=pool)
    step |= {"pool": pool, "slots": torch.tensor([0], dtype=torch.int32)}
    assay.assert_close("delta.decode", step, (o, after), precision="fp32")
    with pytest.raises(AssertionError, match="pool is"):
        assay.assert_close("delta.decode", step, (o, pool), precision="fp32")


def test_nan_on_both_sides_is_no_pass():
    arguments = inputs() | {"v": torch.full((40, 2, 16), torch.nan).bfloat16()}
    with pytest.raises(AssertionError, match="inconclusive"):
        assay.assert_close(OP, arguments, token_loop(**arguments))


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ({}, "no output to judge"),
        ({"y": np.zeros(1)}, "has no output y here: use final_state, o"),
        ({"o": np.zeros((2, 40, 16))}, r"o has shape \[2, 40, 16\], but must be \[40, 2, 16\]"),
        (np.zeros((40, 2, 16)), r"a mapping, or \(o, final_state\)"),
    ],
)
def test_names_bad_outputs(outputs, cause):
    with pytest.raises(assay.InputError, match=cause):
        assay.assert_close(OP, inputs(), outputs)
