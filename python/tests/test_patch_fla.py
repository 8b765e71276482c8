"""assay.patch on FLA's layers, where FLA is installed.

Its kernels need a GPU. On a CPU, plain code takes the place of its convolution and norm, and ours
that of its delta rule.
"""

import itertools

import assay
import pytest
import torch
from hybrids import error
from torch.nn import functional

layers = pytest.importorskip("fla.layers")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# FLA's kernel of the product refuses fp32.
DTYPE, LIMIT = (torch.bfloat16, 2e-2) if DEVICE == "cuda" else (torch.float32, 1e-5)
KINDS = [
    ("GatedDeltaNet", {"num_v_heads": 4, "allow_neg_eigval": True}),
    ("GatedDeltaNet", {"use_gate": False, "expand_v": 2, "conv_size": 3, "conv_bias": True}),
    ("GatedDeltaProduct", {"num_v_heads": 4}),
    ("GatedDeltaProduct", {"use_forget_gate": False, "num_householder": 3}),
]


def plain_convolution(self, x, cache=None, output_final_state=False, cu_seqlens=None):
    taps = self.weight.shape[-1]
    rows = list(x) if cu_seqlens is None else x[0].split(cu_seqlens.diff().tolist())
    cache = x.new_zeros(len(rows), x.shape[-1], taps) if cache is None else cache
    rows = [torch.cat([past, row.T], dim=1) for past, row in zip(cache, rows, strict=True)]
    y = [
        functional.conv1d(row[:, 1:], self.weight, self.bias, groups=x.shape[-1]).T for row in rows
    ]
    state = torch.stack([row[:, -taps:] for row in rows]) if output_final_state else None
    return functional.silu(torch.cat(y)).view(x.shape), state


def plain_norm(self, x, gate=None):
    y = functional.rms_norm(x, x.shape[-1:], self.weight, self.eps)
    return y if gate is None else y * functional.silu(gate)


@pytest.fixture(autouse=True)
def _plain_kernels_on_a_cpu(monkeypatch):
    from fla import modules

    if DEVICE == "cuda":
        return
    monkeypatch.setattr(modules.ShortConvolution, "forward", plain_convolution)
    monkeypatch.setattr(modules.FusedRMSNormGated, "forward", plain_norm)
    monkeypatch.setattr(modules.RMSNorm, "forward", plain_norm)
    monkeypatch.setattr(layers.GatedDeltaNet, "_use_fused_qkv_conv", lambda *_, **__: False)
    sources = (layers.gated_deltanet, layers.gated_deltaproduct)
    for source, name in itertools.product(sources, assay.ops.__all__):
        if "gated_delta" in name and hasattr(source, name):
            monkeypatch.setattr(source, name, getattr(assay.ops, name))


def layer_of(kind, options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "head_dim": 64, "num_heads": 2, "expand_v": 1, "layer_idx": 0}
    return getattr(layers, kind)(**sizes | options).to(DEVICE, DTYPE)


def inputs(batch, length):
    return torch.randn(batch, length, 32, device=DEVICE, dtype=DTYPE)


@torch.no_grad()
def served(layer, x, cache, start, end):
    """A prefill of 4 tokens, of which one row's first 2 are padding, and then decode steps."""
    mask, outputs = torch.ones(x.shape[:2], dtype=torch.long, device=DEVICE), []
    mask[1, :2] = 0
    for stop in range(max(start + 1, 4), end + 1):
        outputs.append(layer(x[:, start:stop], mask[:, :stop], cache, use_cache=True)[0])
        start = stop
    return torch.cat(outputs, dim=1)


@pytest.mark.parametrize(("kind", "options"), KINDS)
@pytest.mark.parametrize("offsets", [None, [0, 3, 20]])
def test_training_gives_the_same_output_and_gradients(kind, options, offsets):
    layer, x = layer_of(kind, options), inputs(1 if offsets else 2, 20)
    packing = {"cu_seqlens": torch.tensor(offsets, device=DEVICE)} if offsets else {}

    def results():
        y = layer(x, **packing)[0]
        return [y, *torch.autograd.grad(y.square().sum(), list(layer.parameters()))]

    expected = results()
    with assay.patch(layer):
        assert all(x < 3 * LIMIT for x in map(error, results(), expected))


@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_either_goes_on_from_the_others_cache(kind, options):
    from fla.models.cache_utils import Cache

    layer, x = layer_of(kind, options).eval(), inputs(2, 12)
    expected, cache, found = served(layer, x, Cache(), 0, 12), Cache(), []
    for start, end in ((0, 6), (8, 10)):
        with assay.patch(layer):
            found.append(served(layer, x, cache, start, end))
        found.append(served(layer, x, cache, end, end + 2))
    assert error(torch.cat(found, dim=1), expected) < LIMIT


def test_the_cache_holds_packed_states_of_one_update_a_token():
    from fla.models.cache_utils import Cache

    layer, x, cache = layer_of(*KINDS[0]).eval(), inputs(2, 14), Cache()
    expected = served(layer, x, Cache(), 0, 14)
    with assay.patch(layer, "int8"):
        assert 0 < error(served(layer, x, cache, 0, 14), expected) < 0.03
    assert cache[0]["recurrent_state"].dtype == torch.uint8
    with pytest.raises(assay.InputError, match="makes 2 updates for each token"):
        assay.patch(layer_of(*KINDS[2]), "pace-4")
