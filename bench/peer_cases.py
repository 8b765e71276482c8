"""The shapes of bench/peers.py: their inputs, each library's call on them, and its verdict."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import assay
import torch
from torch import Tensor

KEY_DIM = 128
LEAVES = ("q", "k", "v", "g", "beta")

Tensors = dict[str, Tensor]


class Shape(NamedTuple):
    kind: str  # training, forward, product or decode
    sequences: int
    tokens: int
    key_heads: int
    value_heads: int
    updates: int = 1
    value_dim: int = 128
    packed: bool = False
    l2norm: bool = False
    initial_state: bool = False
    slow: bool = False

    def __str__(self) -> str:
        flags = {
            f"n = {self.updates}": self.updates > 1,
            f"V = {self.value_dim}": self.value_dim != KEY_DIM,
            "packed": self.packed,
            "l2norm": self.l2norm,
            "S₀": self.initial_state,
            "gates near 1": self.slow,
        }
        sizes = f"{self.sequences} × {self.tokens}, {self.key_heads}/{self.value_heads} heads"
        return ", ".join([sizes, *(name for name, is_set in flags.items() if is_set)])


def _served(sequences: int, tokens: int) -> Shape:
    return Shape("forward", sequences, tokens, 16, 32, packed=True, l2norm=True, initial_state=True)


SHAPES = {
    "T1": Shape("training", 8, 4096, 16, 32, l2norm=True),
    "T2": Shape("training", 1, 16384, 16, 32, l2norm=True),
    "T3": Shape("training", 1, 32768, 4, 8, l2norm=True),
    "T3-slow": Shape("training", 1, 32768, 4, 8, l2norm=True, slow=True),
    "P1": Shape("forward", 8, 4096, 16, 32),
    "P4": Shape("forward", 1, 8192, 16, 32),
    "P5": Shape("forward", 1, 32768, 4, 8),
    "P5-slow": Shape("forward", 1, 32768, 4, 8, slow=True),
    "S1": _served(8, 4096),
    "S2": _served(64, 512),
    "S3": _served(1, 1024),
    "G2": Shape("product", 8, 4096, 32, 32, updates=2, value_dim=64, packed=True),
    "G3": Shape("product", 8, 4096, 32, 32, updates=3, value_dim=64, packed=True),
    "G3-long": Shape("product", 1, 32768, 10, 10, updates=3, value_dim=64, packed=True),
    "D2": Shape("decode", 1, 1, 16, 32, l2norm=True, initial_state=True),
}

_RULE, _PRODUCT = "chunk_gated_delta_rule", "chunk_gated_delta_product"
_STEP = "fused_recurrent_gated_delta_rule"
# For each library, the function that it has for each kind of shape.
FUNCTIONS = {
    "assay": {
        "training": f"assay.ops:{_RULE}",
        "forward": f"assay.ops:{_RULE}",
        "product": f"assay.ops:{_PRODUCT}",
        "decode": f"assay.ops:{_STEP}",
    },
    "flashinfer": {
        "forward": f"flashinfer.gdn_prefill:{_RULE}",
        "product": f"flashinfer.gdp_prefill:{_PRODUCT}",
    },
    "flash_qla": {"training": f"flash_qla:{_RULE}", "forward": f"flash_qla:{_RULE}"},
    "fla": {
        "training": f"fla.ops.gated_delta_rule:{_RULE}",
        "forward": f"fla.ops.gated_delta_rule:{_RULE}",
        "product": f"fla.ops.gated_delta_product:{_PRODUCT}",
        "decode": f"fla.ops.gated_delta_rule:{_STEP}",
    },
}


def draw(shape: Shape, device: str) -> Tensors:
    """The same inputs for every library, with the sequences end to end along the first axis."""
    generator = torch.Generator(device).manual_seed(0)

    def normal(*sizes: int) -> Tensor:
        return torch.randn(sizes, generator=generator, device=device)

    def unit(rows: int) -> Tensor:
        return torch.nn.functional.normalize(normal(rows, shape.key_heads, KEY_DIM), dim=-1)

    tokens, heads = shape.sequences * shape.tokens, shape.value_heads
    rows = tokens * shape.updates
    inputs = {
        "q": unit(tokens).bfloat16(),
        "k": unit(rows).bfloat16(),
        "v": normal(rows, heads, shape.value_dim).bfloat16(),
        "g": torch.nn.functional.logsigmoid(normal(tokens, heads) + (10 if shape.slow else 3)),
        "beta": normal(rows, heads).sigmoid(),
    }
    if shape.initial_state:
        inputs["initial_state"] = normal(shape.sequences, heads, KEY_DIM, shape.value_dim)
    if shape.kind == "training":
        inputs["d_o"] = normal(tokens, heads, shape.value_dim).bfloat16()
    return inputs


def _arguments(library: str, shape: Shape, inputs: Tensors) -> dict[str, Any]:
    offsets = torch.arange(shape.sequences + 1) * shape.tokens
    arguments: dict[str, Any] = {name: x for name, x in inputs.items() if name != "d_o"}
    arguments["output_final_state"] = shape.kind != "training"
    if shape.l2norm:
        arguments["use_qk_l2norm_in_kernel"] = True
    if shape.kind == "product":
        arguments["num_householder"] = shape.updates
    if shape.packed or library == "flashinfer":
        arguments["cu_seqlens"] = offsets.to(inputs["q"].device)
    if library != "flashinfer":
        batch = 1 if shape.packed else shape.sequences
        return arguments | {name: inputs[name].unflatten(0, (batch, -1)) for name in LEAVES}
    arguments["g"] = inputs["g"].exp()
    if shape.initial_state:
        arguments["initial_state"] = inputs["initial_state"].mT.contiguous()
    if shape.kind == "product":
        arguments |= {"backend": "cake", "cu_seqlens_cpu": offsets}
    return arguments


def call_of(library: str, shape: Shape, inputs: Tensors) -> Callable[[], Tensors]:
    """What is timed. Putting the inputs into the library's conventions is not part of it."""
    module, name = FUNCTIONS[library][shape.kind].split(":")
    function = getattr(importlib.import_module(module), name)
    arguments = _arguments(library, shape, inputs)
    if shape.kind != "training":
        return lambda: {"o": function(**arguments)[0]}
    leaves = [arguments[leaf].requires_grad_() for leaf in LEAVES]
    d_o = inputs["d_o"].view_as(arguments["v"])

    def train() -> Tensors:
        o = function(**arguments)[0]
        gradients = torch.autograd.grad(o, leaves, d_o)
        return {"o": o} | {f"d_{leaf}": x for leaf, x in zip(LEAVES, gradients, strict=True)}

    return train


