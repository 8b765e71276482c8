"""Checks that work on anyone's model.

A function under test gets NumPy arrays, and may return any DLPack arrays. A PyTorch module, or a
method of one, gets tensors on its own device. `span` is the number of tokens to a concept. `dtype`
names the type that the model computes in, such as "bf16", if it returns a wider one.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from assay import _native
from assay.ncp._crossing import as_array, as_arrays, as_json
from assay.ncp._model import Batch, Model, native_batches, native_model

Function = Callable[..., Any]


@dataclass(frozen=True)
class CheckResult:
    """True if it passed. `position` is the first that is wrong, where there is one."""

    passed: bool
    summary: str
    position: int | None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return f"{'PASS' if self.passed else 'FAIL'} {self.summary}"


def _converter(function: Function) -> Function:
    """Turns a NumPy array into what the function takes."""
    if not callable(function):
        raise _native.InputError(f"expected a function, not a {type(function).__name__}")
    owner = getattr(function, "__self__", function)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(owner, torch.nn.Module):
        return lambda array: array
    device = next((parameter.device for parameter in owner.parameters()), None)
    return lambda array: torch.as_tensor(array, device=device)


def _on_arrays(function: Function) -> Function:
    convert = _converter(function)
    return lambda *arrays: as_array(function(*map(convert, arrays)))


def _subject(
    vocabulary: int, span: int, seed: int, length: int | None = None, dtype: str | None = None
) -> str:
    return as_json(
        {"vocabulary": vocabulary, "span": span, "seed": seed, "length": length, "dtype": dtype}
    )


def check_causality(
    forward: Function,
    *,
    vocabulary: int,
    span: int = 4,
    length: int | None = None,
    lookahead: int = 0,
    seed: int = 0,
) -> CheckResult:
    """No row of forward(tokens) changes with a later token. MTP's logits have a lookahead of 1."""
    subject = _subject(vocabulary, span, seed, length)
    return CheckResult(*_native.ncp_causality(_on_arrays(forward), lookahead, subject))


def check_concept_timing(
    forward: Function, disturbed: Function, *, vocabulary: int, span: int = 4, seed: int = 0
) -> CheckResult:
    """`disturbed` is the model with other codebooks. It must first differ at position span - 1."""
    subject = _subject(vocabulary, span, seed)
    return CheckResult(
        *_native.ncp_concept_timing(_on_arrays(forward), _on_arrays(disturbed), subject)
    )


def check_isolation(
    forward: Function,
    *,
    vocabulary: int,
    span: int = 4,
    length: int | None = None,
    dtype: str | None = None,
    seed: int = 0,
) -> CheckResult:
    """forward(tokens, cu_seqlens) gives each document the rows that it has alone."""
    subject = _subject(vocabulary, span, seed, length, dtype)
    return CheckResult(*_native.ncp_isolation(_on_arrays(forward), subject))


def check_decoding(
    forward: Function,
    start: Callable[[], Function],
    *,
    vocabulary: int,
    span: int = 4,
    length: int | None = None,
    dtype: str | None = None,
    seed: int = 0,
) -> CheckResult:
    """start() returns a function with an empty cache, which is fed a prompt and then one token at
    a time. The last row of each of its results must be that of forward(tokens)."""
    subject = _subject(vocabulary, span, seed, length, dtype)
    return CheckResult(
        *_native.ncp_decoding(_on_arrays(forward), lambda: _on_arrays(start()), subject)
    )


def check_accumulation(
    step: Function, *, vocabulary: int, span: int = 4, dtype: str | None = None, seed: int = 0
) -> CheckResult:
    """step(list of Batch) returns one step's loss, or its losses and gradients by name. Unequal
    micro-batches must give what one batch gives."""
    convert = _converter(step)

    def run(batches: list[tuple[Any, Any, Any]]) -> dict[str, Any]:
        result = step([Batch(*map(convert, batch)) for batch in batches])
        return as_arrays(result if isinstance(result, Mapping) else {"the loss": result})

    return CheckResult(
        *_native.ncp_accumulation(run, _subject(vocabulary, span, seed, None, dtype))
    )


def check_gradient_flow(
    gradients: Function,
    *,
    vocabulary: int,
    span: int = 4,
    parts: Mapping[str, str] | None = None,
    seed: int = 0,
) -> CheckResult:
    """gradients(tokens, loss) returns, by name, the gradients of "ntp", "ncp" or "vq" alone.

    `parts` maps the starts of the names to "embedding", "encoder", "concept", "codebook" or
    "decoder", if they are not the reference's.
    """
    convert = _converter(gradients)
    return CheckResult(
        *_native.ncp_gradient_flow(
            lambda tokens, loss: as_arrays(gradients(convert(tokens), loss)),
            dict(parts or {}),
            _subject(vocabulary, span, seed),
        )
    )


def _check_loss(loss: Function, of_vq: bool, **subject: Any) -> CheckResult:
    call = _on_arrays(loss)
    return CheckResult(
        *_native.ncp_normalization(
            lambda a, b: call(a.astype(np.float32), b.astype(np.float32)), of_vq, as_json(subject)
        )
    )


def check_concept_loss(
    loss: Function,
    *,
    width: int = 4096,
    segments: int = 32,
    expected: str | None = None,
    dtype: str | None = None,
) -> CheckResult:
    """Says which normalisation loss(predicted, concepts) uses. Both are [M, width], unshifted.

    `expected` is "equation", "algorithm" or "element". Without it, any of them passes.
    """
    return _check_loss(
        loss, False, width=width, segments=segments, codewords=1, expected=expected, dtype=dtype
    )


def check_vq_loss(
    loss: Function,
    *,
    width: int = 4096,
    segments: int = 32,
    codewords: int = 128,
    expected: str | None = None,
    dtype: str | None = None,
) -> CheckResult:
    """The same for loss(concepts, codebook), with a codebook [segments, codewords, channels]."""
    sizes = {"width": width, "segments": segments, "codewords": codewords}
    return _check_loss(loss, True, expected=expected, dtype=dtype, **sizes)


def check_results(
    model: Model,
    batches: Any,
    outputs: Mapping[str, Any] | None = None,
    gradients: Mapping[str, Any] | None = None,
    *,
    loss: str = "total",
    precision: str = "fp32",
    dtype: str = "fp32",
) -> CheckResult:
    """Judges any of a port's outputs, and gradients of `loss`, against the reference's.

    The names are those of Model.run and Model.gradients. `precision` is a precision class, and
    `dtype` what it rounds to. A failure names an option or a slip that gives these results.
    """
    return CheckResult(
        *_native.ncp_compare(
            native_model(model),
            native_batches(batches),
            as_arrays(outputs or {}),
            as_arrays(gradients or {}),
            loss,
            precision,
            dtype,
        )
    )
