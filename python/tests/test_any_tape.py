"""A tape must give the very bits that running the reference again would."""

import assay
import pytest
import torch
import torch.nn.functional as F
from assay._torch_reference.operation import Operation
from plain_references import PAIRS


def delta_rule(q, k, g):
    q, k = q.float(), k.float()
    out, state = torch.zeros_like(q), q.new_zeros(q.shape[1], q.shape[1])
    for t in range(len(q)):
        state = state * g[t, :, None].exp()
        state = state + torch.einsum("k,v->kv", k[t], q[t] - (k[t, :, None] * state).sum(0))
        out[t] = q[t] @ state
    return out.to(g.dtype), state


def attention_by_rows(q, k, g):
    rows = []
    for t in range(len(q)):
        scores = (q[t : t + 1] @ k.T).float().masked_fill(torch.arange(len(q)) > t, -torch.inf)
        rows.append(scores.softmax(-1).to(g.dtype) @ g)
    return torch.cat(rows)


def leaky_average(q, k, g):
    state, total = torch.ones(q.shape[1], dtype=q.dtype), q[0] * 0
    for t in range(len(q)):
        state = torch.lerp(state, q[t].relu(), g[t].exp())
        total += torch.addcmul(state, k[t], torch.arange(q.shape[1]) / 7).to(q.dtype)
    return total


def with_a_branch(q, k, g):
    return sum(q[t] * k[t] if g[t, 0] < -0.5 else q[t] for t in range(len(q)))


def with_a_mask(q, k, g):
    return sum(torch.where(g[t] < -0.5, q[t], k[t]) for t in range(len(q)))


def with_a_list(q, k, g):
    return sum((q[t] + k[t]) * g[t].tolist()[0] for t in range(len(q)))


def example(seed):
    torch.manual_seed(seed)
    tensors = torch.randn(12, 6), F.normalize(torch.randn(12, 6)), -torch.rand(12, 6)
    return tuple(x.bfloat16().requires_grad_() for x in tensors)


def inputs_of(operation, tensors):
    inputs = {n: x.detach() for n, x in zip(operation.example.tensors, tensors, strict=True)}
    for output, name in operation.signature.upstream.items():
        like = operation.survey.usage.outputs[output]
        inputs[name] = torch.randn(like.shape).to(like.dtype)
    return inputs


def assert_same_bits(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def assert_replays(solver, inputs, tokens):
    taped, untaped = solver.truth(inputs), solver.truth(inputs)
    untaped.tape.abandon()
    for level in ("fp32", "split", "tensor-core", "narrow-state"):
        for model in range(4):
            found, expected = (
                solver.model(inputs, x, level, model, tokens) for x in (taped, untaped)
            )
            assert_same_bits(found, expected)
    return taped.tape.is_whole


@pytest.mark.parametrize("reference", [delta_rule, attention_by_rows, leaky_average])
def test_a_loop_is_replayed_for_the_models_and_for_other_inputs(reference):
    operation = Operation({"reference": reference, "example": example(0)})
    solver, (first, second) = operation.solver, (inputs_of(operation, example(i)) for i in (1, 2))
    assert assert_replays(solver, first, [12])
    replayed, run = solver.truth_like(second, solver.truth(first)), solver.truth(second)
    assert_same_bits(replayed.results, run.results)
    assert_same_bits(*(solver.model(second, x, "tensor-core", 2, [12]) for x in (replayed, run)))


def test_autocast_around_the_check_rounds_no_more_in_a_replay():
    with torch.autocast("cpu", torch.bfloat16):
        operation = Operation({"reference": delta_rule, "example": example(0)})
        assert assert_replays(operation.solver, inputs_of(operation, example(1)), [12])


def test_a_replayed_truth_still_tells_that_the_reference_overflows():
    operation = Operation({"reference": delta_rule, "example": example(0)})
    inputs = inputs_of(operation, example(1))
    known = operation.solver.truth(inputs)
    assert not known.not_finite
    assert (
        "out_0" in operation.solver.truth_like(inputs | {"g": inputs["g"] + 20}, known).not_finite
    )


@pytest.mark.parametrize("reference", [with_a_branch, with_a_mask, with_a_list])
def test_a_loop_that_values_steer_is_run_again(reference):
    operation = Operation({"reference": reference, "example": example(0)})
    assert any(axis.is_looped for axis in operation.survey.axes.values())
    assert not operation.solver.truth(inputs_of(operation, example(1))).tape.is_whole


def test_any_call_is_replayed_exactly_or_not_at_all():
    whole = 0
    for _, plain, make in PAIRS.values():
        operation = Operation(
            {"reference": plain, "example": make(torch.bfloat16), "sizes": "example"}
        )
        operation.solver._loops = True
        inputs = inputs_of(operation, operation.example.tensors.values())
        whole += assert_replays(operation.solver, inputs, [])
    assert whole > len(PAIRS) / 2


def test_each_case_gets_its_own_mask():
    def loop(x, keep):
        return torch.stack([x[t] * keep[t] for t in range(len(x))])

    example = torch.randn(12, 6), torch.rand(12, 6) < 0.5
    report = assay.check(
        lambda x, keep: x * keep, reference=loop, example=example, sizes={"x0": 12, "x1": 6}
    )
    assert report.passed, report


def test_whether_a_case_counts_does_not_depend_on_the_case_before():
    def projected(q, k, g):
        return torch.stack([(q[t] * (-g[t].exp() * 0).exp()) @ k.T for t in range(len(q))])

    operation = Operation({"reference": projected, "example": example(0)})
    solver, inputs = operation.solver, inputs_of(operation, example(1))
    known, large = solver.truth(inputs), inputs | {"g": inputs["g"] + 100}
    assert solver.truth_like(large, known).not_finite == solver.truth(large).not_finite
