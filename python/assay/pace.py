"""The head choices that `assay calibrate` writes."""

import json
import os

from assay import _native

__all__ = ["load_head_choice"]


def load_head_choice(
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    layers: int | None = None,
    key_heads: int | None = None,
    value_heads: int | None = None,
    key_dim: int | None = None,
    value_dim: int | None = None,
) -> list[list[int]]:
    """The value heads that get 8 bits, in rising order, for each recurrent layer.

    The keywords describe your model, and `name` is what `assay calibrate --model` was given. If one
    differs from the file's, the choice is another model's, and this raises `assay.InputError`.
    """
    sizes = {
        "layers": layers,
        "key_heads": key_heads,
        "value_heads": value_heads,
        "key_dim": key_dim,
        "value_dim": value_dim,
    }
    model: dict[str, int | str] = {key: int(x) for key, x in sizes.items() if x is not None}
    if name is not None:
        model["name"] = name
    return _native.wide_heads(path, json.dumps(model))
