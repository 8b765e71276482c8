"""Arrays for an honest model of a NumPy reference, whose sums err where their terms cancel.

Plain float32 would cancel equal terms exactly in every model, and leave a kernel no room at all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _cancelled(ufunc: np.ufunc, method: str, terms: list[Any], keywords: dict[str, Any]) -> Any:
    """The size of what cancels in each result, or None if this is no sum."""
    if method == "__call__" and ufunc in (np.add, np.subtract) and "where" not in keywords:
        a, b = (np.asarray(x, np.float32) for x in terms)
        opposed = (np.signbit(a) != np.signbit(b)) == (ufunc is np.add)
        return np.minimum(abs(a), abs(b)) * opposed
    if method == "reduce" and ufunc is np.add:
        along = {name: keywords[name] for name in ("axis", "keepdims") if name in keywords}
        x = np.asarray(terms[0], np.float32)
        return np.minimum(*(np.maximum.reduce(side, initial=0, **along) for side in (x, -x)))
    return None


def cancelling_type(to_errors: Callable[[NDArray[Any]], None]) -> type[NDArray[Any]]:
    """`to_errors` turns the sizes of what cancels into the model's errors, in place."""

    class Cancelling(np.ndarray[Any, Any]):
        def __array_ufunc__(
            self, ufunc: np.ufunc, method: str, *terms: Any, **keywords: Any
        ) -> Any:
            plain = [np.asarray(x) if isinstance(x, Cancelling) else x for x in terms]
            if "out" in keywords:
                keywords["out"] = tuple(x if x is None else np.asarray(x) for x in keywords["out"])
            with np.errstate(all="ignore"):
                cancelled = _cancelled(ufunc, method, plain, keywords)
            result = getattr(ufunc, method)(*plain, **keywords)
            if getattr(result, "dtype", None) != np.float32:
                return result
            result = np.asarray(result)
            if cancelled is not None:
                # Whole numbers are masks and counts, as in (1 − mask) · −1e9, and stay exact.
                errors = np.array(np.where(cancelled % 1 > 0, cancelled, 0), np.float32, order="C")
                to_errors(errors)
                result += errors
            return result.view(Cancelling)

    return Cancelling
