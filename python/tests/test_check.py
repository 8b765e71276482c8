import os
import shlex
from pathlib import Path

import assay
import pytest
import torch
import torch_kernels
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

OP = {"op": "delta.prefill", "precision": "fp32"}


@pytest.mark.parametrize(
    "name", ["torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule"]
)
def test_passes_transformers(command, name):
    # Batches that pass a GPU's grid limit would take most of the time. audit/run has them.
    flags = ["--like", "transformers", "--domain", "sequences=1..1000", "--strict"]
    run = command("check", f"{qwen.__name__}:{name}", *flags)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "strictest class fp32" in run.stdout


def test_finds_that_transformers_ignores_packing():
    report = assay.check(
        qwen.torch_chunk_gated_delta_rule,
        like="transformers",
        domain={"packed": None},
        families="packed",
    )
    assert report.status == "failed"


def test_passes_a_function_in_the_operations_own_signature():
    report = assay.check(
        torch_kernels.token_loop,
        **OP,
        families=["options", "empty", "strides", "updates"],
        strict=True,
    )
    assert report, str(report)
    assert report.details["strictest_precision"] == "fp32"


@pytest.mark.parametrize("like", ["fla", "fla-product"])
def test_calls_a_function_as_fla_is_called(like):
    def batched(
        q,
        k,
        v,
        *,
        g,
        beta,
        cu_seqlens,
        output_final_state,
        use_qk_l2norm_in_kernel,
        num_householder=1,
        **rest,
    ):
        batch, length = q.shape[:2]
        assert k.shape[1] == length * num_householder
        assert cu_seqlens is None or (batch == 1 and cu_seqlens.dtype == torch.int64)
        flat = [x if x is None else x.flatten(0, 1) for x in (q, k, v, beta, g)]
        offsets = torch.arange(batch + 1) * length if cu_seqlens is None else cu_seqlens
        o, state = torch_kernels.token_loop(
            *flat, cu_seqlens=offsets, l2norm=use_qk_l2norm_in_kernel, **rest
        )
        return o.unflatten(0, (batch, length)), state

    report = assay.check(batched, like=like, device="cpu", families=["options", "empty"])
    assert report.passed, str(report)


def test_the_printed_command_replays_a_shrunk_failure(command):
    report = assay.check(
        torch_kernels.forgets_state, **OP, families="tails", domain={"dtype": "fp16"}
    )
    (failure,) = report.failures
    assert not report
    assert failure.smallest_case == "1 sequence of 1 token, 1 head, K = V = 4, fp16, initial_state"
    assert Path(failure.file).is_file()

    replay = command(*shlex.split(failure.command)[1:])
    assert replay.returncode == 1, replay.stderr
    assert failure.summary in replay.stdout
    assert (
        command(
            "replay", failure.file, f"{torch_kernels.__file__}:token_loop", "--op", "delta.prefill"
        ).returncode
        == 0
    )


def first_failure(function):
    return assay.check(function, **OP, families="tails", failures=None).failures[0].summary


def test_an_exception_or_a_wrong_result_is_a_failure():
    assert "ZeroDivisionError" in first_failure(lambda **a: 1 / 0)
    assert "returned NoneType, not (o, final_state)" in first_failure(lambda **a: None)
    assert "final_state is NoneType" in first_failure(
        lambda **a: (torch_kernels.token_loop(**a)[0], None)
    )
    assert "changed its input v" in first_failure(
        lambda **a: (torch_kernels.token_loop(**a), a["v"].zero_())[0]
    )
    assert not Path("failures").exists()


def test_declining_everything_is_no_pass():
    def declines(**arguments):
        raise NotImplementedError("only on Tuesdays")

    report = assay.check(declines, **OP, families="tails")
    assert report.status == "nothing-judged"
    assert "only on Tuesdays" in str(report)


def test_ctrl_c_in_a_kernel_ends_the_check():
    def interrupted(**arguments):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        assay.check(interrupted, **OP)


def processes_that_call(seconds_to_compile):
    Path("slow.py").write_text(
        f"""
import os, sys, time
sys.path.insert(0, {str(Path(torch_kernels.__file__).parent)!r})
from torch_kernels import token_loop

compiled = set()

def kernel(**arguments):
    variant = arguments["k"].shape[1:], arguments["v"].shape[1:]
    with open("calls", "a") as log:
        print(os.getpid(), *variant, file=log)
    if variant not in compiled:
        compiled.add(variant)
        time.sleep({seconds_to_compile})
    # The check would otherwise be over before another process had imported PyTorch.
    for _ in range({seconds_to_compile} * 300 * (len(compiled) == 3)):
        if len({{line.split()[0] for line in open("calls")}}) > 1:
            break
        time.sleep(0.1)
    return token_loop(**arguments)
"""
    )
    assert assay.check(
        "slow.py:kernel", **OP, variants=3, families="no-decay", domain={"lengths": 8}
    )
    processes, variants = zip(
        *(line.split(" ", 1) for line in Path("calls").read_text().splitlines()), strict=True
    )
    assert len(set(variants)) == 3
    return len(set(processes))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="no core is free for a warm-up")
def test_warms_variants_in_other_processes():
    assert processes_that_call(1) > 1


def test_warms_nothing_for_a_function_that_compiles_nothing():
    assert processes_that_call(0) == 1
