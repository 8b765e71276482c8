"""Whose function it is, and how it is called."""

import os
from functools import partial, wraps
from types import FunctionType

import assay
import pytest
import torch
from assay._guess import guess_declaration
from assay._own_kernels import on_own_kernels

L2NORM = "use_qk_l2norm_in_kernel"
FLA = f"q, k, v, g, beta, scale=None, initial_state=None, cu_seqlens=None, {L2NORM}=False"
SMALL = {"device": "cpu", "families": "options", "domain": {"lengths": {"max": 5}}}


def with_parameters(parameters):
    return eval(f"lambda {parameters}: None")


def in_package(name, function):
    return FunctionType(
        function.__code__, globals() | {"__name__": name}, closure=function.__closure__
    )


@pytest.fixture
def qwen():
    return pytest.importorskip("transformers.models.qwen3_5.modeling_qwen3_5")


@pytest.mark.parametrize(
    ("parameters", "like"),
    [
        (f"{FLA}, output_final_state=False", "fla"),
        (f"{FLA}, output_final_state=False, auto_cp=True", "flashqla"),
        (f"{FLA}, output_final_state=False, output_state=None", "flashinfer"),
        (f"{FLA}, initial_state_indices=None", "sglang"),
        (f"{FLA}, initial_state_indices=None, initial_state_source=None", "sglang-decode"),
    ],
)
def test_auto_tells_the_libraries_apart_through_wrappers(parameters, like):
    function = with_parameters(parameters)

    class Wrapper(torch.nn.Module):
        def forward(self, *arguments, **keywords):
            return function(*arguments, **keywords)

    for each in (function, Wrapper(), partial(Wrapper()), lambda *a, **k: function(*a, **k)):
        assert guess_declaration(each, op_is_stated=False) == {"like": like}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (FLA, "the preset fla, but the function takes no output_final_state"),
        ("mixed_qkv, d_cache, **rest", "the preset vllm-packed, but the function needs d_cache"),
        (f"{FLA}, output_state=None, num_householder=1, **rest", "needs num_householder"),
        ("q, k, v, state, A_log", "delta.prefill, but the function needs state"),
    ],
)
def test_auto_refuses_a_signature_that_only_resembles_one(parameters, message):
    with pytest.raises(assay.InputError, match=message):
        assay.check(with_parameters(parameters), like="auto")


def test_like_sglang_a_function_updates_a_pool_of_transposed_states():
    def chunked(
        q, k, v, g, beta, scale, initial_state, initial_state_indices, cu_seqlens,
        use_qk_l2norm_in_kernel,
    ):  # fmt: skip
        states = initial_state[initial_state_indices].mT
        o, after = assay.ops.chunk_gated_delta_rule(
            q, k, v, g, beta, scale, states, True, use_qk_l2norm_in_kernel, cu_seqlens=cu_seqlens
        )
        initial_state[initial_state_indices] = after.mT
        return o, None, None

    report = assay.check(chunked, like="sglang", **SMALL)
    assert report, str(report)
    with pytest.raises(assay.InputError, match="unknown preset 'sglang'"):
        assay.check(chunked, like="sglang", op="delta.backward")


def test_like_transformers_a_function_that_names_cu_seqlens_must_honour_it():
    def honours(q, k, v, g, beta, cu_seqlens=None, **rest):
        return assay.ops.chunk_gated_delta_rule(q, k, v, g, beta, cu_seqlens=cu_seqlens, **rest)

    def ignores(q, k, v, g, beta, cu_seqlens=None, initial_state=None, **rest):
        _, states = honours(q, k, v, g, beta, cu_seqlens, initial_state=initial_state, **rest)
        first = None if initial_state is None else initial_state[: len(q)]
        return honours(q, k, v, g, beta, initial_state=first, **rest)[0], states

    assert assay.check(honours, like="transformers", families="packed")
    assert assay.check(ignores, like="transformers", families="packed").failures


def test_transformers_refuses_a_packed_batch(qwen):
    packed = {"like": "transformers", "families": "packed", "domain": {"packed": True}}
    report = assay.check(qwen.torch_chunk_gated_delta_rule, **packed)
    assert "can't keep packed sequences apart" in report.failures[0].summary
    assert "modeling_qwen3_5:torch_chunk_gated_delta_rule" in report.failures[0].command


def test_flas_function_stays_on_flas_kernels_and_a_users_on_what_it_ships(monkeypatch):
    monkeypatch.delenv("FLA_FLASH_QLA", raising=False)
    seen = set()

    def chunked(*arguments, **keywords):
        seen.add(os.environ.get("FLA_FLASH_QLA"))
        return assay.ops.chunk_gated_delta_rule(*arguments, **keywords)

    theirs = torch.compiler.disable(in_package("fla.ops", chunked))
    assert assay.check(theirs, like="fla", **SMALL)
    assert (seen, os.environ.get("FLA_FLASH_QLA")) == ({"0"}, None)
    seen.clear()
    assert assay.check(wraps(theirs)(lambda *a, **k: theirs(*a, **k)), like="fla", **SMALL)
    assert seen == {None}


def test_transformers_function_stays_on_its_own_code_beside_fla(qwen, monkeypatch, tmp_path):
    (tmp_path / "fla.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    function = qwen.torch_chunk_gated_delta_rule
    assert on_own_kernels(function, "cuda").__code__.co_name == "torch_chunk_gated_delta_rule"
    assert on_own_kernels(function, "cpu") is function
