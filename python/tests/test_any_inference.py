"""What is inferred from a reference and an example, and what is refused."""

import ctypes

import assay
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from assay._torch_reference.operation import Operation
from planted_faults import segment_means

randn = torch.randn


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def inferred(reference, *example, **keywords):
    return Operation({"reference": reference, "example": example, **keywords})


def shapes_of(reference, *example, **keywords):
    operation = inferred(reference, *example, **keywords)
    lengths = operation.survey.lengths
    return " ".join(
        f"[{','.join(str(lengths[name, i]) for i in range(x.dim()))}]"
        for name, x in operation.example.tensors.items()
    )


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def turned(x, cos):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos, second * cos], -1)


@pytest.mark.parametrize(
    ("reference", "shapes", "expected"),
    [
        (lambda a, b: a @ b, [(8, 12), (12, 20)], "[a0,a1] [a1,b1]"),
        (lambda x, w: x * w, [(16, 16), (16,)], "[x0,x1] [x1]"),
        (lambda x: sum(x[t] for t in range(len(x))) + x[0], [(4, 9)], "[x0,x1]"),
        (
            attention,
            [(1, 4, 16, 16), (1, 2, 16, 16), (1, 2, 16, 16)],
            "[q0,2*k1,q2,q3] [q0,k1,q2,q3] [q0,k1,q2,q3]",
        ),
        (turned, [(6, 32), (6, 16)], "[x0,2*cos1] [x0,cos1]"),
        (lambda x, y: x.diff(dim=0) * y, [(10, 4), (9, 4)], "[y0+1,x1] [y0,x1]"),
        (lambda x, y: x.view(len(x), 6, 5) * y, [(12, 30), (6, 5)], "[x0,30] [6,5]"),
        (
            lambda x, y: x.unflatten(1, y.shape) * y,
            [(12, 35), (7, 5)],
            "[x0,y1*y0] [y0,y1]",
        ),
        # Each would take other lengths, but has a constant that is meant for the example's.
        (lambda q, k: q @ k.T * 64**-0.5, [(9, 64), (7, 64)], "[q0,64] [k0,64]"),
        (lambda xy: xy[:, 1].atan2(xy[:, 0]), [(9, 2)], "[xy0,2]"),
        (lambda box: (box[:, 2:4] - box[:, :2]).prod(-1), [(9, 4)], "[box0,4]"),
        (
            lambda x, w: F.conv1d(x, w, padding=3)[..., : x.shape[2]],
            [(2, 6, 20), (5, 6, 4)],
            "[x0,x1,x2] [w0,x1,4]",
        ),
    ],
)
def test_lengths_move_together_follow_others_or_stay(reference, shapes, expected):
    assert shapes_of(reference, *map(randn, shapes)) == expected


def test_an_encoder_layers_fast_path_does_not_hide_that_attention_is_quadratic():
    """Or a check would stretch its tokens until memory ran out."""
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True).eval()
    seconds = inferred(layer, randn(2, 9, 32)).survey.cost.seconds
    short, long = (seconds({"src0": 1, "src1": tokens}) for tokens in (2**15, 2**16))
    assert long / short == pytest.approx(4, rel=0.05)
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_large_weight_does_not_count_against_a_cases_rows():
    """Fewer rows would leave it as large, so every case would have the fewest."""
    operation = inferred(torch.nn.Linear(4096, 1024), randn(4, 4096))
    assert operation.seconds('{"input0": 1}') == 0
    assert 0 < operation.seconds('{"input0": 12}') < 0.1


def test_an_axis_has_the_role_that_parts_of_it_show():
    axes = inferred(attention, *randn(3, 2, 3, 20, 16)).survey.axes
    roles = [axes[f"q{i}"].role for i in range(4)]
    assert roles == ["independent", "independent", "sequential", "channel"]


def test_an_integer_that_states_a_size_follows_it_and_an_option_does_not():
    operation = inferred(lambda x, width, k: x.topk(k).values, randn(3, 40), 40, 3)
    assert {name: find({"x": randn(5, 7)}) for name, find in operation.example.derived.items()} == {
        "width": 7
    }


