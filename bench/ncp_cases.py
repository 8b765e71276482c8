"""NCP's operations at full size, each with the same in plain PyTorch for comparison."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import ncp_operations as plain

WIDTH, FFN, VOCABULARY, HEADS, SPAN, CONTEXT = 4096, 11008, 100278, 32, 4, 8192
SEGMENTS, CODEWORDS, CONCEPTS = 32, 128, 16384
TOKENS = CONCEPTS * SPAN


@dataclass
class Case:
    op: str
    inputs: dict[str, Tensor]
    output: str
    # Takes the inputs by name, and has the options already.
    expected: Callable[..., Tensor]
    options: dict[str, float] = field(default_factory=dict)
    remark: str = ""
    # A linear operation's backward pass does not read the inputs.
    is_linear: bool = False
    stopped: str = ""


def attn_res(sources: Tensor, query: Tensor) -> Tensor:
    scores = torch.nn.functional.rms_norm(sources, query.shape, eps=plain.EPSILON) @ query
    return torch.einsum("jt,jtd->td", scores.softmax(0), sources)


class Cases:
    """Each method gives some. They are made one at a time, since they take gigabytes."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        # Eight documents, none of them a whole number of concepts.
        ends = [0, *range(CONTEXT + 1, TOKENS, CONTEXT + 1), TOKENS]
        self.packed = {"cu_seqlens": torch.tensor(ends, dtype=torch.int32, device="cuda")}
        self.packed_concepts = int((self.packed["cu_seqlens"].diff() // SPAN).sum())

    def __iter__(self) -> Iterator[Case]:
        for some in (self.codebook, self.token_losses, self.concepts, self.routes, self.block):
            yield from some()

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=self.dtype, device="cuda")

    def matrix(self, *shape: int) -> Tensor:
        return self.normal(*shape) / shape[-1] ** 0.5

    def gain(self, *shape: int) -> Tensor:
        return 1 + self.normal(*shape) / 4

    def codebook(self) -> Iterator[Case]:
        codebook = self.normal(SEGMENTS, CODEWORDS, WIDTH // SEGMENTS)
        points = {"concepts": self.normal(CONCEPTS, WIDTH), "codebook": codebook}

        def assign(concepts: Tensor, codebook: Tensor) -> Tensor:
            return torch.cat([plain.assign(rows, codebook) for rows in concepts.split(1024)])

        yield Case("assign", points, "index", assign, remark="N1")
        logits = {"logits": 2 * self.normal(CONCEPTS, SEGMENTS, CODEWORDS), "codebook": codebook}
        yield Case(
            "mixture", logits, "predicted", lambda **x: plain.mixture(**x, raw=False), remark="N2"
        )
        index = torch.randint(CODEWORDS, (CONCEPTS, SEGMENTS), dtype=torch.int32, device="cuda")
        yield Case("vq_loss", {**points, "index": index}, "loss", plain.vq_loss, stopped="concepts")

    def token_losses(self) -> Iterator[Case]:
        labels = torch.randint(VOCABULARY, (CONTEXT,), device="cuda")
        logits = {"logits": 2 * self.normal(CONTEXT, VOCABULARY), "labels": labels}
        yield Case("cross_entropy", logits, "loss", plain.cross_entropy, remark="N3")
        head = {"hidden": self.normal(CONTEXT, WIDTH), "weight": self.matrix(VOCABULARY, WIDTH)}
        yield Case("head_loss", {**head, "labels": labels}, "loss", plain.head_loss)

    def concepts(self) -> Iterator[Case]:
        hidden = {"hidden": self.normal(TOKENS, WIDTH)}
        predicted = {"predicted": self.normal(self.packed_concepts, WIDTH)}

        def moving(op: str, inputs: dict[str, Tensor], output: str) -> Case:
            return Case(
                op,
                inputs | self.packed,
                output,
                lambda **x: getattr(plain, op)(**x, span=SPAN),
                {"span": SPAN},
                is_linear=True,
            )

        yield moving("pool", hidden, "concepts")
        yield moving("shift", predicted, "out")
        yield moving("inject", hidden | predicted, "out")
        yield Case(
            "concept_loss",
            predicted | {"concepts": self.normal(self.packed_concepts, WIDTH)} | self.packed,
            "loss",
            lambda **x: plain.concept_loss(**x, segments=SEGMENTS, span=SPAN),
            {"span": SPAN},
            stopped="concepts",
        )

    def routes(self) -> Iterator[Case]:
        for count in (8, 16):
            sources, remark = self.normal(count, 2 * CONTEXT, WIDTH), f"{count} sources"
            router = {"w1": self.matrix(count, WIDTH), "w2": self.matrix(count, count)}
            irc = {"states": sources, **router, "bias": self.matrix(count)}
            yield Case("irc", irc, "out", lambda **x: plain.irc(**x, softmax=False), remark=remark)
            vectors = {name: self.gain(WIDTH) for name in ("scale", "norm_weight", "norm_bias")}
            crc = {"target": self.normal(2 * CONTEXT, WIDTH), "sources": sources}
            yield Case("crc", crc | router | vectors, "out", plain.crc, remark=remark)
            query = {"sources": sources, "query": self.matrix(WIDTH)}
            yield Case("attn_res", query, "out", attn_res, remark=remark)

    def block(self) -> Iterator[Case]:
        x = self.normal(TOKENS, WIDTH)
        norm = {"x": x, "weight": self.gain(WIDTH)}
        yield Case("rms_norm", norm, "out", plain.rms_norm)
        yield Case("layer_norm", norm | {"bias": self.matrix(WIDTH)}, "out", plain.layer_norm)
        heads = {"x": x.view(TOKENS, HEADS, -1), "weight": self.gain(HEADS, WIDTH // HEADS)}
        yield Case(
            "norm_rope",
            heads | self.packed,
            "out",
            lambda **x: plain.norm_rope(**x, per_head=False, base=500000),
        )
        halves = {name: self.normal(2 * CONTEXT, FFN) for name in ("gate", "up")}
        yield Case("swiglu", halves, "out", plain.swiglu)
