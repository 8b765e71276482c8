"""Chooses among the candidates of `triton.autotune` in the tuner's place.

Another machine will choose another candidate, so each must be right. And tuning compiles them all
for every new size, which takes minutes. So ordinary cases get the first candidate that compiles.
The others are numbered from 1. properties/engine/candidates.h is the engine's side of this.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_TUNERS_OWN_RUN = 1_000_000
_CANNOT_RUN = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


class Candidates:
    def __init__(self, on_gpu: bool = False) -> None:
        # A kernel that imports Triton only when it is called would tune on its first case.
        if on_gpu and importlib.util.find_spec("triton"):
            importlib.import_module("triton.runtime.autotuner")
        self._of_kernel: dict[str, list[Any]] = {}
        """For each tuned kernel that has run, the longest list that its tuner has had."""

    def name_of(self, number: int) -> str:
        """Empty if there is no such candidate."""
        if number == _TUNERS_OWN_RUN and self._of_kernel:
            return "every candidate in turn, as when it is tuned"
        return "; ".join(
            f"{kernel} with {', '.join(f'{k}={x}' for k, x in each[number].all_kwargs().items())}"
            for kernel, each in self._of_kernel.items()
            if number < len(each)
        )

    @contextmanager
    def choosing(self, number: int) -> Iterator[None]:
        module = sys.modules.get("triton.runtime.autotuner")
        if module is None:
            yield
            return
        run = module.Autotuner.run

        def chosen_run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if len(tuner.configs) < 2:
                return run(tuner, *args, **kwargs)
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            allowed, name = list(tuner.prune_configs(kwargs)), tuner.base_fn.__name__
            if len(allowed) >= len(self._of_kernel.get(name, ())):
                self._of_kernel[name] = allowed
            if number == _TUNERS_OWN_RUN:
                with _changed(tuner, cache={}, cache_results=False, do_bench=_call_once):
                    return run(tuner, *args, **kwargs)
            for config in [*allowed[number : number + 1], *allowed[:-1]]:
                try:
                    with _changed(tuner, configs=[config]):
                        return run(tuner, *args, **kwargs)
                except Exception as error:  # The tuner would pass over these too.
                    if type(error).__name__ not in _CANNOT_RUN:
                        raise
            with _changed(tuner, configs=allowed[-1:]):
                return run(tuner, *args, **kwargs)

        module.Autotuner.run = chosen_run
        try:
            yield
        finally:
            module.Autotuner.run = run


def _call_once(call: Any, quantiles: Any) -> list[float]:
    """In place of timing it. One call shows whether tuning repeats an update in place."""
    call()
    return [0.0 for _ in quantiles]


@contextmanager
def _changed(tuner: Any, **attributes: Any) -> Iterator[None]:
    before = {name: x for name, x in vars(tuner).items() if name in attributes}
    vars(tuner).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(tuner)[name]
        vars(tuner).update(before)