def chunks(diagonal):
    """[tokens, heads, chunk], as FLA's solve_tril takes them."""
    return randn(3, 2, 4, 4).tril(diagonal).flatten(1, 2).transpose(0, 1)


@pytest.mark.parametrize(
    ("reference", "make", "expected"),
    [
        (lambda x, y: x * y.exp(), lambda: -torch.rand(8, 16), "log gate"),
        (lambda x, y: x * y, lambda: F.normalize(randn(8, 16)), "unit rows"),
        (lambda x, y: x * y, lambda: torch.ones(16), "gain"),
        (lambda x, y: x * y.softmax(-1), lambda: randn(8, 16), "logit"),
        (lambda x, y: x * (30 * (y / 30).tanh()).softmax(-1), lambda: randn(8, 16), "logit"),
        (lambda x, y: x * (y - y.amax(-1, True)).exp(), lambda: randn(8, 16), "logit"),
        (lambda x, y: (x * y).softmax(-1), lambda: randn(8, 16), "activation"),
        (lambda x, y: x * y.relu().softmax(-1), lambda: randn(8, 16), "activation"),
        (lambda x, y: x * y.log(), lambda: torch.rand(8, 16), "fraction"),
        (lambda x, y: x * y.sqrt(), lambda: torch.zeros(8, 16), "positive"),
        (lambda x, y: x * y, lambda: randn(8, 8).repeat(1, 2), "activation, equal halves"),
        (lambda x, y: x * y, lambda: torch.ones(8, 16).tril().bool(), "triangular mask"),
        (lambda x, y: x.sum() * y, lambda: chunks(-1), "activation, strictly triangular chunks"),
        (lambda x, y: x.sum() * y, lambda: chunks(0), "activation, triangular chunks"),
        (lambda x, y: x[y], lambda: torch.tensor([5, 1, 1]), "indices"),
        (lambda x, y: x[y], lambda: torch.tensor([[5, 1], [1, 7]]), "indices"),
        (lambda x, y: x[y], lambda: randn(40, 8).topk(2).indices, "choices, none twice in a row"),
        (lambda x, y: x * y, lambda: torch.arange(16), "positions"),
        (segment_means, lambda: torch.tensor([0, 3, 8]), "offsets"),
    ],
)
def test_an_input_keeps_what_its_example_shows(reference, make, expected):
    *_, kind = inferred(reference, randn(8, 16), make()).survey.kinds.values()
    assert str(kind) == expected


def test_a_token_takes_a_few_experts_and_each_once():
    def by_expert(x, weight, experts):
        out = torch.zeros_like(x)
        for expert, matrix in enumerate(weight):
            tokens, _ = torch.where(experts == expert)
            out.index_add_(0, tokens, x[tokens] @ matrix)
        return out

    def dense(x, weight, experts):
        gates = x.new_zeros(len(x), len(weight)).scatter(1, experts, 1)
        return torch.einsum("te,ti,eio->to", gates, x, weight)

    example = randn(24, 16), randn(6, 16, 16), randn(24, 6).topk(2).indices
    families = ["ordinary", "tails"]
    report = assay.check(dense, reference=by_expert, example=example, families=families)
    assert report.passed, report
    assert report.details["extent"]["largest"]["experts1"] == 6


@pytest.mark.parametrize("kept", [40, 24])
def test_a_permutation_or_a_long_top_k_is_still_stretched(kept):
    def gather(x, order):
        return x.gather(1, order)

    example = randn(12, 40), randn(12, 40).topk(kept).indices
    report = assay.check(gather, reference=gather, example=example)
    assert report.passed, report
    assert min(report.details["extent"]["largest"].values()) > 1000
    assert sum(family["declined"] for family in report.details["families"]) < 10


def test_pytorch_may_fill_a_tensor_of_its_own():
    def loss(logits, labels):
        lengths = [len(logits)] * len(labels), [labels.shape[1]] * len(labels)
        return F.ctc_loss(logits.log_softmax(-1), labels, *lengths)

    example = randn(20, 3, 9), torch.randint(1, 9, (3, 5))
    assert assay.check(loss, reference=loss, example=example, families="example").passed


