"""The whole model, in float64."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

from numpy.typing import NDArray

from assay import _native
from assay._arrays import on_host
from assay.ncp._crossing import as_arrays, as_json

Arrays = dict[str, NDArray[Any]]


class Batch(NamedTuple):
    """Packed documents, or one. `labels` lie beside the tokens, unshifted; -100 is ignored."""

    tokens: Any
    cu_seqlens: Any = None
    labels: Any = None


def native_batches(batches: Any) -> list[list[Any]]:
    """From one document's tokens, a Batch, or a list of micro-batches."""
    if not (isinstance(batches, list) and batches and isinstance(batches[0], Batch)):
        batches = [batches if isinstance(batches, Batch) else Batch(batches)]
    return [[on_host([] if part is None else part) for part in batch] for batch in batches]


def native_model(model: "Model") -> tuple[str, dict[str, Any]]:
    return as_json(model.config), as_arrays(model.weights)


def _model_of(native: tuple[str, Arrays]) -> "Model":
    return Model(json.loads(native[0]), native[1])


@dataclass(frozen=True)
class Model:
    """Options and weights by name. The weights are any DLPack arrays, such as a state_dict's.

    Every method raises InputError for bad input, with the name and the cause.
    """

    config: Mapping[str, Any]
    weights: Mapping[str, Any]

    @staticmethod
    def random(config: Mapping[str, Any], *, seed: int = 0, generic: bool = True) -> "Model":
        """With every option filled in. Generic weights open every route, so that a mistake in one
        shows; the others are those that training starts from."""
        return _model_of(_native.ncp_draw(as_json(config), 0, seed, generic))

    @staticmethod
    def load(path: str | PathLike[str]) -> "Model":
        return _model_of(_native.ncp_load(path))

    def save(self, path: str | PathLike[str]) -> None:
        """As safetensors, with the options in its metadata."""
        _native.ncp_save(native_model(self), path)

    def run(self, batches: Any) -> Arrays:
        """The logits, the losses and each block's output, for one document's tokens, a Batch, or
        a list of Batch that are accumulated."""
        return _native.ncp_run(native_model(self), native_batches(batches), "")[0]

    def gradients(self, batches: Any, loss: str = "total") -> Arrays:
        """Of "total", "ntp", "ncp", "vq" or "mtp", for each weight."""
        return _native.ncp_run(native_model(self), native_batches(batches), loss)[1]

    def decoder(self) -> Callable[[Any], NDArray[Any]]:
        """A function with an empty cache. It takes the next tokens, and returns their logits."""
        feed = _native.ncp_decoder(native_model(self))
        return lambda tokens: feed(on_host(tokens))

    def random_drafter(self, *, layers: int = 5, seed: int = 0, generic: bool = True) -> Arrays:
        """Weights for `speculate`."""
        if not 1 <= layers <= 256:
            raise _native.InputError(f"layers is {layers}, but must be from 1 to 256")
        return _native.ncp_draw(as_json(self.config), layers, seed, generic)[1]

    def speculate(
        self, drafter: Mapping[str, Any], prompt: Any, count: int, *, horizon: int = 16
    ) -> tuple[list[int], float]:
        """The greedy continuation, found by drafts, and their mean acceptance length."""
        layers = sum(name.endswith(".condition.gate") for name in drafter)
        return _native.ncp_speculate(
            native_model(self), as_arrays(drafter), layers, horizon, on_host(prompt), count
        )

    def trained(
        self,
        steps: Sequence[Any],
        *,
        adaptation: str = "full",
        lora_rank: int | None = None,
        warm_up: int = 2000,
        peak: float = 6e-5,
        floor: float = 6e-6,
        nesterov: bool = True,
        update_scale: float = 0.2,
    ) -> tuple["Model", list[dict[str, float]]]:
        """The model after Muon and AdamW, and the losses before each step.

        Each step is what `run` takes. `adaptation` is "full", "lora" or "vq"; `lora_rank` first
        adds adapters. The last two options are Muon's.
        """
        options = {
            "adaptation": adaptation,
            "lora_rank": lora_rank,
            "warm_up": warm_up,
            "peak": peak,
            "floor": floor,
            "nesterov": nesterov,
            "update_scale": update_scale,
        }
        batches = [native_batches(step) for step in steps]
        model, losses = _native.ncp_train(native_model(self), batches, as_json(options))
        return _model_of(model), losses


def account(config: Mapping[str, Any], *, context: int = 8192) -> dict[str, Any]:
    """Counts of parameters and blocks, and training FLOPs per token by item. Makes no weights."""
    return dict(json.loads(_native.ncp_account(as_json(config), context)))
