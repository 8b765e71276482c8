"""Gates as a layer has them, before the softplus and the sigmoid."""

from typing import NamedTuple

import torch
from torch import Tensor

from assay._fla_options import log_gate, step_size
from assay._native import InputError
from assay.ops._launch import FLOATS, require


class RawGates(NamedTuple):
    """With `A_log`, a kernel's `g` and `beta` hold the raw a and b."""

    A_log: Tensor | None = None
    dt_bias: Tensor | None = None
    double_beta: bool = False


class Gates(NamedTuple):
    """As FLA's options give them."""

    g: Tensor | None
    beta: Tensor
    raw_gate: bool
    A_log: Tensor | None
    dt_bias: Tensor | None
    raw_beta: bool
    double_beta: bool

    def computed(self) -> tuple[Tensor | None, Tensor]:
        g = log_gate(self.g, self.A_log, self.dt_bias) if self.raw_gate else self.g
        return g, step_size(self.beta, self.double_beta) if self.raw_beta else self.beta

    def fused(self, wants_gradients: bool = False) -> tuple[Tensor | None, Tensor, RawGates]:
        """A kernel computes both gates or neither, and none differentiates them."""
        are_raw = self.raw_gate and self.raw_beta
        if wants_gradients or not are_raw or self.A_log is None or self.dt_bias is None:
            return *self.computed(), RawGates()
        return self.g, self.beta, RawGates(self.A_log.float(), self.dt_bias, self.double_beta)


def gate_tensors(
    q: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    a_log: Tensor | None,
    dt_bias: Tensor | None,
    double_beta: bool = False,
) -> dict[str, Tensor | None]:
    """Checks them, and gives them the names that the kernels take."""
    shape = q.shape[0], v.shape[1]
    if a_log is None and dt_bias is None and not double_beta:
        require("g", g, shape, [torch.float32])
        return {"g": g, "beta": beta}
    if a_log is None or dt_bias is None or g is None:
        raise InputError("raw gates need A_log and dt_bias, and a in place of g")
    require("g", g, shape, FLOATS)
    require("A_log", a_log, shape[1:], [torch.float32])
    require("dt_bias", dt_bias, shape[1:], FLOATS)
    return {"a": g, "b": beta, "A_log": a_log, "dt_bias": dt_bias}