def by_conv1d(x, weight):
    return F.conv1d(F.pad(x, (weight.shape[1] - 1, 0)), weight[:, None], groups=len(weight))


def by_taps(x, weight):
    padded = F.pad(x, (weight.shape[1] - 1, 0))
    return sum(padded[:, j : j + x.shape[1]] * tap[:, None] for j, tap in enumerate(weight.T))


@pytest.mark.parametrize("plain", [by_conv1d, by_taps])
def test_a_short_convolution_stays_short(plain):
    report = assay.check(plain, reference=plain, example=(randn(8, 20), randn(8, 4)))
    assert report.passed, report
    assert "weight1 taps" in str(report)
    largest = report.details["extent"]["largest"]
    assert largest["weight1"] == 9
    assert largest["x1"] > 4096


def test_a_convolution_meets_fewer_tokens_than_taps():
    def skips_short_sequences(x, weight):
        return by_conv1d(x, weight) * (x.shape[1] >= weight.shape[1] - 1)

    example = randn(8, 20), randn(8, 4)
    assert assay.check(
        skips_short_sequences, reference=by_conv1d, example=example, families="tails"
    ).failures


def test_stated_axes_replace_the_inferred_ones():
    axes = {"a": "[rows, 8]", "b": "[8, columns]"}
    assert (
        shapes_of(lambda a, b: a @ b, randn(8, 8), randn(8, 8), axes=axes) == "[rows,8] [8,columns]"
    )


def filled_outside(x):
    out, values = torch.empty_like(x), x.contiguous()
    with torch._C.DisableTorchFunction():
        ctypes.memmove(out.data_ptr(), values.data_ptr(), out.nbytes)
    return out + 1


@torch.library.custom_op("mine::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: F.dropout(x, 0.5), "random numbers, in aten::bernoulli"),
        (lambda x: x + torch.randn_like(x), "random numbers, in aten::randn_like"),
        (lambda x: x * np.random.default_rng().random(), "different values of out"),
        (twice, "calls mine::twice"),
        (filled_outside, "fills a tensor outside PyTorch"),
        (lambda x: torch.from_numpy(np.exp(x.numpy())), "calls Tensor.numpy"),
        (lambda x: x @ x, "raised RuntimeError: mat1 and mat2"),
        (lambda x: None, "returns no tensor"),
        (lambda x: "done", "returned a str"),
    ],
)
def test_a_reference_that_can_judge_nothing_is_refused_with_the_cause(reference, words):
    with pytest.raises(assay.InputError, match=words):
        inferred(reference, randn(4, 6))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"example": None}, "needs an example"),
        ({"example": 3}, "the example is a int"),
        ({"example": (1.5,)}, "no PyTorch tensor"),
        ({"example": (np.ones(3),)}, "example's x is no PyTorch tensor"),
        ({"example": lambda: 1 / 0}, "the example raised ZeroDivisionError"),
        ({"reference": None}, "example goes with a reference"),
        ({"op": "delta.prefill"}, "leave out op"),
        ({"device": "cuda"}, "the example is on cpu"),
        ({"kinds": {"y": "logit"}}, "kinds names y, which is no input: x"),
        ({"kinds": {"x": "big"}}, "the kind of x is 'big'"),
        ({"kinds": {"x": [1, 0]}}, "runs backwards"),
        ({"sizes": {"width": [8]}}, "which is no axis: x1, x0"),
        ({"sizes": {"x1": [0]}}, "must be positive integers"),
        ({"sizes": "all"}, 'sizes must be "example"'),
        ({"axes": {"x": "[n, n]"}}, r"x has shape \[4, 6\], but n is 4"),
        ({"axes": {"x": "[n]"}}, "its shape is"),
        ({"forms": [lambda x: x.exp() + 1]}, "form 1 cannot be used: in fp64 its out differs"),
        ({"extra_families": {"big": 3}}, "must map each name to a function"),
    ],
)
def test_a_wrong_keyword_is_refused_with_the_cause(keywords, words):
    given = {"reference": lambda x: x.exp(), "example": (randn(4, 6),), **keywords}
    with pytest.raises(assay.InputError, match=words):
        assay.check(torch.exp, **given)
