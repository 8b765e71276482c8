"""Loads a model and its tokenizer, and runs none of the code that may come with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from assay._evaluate.report import is_report
from assay._evaluate.text import Tokenizer
from assay._native import InputError
from assay._patch.layers import Layer, find_layers


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # The hub's client, safetensors and tokenizers each have errors of their own.
    except Exception as error:
        raise InputError(f"cannot load {what}: {error}") from error


def files_of(name: str) -> list[str]:
    """Those in its folder, or in the hub's cache. An earlier run's results are not the model's."""
    with _loading(name):
        config = transformers.utils.cached_file(name, "config.json")
        if config is None:
            raise InputError(f"{name} has no config.json, so it is no model of transformers")
        files = [file for file in Path(config).parent.iterdir() if file.suffix != ".svg"]
        return [str(file) for file in files if not is_report(file)]


def outline_of(name: str) -> list[Layer]:
    """Its layers, with no weights: a model that cannot be evaluated is not downloaded."""
    with _loading(name), torch.device("meta"):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        return find_layers(AutoModelForCausalLM.from_config(config, trust_remote_code=False))


def load_tokenizer(name: str) -> Tokenizer:
    with _loading(f"the tokenizer of {name}"):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    # Where files are missing, transformers makes a tokenizer that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer: save one there")
    return lambda text: tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


def load_model(name: str, device: str | None, dtype: str | None) -> Any:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device is cuda, and PyTorch finds no CUDA device")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    with _loading(name):
        model, loaded = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=dtype or ("float32" if device == "cpu" else "auto"),
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := sorted(loaded["missing_keys"]):  # transformers would leave them random.
            raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
        return model.to(device).eval()