def sample_of(shape: Shape, tensors: Tensors) -> Tensors:
    """The last sequence and key head, on the host. No other sequence or head bears on them."""

    def part(name: str, tensor: Tensor) -> Tensor:
        plain = name.removeprefix("d_")
        rank = {"g": 2, "beta": 2, "initial_state": 4}.get(plain, 3)
        tensor = tensor.detach().flatten(0, tensor.dim() - rank)
        heads = 1 if plain in ("q", "k") else shape.value_heads // shape.key_heads
        return tensor[-(len(tensor) // shape.sequences) :, -heads:].cpu().contiguous()

    return {name: part(name, tensor) for name, tensor in tensors.items()}


def verdict(shape: Shape, inputs: Tensors, outputs: Tensors) -> str:
    """ "passes", or what is wrong. Every library is held to the same class."""
    declaration: dict[str, Any] = {"precision": "tensor-core", "rounds": ["normalised"]}
    backward = {**inputs, "l2norm": shape.l2norm}
    forward = {name: x for name, x in backward.items() if name != "d_o"}
    gradients = {name: x for name, x in outputs.items() if name != "o"}
    try:
        assay.assert_close("delta.prefill", forward, {"o": outputs["o"]}, **declaration)
        if gradients:
            assay.assert_close("delta.backward", backward, gradients, **declaration)
    except AssertionError as objection:
        return str(objection)
    return "passes"
