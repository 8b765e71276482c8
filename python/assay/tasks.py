"""State-tracking tasks and their measures. A seed gives the same data on every machine."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from assay import _native
from assay._arrays import on_host

__all__ = [
    "Examples",
    "accuracy_by_position",
    "effective_rank",
    "modular_arithmetic",
    "scaled_accuracy",
    "word_problems",
]


class Examples(NamedTuple):
    tokens: NDArray[np.int64]
    answers: NDArray[np.int64]


def word_problems(group: str, count: int, length: int, *, seed: int = 0) -> Examples:
    """Random words, and the product up to each token. Both are [count, length].

    `group` is symmetric, alternating or cyclic, as in "S3", "A5" or "Z7". Parity is "Z2".
    """
    return Examples(*_native.word_problems(group, count, length, seed))


def modular_arithmetic(
    count: int, length: int, *, modulus: int = 5, brackets: bool = False, seed: int = 0
) -> Examples:
    """Expressions of `length` tokens, and one value for each.

    Tokens below `modulus` are digits. The next five are `+`, `-`, `*`, `(` and `)`.
    """
    return Examples(*_native.modular_arithmetic(modulus, brackets, count, length, seed))


def accuracy_by_position(predictions: Any, answers: Any) -> NDArray[np.float64]:
    """The share of examples that are right at each position. Both are [examples, positions]."""
    return np.array(_native.accuracy_by_position(on_host(predictions), on_host(answers)))


def scaled_accuracy(accuracy: float, classes: int) -> float:
    """0 for a guess among so many classes, and 1 for no mistake."""
    return _native.scaled_accuracy(accuracy, classes)


def effective_rank(matrix: Any) -> float:
    """The exponential of the entropy of the singular values' shares: from 1 to the rank."""
    return _native.effective_rank(on_host(matrix))
