"""How long a case takes to judge, as a formula of its sizes.

It counts calls and elements and never looks at a clock, so a seed gives the same cases everywhere.
"""

import math
from collections import Counter
from collections.abc import Mapping

from assay._torch_reference.usage import Work

# Seconds for the truth and the first models together: of a call, an element and a multiplication.
_RATES = {"cpu": (4e-4, 4e-8, 1e-9), "cuda": (4e-4, 5e-10, 1e-12)}


def _amounts(work: Work) -> tuple[int, int, int]:
    return 1, work.elements, work.multiplications


def _power(before: float, after: float, ratio: float) -> int:
    """Rounded up, since a padded or chunked length grows in steps."""
    if not before or after <= before:
        return 0
    return max(math.ceil(math.log(after / before, ratio) - 0.3), 0)


class Cost:
    def __init__(
        self,
        device: str,
        short: Mapping[str, int],
        work: list[Work],
        longer: Mapping[str, tuple[int, list[Work]]],
    ) -> None:
        """`work` is that of the short sizes, and `longer` has it with one axis at another size."""
        self._short = short
        self._terms: Counter[tuple[int, ...]] = Counter()
        for i, call in enumerate(work):
            for part, (amount, rate) in enumerate(zip(_amounts(call), _RATES[device], strict=True)):
                powers = []
                for axis, (size, other) in longer.items():
                    ratio = size / short[axis]
                    if len(other) == len(work):
                        powers.append(_power(amount, _amounts(other[i])[part], ratio))
                    else:  # A loop makes more calls, and some of them are longer too.
                        own = sum(length == short[axis] for length in call.lengths) if part else 0
                        powers.append(own + max(_power(len(work), len(other), ratio), 1))
                self._terms[tuple(powers)] += amount * rate  # type: ignore[assignment]
        self._axes = list(longer)

    def seconds(self, sizes: Mapping[str, int]) -> float:
        ratios = [sizes[axis] / self._short[axis] for axis in self._axes]
        return float(
            sum(term * math.prod(map(pow, ratios, powers)) for powers, term in self._terms.items())
        )
