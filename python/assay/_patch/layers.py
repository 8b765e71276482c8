"""Finds the layers that we serve, and exchanges their `forward`."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from assay._native import InputError
from assay._patch.tokens import Rule

# Each class, and the module here that has its `forward` and `describe`. They go by name, so that no
# library is imported that the model does not use.
_SERVED = {
    "transformers.models.qwen3_5.modeling_qwen3_5.Qwen3_5GatedDeltaNet": "qwen",
    "transformers.models.qwen3_5_moe.modeling_qwen3_5_moe.Qwen3_5MoeGatedDeltaNet": "qwen",
    "transformers.models.qwen3_next.modeling_qwen3_next.Qwen3NextGatedDeltaNet": "qwen",
    "fla.layers.gated_deltanet.GatedDeltaNet": "fla",
    "fla.layers.gated_deltaproduct.GatedDeltaProduct": "fla",
}


class Sizes(NamedTuple):
    key_heads: int
    value_heads: int
    key_dim: int
    value_dim: int


class Layer(NamedTuple):
    module: nn.Module
    sizes: Sizes
    updates: int  # For each token.
    forward: Callable[..., Any]  # Takes the module, a rule, and then the layer's own arguments.

    def require_one_update(self, scheme: str) -> None:
        if self.updates != 1:
            raise InputError(
                f"{type(self.module).__name__} makes {self.updates} updates for each token, "
                f"and scheme {scheme} takes one"
            )


def _as_layer(module: nn.Module) -> Layer | None:
    for kind in type(module).__mro__:
        family = _SERVED.get(f"{kind.__module__}.{kind.__name__}")
        if family is None:
            continue
        if type(module).forward is not vars(kind)["forward"]:
            raise InputError(
                f"{type(module).__name__} has a forward of its own, which a patch would leave out"
            )
        source = importlib.import_module(f"assay._patch.{family}")
        parts = {name.split(".")[0] for name, _ in module.named_parameters()}
        if unknown := sorted(parts - source.PARTS):
            raise InputError(
                f"{kind.__name__} has {', '.join(unknown)}, which a patch would leave out: "
                f"it is written for {source.RELEASE}"
            )
        layer: Layer = source.describe(module, kind)
        return layer
    return None


def find_layers(model: nn.Module) -> list[Layer]:
    """At least one, in the model's order."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model is a {type(model).__name__}, but must be a torch.nn.Module")
    layers = [layer for layer in map(_as_layer, model.modules()) if layer is not None]
    if not layers:
        served = ", ".join(name.rpartition(".")[2] for name in _SERVED)
        found = ", ".join(sorted({type(module).__name__ for module in model.modules()}))
        raise InputError(f"{type(model).__name__} has none of {served}. It has {found}")
    return layers


def common_sizes(layers: Sequence[Layer]) -> Sizes:
    for layer in layers:
        if layer.sizes != layers[0].sizes:
            raise InputError(f"the model's layers differ: {layers[0].sizes} and {layer.sizes}")
    return layers[0].sizes


class Patch:
    """In effect from its making."""

    def __init__(self, layers: Sequence[Layer], rules: Sequence[Rule]) -> None:
        self._restore = ExitStack()
        for layer, rule in zip(layers, rules, strict=True):
            own = vars(layer.module)
            # accelerate's `forward` moves tensors between devices, and then calls this one.
            name = "_old_forward" if "_old_forward" in own else "forward"
            if name in own:
                self._restore.callback(own.update, {name: own[name]})
            else:
                self._restore.callback(own.pop, name, None)
            own[name] = partial(layer.forward, layer.module, rule)

    def undo(self) -> None:
        self._restore.close()

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_error: object) -> None:
        self.undo()
