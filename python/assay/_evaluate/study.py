"""Runs a model over the windows once unrounded, and once with each scheme."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.utils import logging

from assay._evaluate import rules, scores
from assay._evaluate.model import load_model, load_tokenizer, outline_of
from assay._evaluate.report import Evaluation
from assay._evaluate.text import LONGEST, Text, Windows, cut_windows
from assay._native import InputError, Scheme
from assay._patch.layers import Layer, Patch, common_sizes, find_layers
from assay._patch.tokens import Rule

_USUAL = ("fp32", "bf16", "int8", "int4", "dsq", "pace-4", "pace-4-8", "damp-8", "damp-4")
_WINDOWS_AT_A_TIME = 8


def _accounts(schemes: Sequence[Scheme], layers: list[Layer], notes: list[str]) -> dict[str, Any]:
    """The parts, bits and bytes of each scheme, or of those usual ones that fit the model."""
    sizes, accounts = (len(layers), *common_sizes(layers)), {}
    for scheme in schemes or map(Scheme, _USUAL):
        for layer in layers:
            layer.require_one_update(scheme.name)
        try:
            accounts[scheme.name] = json.loads(scheme.account(*sizes))
        except InputError as error:
            if schemes:
                raise
            notes.append(f"left out {error}")
    return accounts


class _Study:
    def __init__(self, model: Any, windows: Windows, plan: Namespace, progress: Any) -> None:
        self._model, self._plan, self._progress = model, plan, progress
        self._layers = find_layers(model)
        self._scored, self._calibration = (torch.tensor(x, device=model.device) for x in windows)
        known = model.get_input_embeddings().num_embeddings
        if (largest := max(max(row) for rows in windows for row in rows)) >= known:
            raise InputError(f"the tokenizer gives token {largest}, and the model has {known}")
        self._unrounded = self._hidden("unrounded", [rules.unrounded] * len(self._layers))
        if not self._unrounded.isfinite().all():
            raise InputError(f"{plan.model} gives values that are not finite, with no rounding")

    def _hidden(self, activity: str, each: list[Rule], batch: Tensor | None = None) -> Tensor:
        """What the model's head would be given, for the scored windows or for one other batch."""
        batches = self._scored.split(_WINDOWS_AT_A_TIME) if batch is None else [batch]
        self._progress.set_description(activity, refresh=False)
        self._progress.reset(len(batches) * len(self._layers))
        with Patch(self._layers, each), ExitStack() as hooks:
            for layer in self._layers:
                hooks.enter_context(layer.module.register_forward_hook(self._count_layer))
            body = self._model.base_model
            return torch.cat([body(x, use_cache=False).last_hidden_state for x in batches])

    def _count_layer(self, *_call: Any) -> None:
        self._progress.update()

    def _scores(self, hidden: Tensor) -> dict[str, Any]:
        head, prompt = self._model.get_output_embeddings(), self._plan.prompt
        rows = (hidden[:, prompt:-1], self._unrounded[:, prompt:-1], self._scored[:, prompt + 1 :])
        return scores.summarise([scores.window_means(head, *x) for x in zip(*rows, strict=True)])

    def unrounded_perplexity(self) -> Any:
        return self._scores(self._unrounded)["perplexity"]

    def calibrate(self, schemes: list[Scheme]) -> list[dict[str, list[int]]]:
        """For each layer, the wide heads or rows of each of these schemes."""
        wide: list[dict[str, list[int]]] = [{} for _ in self._layers]
        if schemes:
            self._hidden("ranking", [rules.ranking(schemes, x) for x in wide], self._calibration)
        return wide

    def measure(self, scheme: Scheme, wide: list[list[int]]) -> dict[str, Any]:
        prompt, layers = self._plan.prompt, self._layers
        # The CPU's kernels are plain loops, and far slower than the emulation.
        always = self._unrounded.is_cpu if self._plan.emulate is None else self._plan.emulate
        emulates = always or not rules.has_kernels(
            layers[0], scheme, wide[0], prompt, self._unrounded
        )
        each = [
            rules.emulated(scheme, x, prompt)
            if emulates
            else rules.on_kernels(layer, scheme, x, prompt)
            for layer, x in zip(layers, wide, strict=True)
        ]
        return {"emulated": emulates} | self._scores(self._hidden(scheme.name, each))


@contextmanager
def _running() -> Iterator[Any]:
    try:
        with torch.no_grad(), logging.tqdm(unit="layer", leave=False) as progress:
            yield progress
    except torch.OutOfMemoryError as error:
        raise InputError("out of device memory: try less for --length or --windows") from error


def evaluate(
    plan: Namespace, chosen: Sequence[Scheme], text: Text, calibration: Text | None
) -> Evaluation:
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    notes: list[str] = []
    outline = outline_of(plan.model)
    accounts = _accounts(chosen, outline, notes)
    windows = cut_windows(load_tokenizer(plan.model), text, calibration, plan.windows, plan.length)
    length = len(windows.scored[0])
    if plan.prompt > length - 2:
        raise InputError(f"a prompt of {plan.prompt} tokens leaves none of {length} to score")
    if plan.length is None and length < LONGEST:
        notes.append(f"the text allows windows of only {length} tokens; errors may grow in longer")

    model = load_model(plan.model, plan.device, plan.dtype)
    ranked = [name for name, x in accounts.items() if x["parts"].get("wide", "none") != "none"]
    results = []
    with _running() as progress:
        study = _Study(model, windows, plan, progress)
        rankings = study.calibrate([Scheme(name) for name in ranked])
        for name, account in accounts.items():
            wide = [layer.get(name, []) for layer in rankings]
            heads = wide if account["parts"].get("wide") == "heads" else None
            results.append(account | {"wide_heads": heads} | study.measure(Scheme(name), wide))
        perplexity = study.unrounded_perplexity()

    place = {"device": model.device.type, "dtype": str(model.dtype).removeprefix("torch.")}
    calibrated = {"file": (calibration or text).file, "windows": len(windows.calibration)}
    return {
        "model": {
            "name": plan.model,
            "layers": len(outline),
            **outline[0].sizes._asdict(),
            **place,
        },
        "text": {"file": text.file, "windows": plan.windows, "length": length},
        "calibration": calibrated if ranked else None,
        "prompt": plan.prompt,
        "confidence": scores.CONFIDENCE,
        "unrounded": {"perplexity": perplexity},
        "schemes": results,
        "notes": notes,
    }
