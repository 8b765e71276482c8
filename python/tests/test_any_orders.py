"""A kernel may add its terms, and break its ties, in another order than the reference."""

import re
from functools import partial

import assay
import numpy as np
import pytest
import torch
import torch.nn.functional as F

randn = torch.randn


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def check(kernel, reference, *example, **keywords):
    return assay.check(kernel, reference=reference, example=example, failures=None, **keywords)


def serial(operation, x):
    """As one thread for each row does. PyTorch's scans on a CPU would accumulate in fp64."""
    with np.errstate(all="ignore"):
        return torch.from_numpy(operation.accumulate(x.contiguous().numpy(), -1))


def total(x):
    return serial(np.add, x)[..., -1:]


def mean(x):
    return total(x) / x.shape[-1]


def variance(x):
    return mean((x - mean(x)).square())


def standardised(x):
    return (x - mean(x)) / (variance(x) + 1e-5).sqrt()


SERIAL = {
    "norm": (lambda x: total(x * x).sqrt(), lambda x: x.norm(dim=-1, keepdim=True)),
    "var": (variance, lambda x: x.var(-1, correction=0, keepdim=True)),
    "std_mean": (
        lambda x: (variance(x).sqrt(), mean(x)),
        lambda x: torch.std_mean(x, -1, correction=0, keepdim=True),
    ),
    "layer_norm": (standardised, lambda x: F.layer_norm(x, x.shape[-1:])),
    "logcumsumexp": (lambda x: serial(np.logaddexp, x), lambda x: x.logcumsumexp(-1)),
}


@pytest.mark.parametrize("name", SERIAL)
def test_a_sum_inside_a_call_may_be_added_one_by_one(name):
    kernel, reference = SERIAL[name]
    report = check(kernel, reference, randn(8, 100))
    assert report.passed, report


def test_a_variance_may_still_not_come_from_the_mean_square():
    def kernel(x):
        return (x - mean(x)) / (mean(x * x) - mean(x).square() + 1e-5).abs().sqrt()

    _, reference = SERIAL["layer_norm"]
    assert not check(kernel, reference, randn(8, 100), families="offset").passed


def test_a_long_sum_may_still_not_stop_early():
    def kernel(x):
        return total(x[:, : 2**15].square()).sqrt()

    _, reference = SERIAL["norm"]
    assert not check(kernel, reference, randn(8, 100), families="stretch-x1").passed


@pytest.mark.parametrize("order", [0, 1, 3, torch.inf, -torch.inf])
def test_a_norm_of_any_order_is_judged_closely(order):
    def reference(x):
        return torch.linalg.vector_norm(x, order)

    assert check(reference, reference, randn(8, 20), families="ordinary").passed
    assert not check(
        lambda x: reference(x) * 1.001, reference, randn(8, 20), families="ordinary"
    ).passed


def test_pytorchs_embedding_bag_passes_though_repeated_rows_all_round_one_way():
    report = check(
        lambda table, ids: F.embedding_bag(ids, table, mode="mean"),
        lambda table, ids: table[ids].mean(1),
        randn(40, 16, requires_grad=True),
        torch.randint(40, (6, 5)),
        families=["tails", "stretch-ids1"],
    )
    assert report.passed, report


def test_a_transposed_convolution_sums_over_its_input_channels():
    def kernel(x, weight):
        return total(x.mT[:, None] * weight[:, :, 0].T[:, None])[..., 0]

    example = torch.rand(2, 4000, 3), torch.rand(4000, 1, 1)
    report = check(
        kernel, lambda x, w: F.conv_transpose1d(x, w), *example, sizes="example", families="example"
    )
    assert report.passed, report


