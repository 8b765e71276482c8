"""An NCP model on assay's operators, in both recipes, judged against assay's reference.

    python examples/ncp_model.py --device cuda

It passes. Then a copy with one unshifted route fails, and assay says which.
"""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

import assay.ops
import torch
from assay import ncp
from ncp_operations import attention
from torch import Tensor

TOY = {
    "vocabulary": 50,
    "width": 16,
    "ffn_width": 24,
    "heads": 2,
    "encoder_layers": 3,
    "concept_layers": 2,
    "decoder_layers": 3,
    "segments": 4,
    "codewords": 6,
    "window": 5,
    "full_every": 2,
    "mtp": True,
}
# The ablations are left out.
FIXED = {
    "routing": "irc",
    "crc": "layers",
    "token_positions": False,
    "auxiliary_per_token": False,
    "lora_rank": 0,
}
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class Ncp:
    """`ops` is assay's operators, the module ncp_operations, or your own kernels like them."""

    def __init__(
        self,
        model: ncp.Model,
        ops: Any = assay.ops.ncp,
        device: str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if any(model.config[name] != value for name, value in FIXED.items()):
            raise NotImplementedError(f"this example has only {FIXED}")
        self.config: Mapping[str, Any] = model.config
        self.ops = ops
        self.w = {
            name: torch.tensor(weight, dtype=dtype, device=device, requires_grad=True)
            for name, weight in model.weights.items()
        }

    def block(self, layer: str, x: Tensor, offsets: Tensor, index: int) -> Tensor:
        config, ops = self.config, self.ops

        def weight(name: str) -> Tensor:
            return self.w[f"{layer}.{name}"]

        def heads_of(name: str) -> Tensor:
            return (x @ weight(f"attention.{name}").T).unflatten(1, (config["heads"], -1))

        def rotated(name: str) -> Tensor:
            rows = heads_of(name)
            gain = weight(f"attention.{name}_norm").view(-1, rows.shape[2]).expand(rows.shape[1:])
            return ops.norm_rope(rows, gain, config["per_head_norm"], config["rope_base"], offsets)

        window = config["window"] if (index + 1) % config["full_every"] else 0
        mixed = attention(rotated("query"), rotated("key"), heads_of("value"), window, offsets)
        attended = mixed.flatten(1) @ weight("attention.output").T
        x = x + ops.rms_norm(attended, weight("attention.norm"))
        inner = ops.swiglu(x @ weight("ffn.gate").T, x @ weight("ffn.up").T)
        return x + ops.rms_norm(inner @ weight("ffn.down").T, weight("ffn.norm"))

    def layer(self, module: str, history: list[Tensor], x: Tensor, offsets: Tensor) -> Tensor:
        """The next block and its IRC. The block's own output joins `history`."""
        index = len(history) - 1
        history.append(self.block(f"{module}.{index}", x, offsets, index))
        weights = [self.w[f"{module}.{index}.irc.{name}"] for name in ("w1", "w2", "bias")]
        softmax = self.config["irc_softmax"] in (module, "everywhere")
        return self.ops.irc(history, *weights, softmax)

    def crc(
        self, to: str, index: int, source: str, x: Tensor, states: list[Tensor], gate: Any = 1
    ) -> Tensor:
        w1, w2, scale = (self.w[f"{to}.{index}.from_{source}.{n}"] for n in ("w1", "w2", "scale"))
        norm = [self.w[f"{to}.{source}_norm.{name}"] for name in ("weight", "bias")]
        return self.ops.crc(x, states, w1, w2, gate * scale, *norm)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        return self.ops.layer_norm(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def predict(
        self, concepts: Tensor, encoded: list[Tensor], offsets: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """The prediction of each next concept, and the concept layers' states."""
        span = self.config["span"]
        in_concepts = torch.cat([offsets[:1], (offsets.diff() // span).cumsum(0).int()])
        pooled = [self.ops.pool(state, span, offsets) for state in encoded[:-1]]
        x, history = concepts, [concepts]
        for index in range(self.config["concept_layers"]):
            x = self.layer("concept", history, x, in_concepts)
            x = self.crc("concept", index, "encoder", x, pooled) if pooled else x
        x = self.ops.rms_norm(x, self.w["concept.norm"])
        z = torch.einsum("md,snd->msn", x, self.w["concept.heads.weight"])
        z = z + self.w["concept.heads.bias"]
        return self.ops.mixture(z, self.w["codebook"], self.config["raw_mixture"]), history[1:]

    def route_to_tokens(self, state: Tensor, offsets: Tensor, index: int) -> Tensor:
        """A concept layer's state, as decoder layer `index` reads it."""
        return self.ops.shift(state, offsets, self.config["span"])

    def decode(
        self, x: Tensor, encoded: list[Tensor], y: Tensor, planned: list[Tensor], offsets: Tensor
    ) -> Tensor:
        signal = self.ops.shift(y, offsets, self.config["span"])
        if self.config["inject_norm"]:
            normed = self.layer_norm("decoder.inject.signal_norm", signal)
            x = self.layer_norm("decoder.inject.hidden_norm", x)
            x = x + self.w["decoder.inject.scale"] * normed
        else:
            x = self.ops.inject(x, y, self.config["span"], offsets)
        history = [x]
        for index in range(self.config["decoder_layers"]):
            x, gate = self.layer("decoder", history, x, offsets), 1
            if self.config["signal_route"]:
                name = f"decoder.{index}.signal"
                own, gate = self.w[f"{name}.gate"].softmax(0)
                x = x + own * self.w[f"{name}.scale"] * self.layer_norm(f"{name}.norm", signal)
            x = self.crc("decoder", index, "encoder", x, encoded)
            routed = [self.route_to_tokens(state, offsets, index) for state in planned]
            x = self.crc("decoder", index, "concept", x, routed, gate)
        return x

    def second_state(self, state: Tensor, tokens: Tensor, offsets: Tensor) -> Tensor:
        """MTP. A document's last token has no next one."""
        rows = torch.arange(1, len(tokens) + 1, device=tokens.device)
        embedded = self.w["embedding"][tokens.roll(-1)] * ~torch.isin(rows, offsets)[:, None]
        halves = [
            self.ops.rms_norm(embedded, self.w["mtp.embedding_norm"]),
            self.ops.rms_norm(state, self.w["mtp.state_norm"]),
        ]
        x = self.block("mtp.0", torch.cat(halves, 1) @ self.w["mtp.projection"].T, offsets, 0)
        return self.ops.rms_norm(x, self.w["mtp.norm"])

    def __call__(self, tokens: Any, cu_seqlens: Any = None, labels: Any = None) -> dict[str, Any]:
        """Logits and losses, under the reference's names."""
        config, ops, w = self.config, self.ops, self.w
        whole = [0, len(tokens)] if cu_seqlens is None else cu_seqlens
        tokens, offsets, labels = (
            torch.as_tensor(x, device=w["head"].device)
            for x in (tokens, whole, tokens if labels is None else labels)
        )
        offsets = offsets.int()
        x = w["embedding"][tokens]
        history = [x]
        for _ in range(config["encoder_layers"]):
            x = self.layer("encoder", history, x, offsets)
        concepts = ops.pool(x, config["span"], offsets)
        if config["pool_norm"]:
            concepts = self.layer_norm("concept.pool_norm", concepts)
        y, planned = self.predict(concepts, history[1:], offsets)
        state = self.decode(x, history[1:], y, planned, offsets)

        # These logits are wanted for themselves. MTP's are not, and so never exist whole.
        out = {"logits": ops.rms_norm(state, w["decoder.norm"]) @ w["head"].T}
        out["ntp"] = ops.cross_entropy(out["logits"], labels, 1, offsets)
        out["ncp"] = ops.concept_loss(
            y, concepts, config["segments"], config["ncp_normalization"], config["span"], offsets
        )
        index = ops.assign(concepts, w["codebook"])
        out["vq"] = ops.vq_loss(
            concepts, w["codebook"], index, config["vq_normalization"], config["commitment"]
        )
        out["total"] = out["ntp"] + config["alpha"] * out["ncp"] + config["beta"] * out["vq"]
        if config["mtp"]:
            second = self.second_state(state, tokens, offsets)
            out["mtp"] = ops.head_loss(second, w["head"], labels, 2, offsets)
            out["total"] = out["total"] + config["mtp_weight"] * out["mtp"]
        return out

    def gradients(self, loss: Tensor) -> dict[str, Tensor | None]:
        found = torch.autograd.grad(loss, list(self.w.values()), allow_unused=True)
        return dict(zip(self.w, found, strict=True))


class OneUnshiftedRoute(Ncp):
    """Decoder layer 1 repeats each concept over the very tokens that it was made from."""

    def route_to_tokens(self, state: Tensor, offsets: Tensor, index: int) -> Tensor:
        if index != 1:
            return super().route_to_tokens(state, offsets, index)
        span, lengths = self.config["span"], offsets.diff().tolist()
        parts = []
        for rows, length in zip(state.split([n // span for n in lengths]), lengths, strict=True):
            parts += [
                rows.repeat_interleave(span, 0),
                state.new_zeros(length % span, state.shape[1]),
            ]
        return torch.cat(parts)


def random_model(recipe: str, dtype: torch.dtype = torch.float32, seed: int = 0) -> ncp.Model:
    """With weights that `dtype` holds, so that a port and the reference have the same."""
    drawn = ncp.Model.random({**TOY, "recipe": recipe}, seed=seed)
    weights = {name: torch.tensor(x).to(dtype).float().numpy() for name, x in drawn.weights.items()}
    return ncp.Model(drawn.config, weights)


def judge(port: Ncp, reference: ncp.Model, precision: str = "fp32") -> ncp.CheckResult:
    # No token comes twice, and the last one completes a concept. Nothing may learn from that token,
    # so its embedding's gradient is exactly 0, and a leak shows however coarse the rounding is.
    tokens = torch.randperm(TOY["vocabulary"], generator=torch.Generator().manual_seed(0))[:37]
    batch = ncp.Batch(tokens, torch.tensor([0, 14, 17, 37]))
    outputs = port(*batch)
    gradients = port.gradients(outputs["total"])
    if outputs["logits"].dtype == torch.bfloat16:
        return ncp.check_results(
            reference, batch, outputs, gradients, precision="narrow-state", dtype="bf16"
        )
    return ncp.check_results(reference, batch, outputs, gradients, precision=precision)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", choices=list(DTYPES), default="fp32")
    parser.add_argument("--precision", default="fp32", help="the kernels' class on fp32 tensors")
    given = parser.parse_args()
    placed = {"device": given.device, "dtype": DTYPES[given.dtype]}
    verdicts = []
    for recipe in ("paper", "released"):
        reference = random_model(recipe, placed["dtype"])
        verdicts.append(judge(Ncp(reference, **placed), reference, given.precision))
        print(f"{recipe}: {verdicts[-1]}")
    leaky = OneUnshiftedRoute(reference, **placed)
    leaks = [
        judge(leaky, reference, given.precision),
        ncp.check_causality(lambda x: leaky(x)["logits"], vocabulary=TOY["vocabulary"]),
    ]
    print(*leaks, sep="\n")
    return all(verdicts) and all("not shifted" in leak.summary for leak in leaks)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