@pytest.mark.parametrize(
    "reference",
    [
        lambda x, ids: torch.zeros(4).index_put((ids,), x, accumulate=True),
        lambda x, ids: torch.zeros(4).index_put_((ids,), x, accumulate=True),
        lambda x, ids: torch.zeros(4).scatter_reduce(0, ids, x, "sum"),
    ],
)
def test_atomics_may_land_in_any_order(reference):
    def kernel(x, ids):
        return torch.zeros(4).index_add(0, ids.flip(0), x.flip(0))

    for seed in range(4):
        report = check(kernel, reference, randn(60), torch.randint(4, (60,)), seed=seed)
        assert report.passed, report


def test_a_sort_may_turn_every_tie_round():
    def kernel(x):
        return x.shape[-1] - 1 - x.flip(-1).argsort(stable=True)

    example = randn(16, 64).bfloat16()
    report = check(kernel, lambda x: x.argsort(), example)
    assert report.passed, report
    assert not check(kernel, lambda x: x.argsort(stable=True), example, families="ties").passed


def test_no_near_tie_of_a_router_is_missed_among_many_tokens():
    def reference(x, weight):
        return (x @ weight.T).float().softmax(-1).topk(2).indices

    def kernel(x, weight, skips=0):
        return (x @ weight.T).topk(2 + skips).indices[:, [0, -1]]

    x, weight = randn(2**14, 8).bfloat16(), (randn(5, 8) * 0.1).bfloat16()
    keywords = {"sizes": "example", "families": ["ordinary", "offset"]}
    report = check(kernel, reference, x, weight, **keywords)
    assert report.passed, report
    assert not check(partial(kernel, skips=1), reference, x[:8], weight, **keywords).passed


def sum_of_places(x):
    return ((x == x.amax(-1, keepdim=True)) * torch.arange(x.shape[-1])).sum(-1)


def by_smaller_values(x):
    rest = x.masked_fill(x == x.amax(-1, keepdim=True), -torch.inf)
    return torch.stack([x.argmax(-1), rest.argmax(-1)], -1)


def by_looking_values_up(x):
    return (x.topk(2).values[..., None] == x[:, None]).int().argmax(-1)


@pytest.mark.parametrize(
    ("kernel", "reference", "fault"),
    [
        (sum_of_places, lambda x: x.argmax(-1), "out of range|none of the tied"),
        (lambda x: sum_of_places(x) % 64, lambda x: x.max(-1).indices.int(), "none of the tied"),
        (by_smaller_values, lambda x: x.topk(2).indices, "none of the tied"),
        (by_looking_values_up, lambda x: x.topk(2).indices, "has an index twice"),
    ],
)
def test_a_tie_excuses_only_its_own_elements_once_each(kernel, reference, fault):
    report = check(kernel, reference, randn(8, 64), sizes="example", families="ties")
    assert re.search(fault, str(report)), report
    assert not report.passed


@pytest.mark.parametrize("dropped", [0, -torch.inf])
def test_a_near_tie_between_groups_of_experts_carries_over_to_the_experts(dropped):
    def route(x, weight):
        scores = (x @ weight.T).sigmoid().unflatten(1, (4, -1))
        best = scores.amax(-1).topk(2).indices
        kept = torch.zeros_like(scores[..., 0], dtype=torch.bool).scatter(1, best, True)
        return scores.masked_fill(~kept[..., None], dropped).flatten(1).topk(3).indices

    # Among so many tokens, some have a tie in both choices.
    example = randn(12, 64).bfloat16(), (randn(32, 64) * 0.1).bfloat16()
    report = check(route, route, *example, families="stretch-x0", seed=2)
    assert report.passed, report


def by_expert(experts, stable=False):
    return experts.flatten().argsort(stable=stable)


def test_a_counting_sort_passes_where_the_reference_leaves_the_order_open():
    experts, stably = torch.randint(8, (20, 2)), partial(by_expert, stable=True)
    assert not torch.equal(by_expert(experts), stably(experts))
    assert check(stably, by_expert, experts, families="example").passed
    assert check(by_expert, by_expert, experts, families="example").passed
    assert not check(by_expert, stably, experts, families="example").passed
    assert not check(lambda x: by_expert(-x), by_expert, experts, families="example").passed
