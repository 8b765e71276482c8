from pathlib import Path

import assay
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

AFFINE = {"bits": 4, "group": 64, "axis": "key", "grid": "affine"}
PLAIN_GRIDS = {"wide": "none", "rotate": False, "fp32_scales": False, "free_range": False}
SYMMETRIC_KEYS = {"grid": "symmetric", "axis": "key", "key_dim": 64, "value_dim": 64}


def states():
    return np.random.default_rng(0).standard_normal((3, 128, 16), dtype=np.float32)


def test_quantizes_as_numpy_does():
    groups = states().reshape(3, 2, 64, 16)
    low = np.minimum(groups.min(2, keepdims=True), 0)
    high = np.maximum(groups.max(2, keepdims=True), 0)
    scales = ((high - low) / np.float32(15)).astype(np.float16).astype(np.float32)
    zero_points = np.rint(-low / scales).clip(0, 15)
    codes = (np.rint(groups / scales) + zero_points).clip(0, 15)

    result = assay.reference.run("pace.quantize", state=states(), **AFFINE)
    np.testing.assert_array_equal(result["codes"], codes.reshape(3, 128, 16))
    np.testing.assert_array_equal(result["scales"], scales[:, :, 0])
    np.testing.assert_array_equal(result["zero_points"], zero_points[:, :, 0])
    values = (codes - zero_points) * scales
    np.testing.assert_array_equal(result["dequantized"], values.reshape(3, 128, 16))


@pytest.mark.parametrize("changes", [{}, {"rotate": True}, {"grid": "dsq"}])
def test_dequantize_takes_what_quantize_gives(changes):
    stored = assay.reference.run("pace.quantize", state=states(), **AFFINE | changes)
    values = stored.pop("dequantized")
    back = assay.reference.run("pace.dequantize", **stored, **AFFINE | changes)
    np.testing.assert_array_equal(back["dequantized"], values)
    assert 0.05 < np.linalg.norm(values - states()) / np.linalg.norm(states()) < 0.15


def test_says_what_does_not_fit():
    with pytest.raises(assay.InputError, match="group size 48 does not divide the key axis"):
        assay.reference.run("pace.quantize", state=states(), group=48)
    with pytest.raises(assay.InputError, match="chosen for another model"):
        assay.reference.run("pace.quantize", state=states(), wide=np.ones(16, bool))


def test_the_command_quantizes_a_file(command):
    save_file({"state": states()}, "in.safetensors")
    # The default group does not divide this axis.
    scheme = AFFINE | {"axis": "value", "group": 8}
    options = [word for item in scheme.items() for word in ("--option", "{}={}".format(*item))]
    run = command("reference", "pace.quantize", "in.safetensors", "-o", "out.safetensors", *options)
    assert run.returncode == 0, run.stderr
    expected = assay.reference.run("pace.quantize", state=states(), **scheme)
    for name, tensor in load_file("out.safetensors").items():
        np.testing.assert_array_equal(tensor, expected.pop(name))
    assert not expected


def rounded(x, bits, dim, nearest=torch.round):
    """The codes and the scale of each run of numbers along `dim`, on the symmetric grid."""
    largest = 2 ** (bits - 1) - 1
    most = x.abs().amax(dim, keepdim=True)
    scale = (most / largest).clamp(2**-24, 65504).half().float().where(most.isfinite(), torch.nan)
    return nearest(x / scale).clamp(-largest, largest).nan_to_num(0), scale


def quantize(state, bits, group, axis, grid, rotate, nearest=torch.round, **_):
    assert (axis, grid) == ("key", "symmetric")
    assert (type(bits), type(group), type(rotate)) == (int, int, bool)
    codes, scales = rounded(state.unflatten(2, (-1, group)), bits, 3, nearest)
    stored = scales[:, :, :, 0].half()
    zero_points = torch.zeros_like(stored, dtype=torch.int16)
    return codes.flatten(2, 3).short(), stored, zero_points, (codes * scales).flatten(2, 3)


def quantize_with_ties_up(**arguments):
    return quantize(**arguments, nearest=lambda x: (x + 0.5).floor())


def decode(q, k, v, beta, slots, bits, group, period, g=None, scale=None, l2norm=False, **pool):
    """Folds each state in full, and works on the plain layout in place."""
    q, k, o = q.float(), k.float(), torch.zeros_like(v)
    if l2norm:
        q, k = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    share = v.shape[1] // k.shape[1]
    for token, slot in enumerate(slots.tolist()):
        if slot < 0:
            continue
        own = {name: x[slot] for name, x in pool.items() if torch.is_tensor(x)}

        def state_after(count, own=own):
            keys = own["keys"][:, :count] * own["key_scales"][:, :count, None].float()
            values = own["values"][:, :count] * own["value_scales"][:, :count, None].float()
            gates = own["gates"][:, :count]
            gate = gates[:, -1:] if count else torch.zeros(len(gates), 1)
            stored = own["codes"] * own["scales"].float().repeat_interleave(group, 1)
            weighted = values * (gate - gates).exp()[..., None]
            pending = keys.repeat_interleave(share, 0).mT @ weighted
            return gate[:, 0], gate.exp()[..., None] * stored + pending

        held = int(own["held"][0])
        gate, state = state_after(held)
        log_decay = torch.zeros_like(gate) if g is None else g[token].clamp(min=-128)
        query, key = (x[token].repeat_interleave(share, 0)[:, None] for x in (q, k))
        state = log_decay.exp()[:, None, None] * state
        u = beta[token].float()[:, None, None] * (v[token].float()[:, None] - key @ state)
        o[token] = (query @ (state + key.mT @ u))[:, 0] * (scale or q.shape[2] ** -0.5)
        for name, x in (("key", k[token]), ("value", u[:, 0])):
            codes, scales = rounded(x, 8, 1)
            own[f"{name}s"][:, held], own[f"{name}_scales"][:, held] = codes, scales[:, 0]
        own["gates"][:, held] = gate + log_decay
        own["held"][:] = (held + 1) % period
        if held + 1 == period:
            codes, scales = rounded(state_after(period)[1].unflatten(1, (-1, group)), bits, 2)
            own["codes"][:], own["scales"][:] = codes.flatten(1, 2), scales[:, :, 0]
    return o


def test_checks_a_pytorch_quantizer():
    domain = PLAIN_GRIDS | SYMMETRIC_KEYS
    families = ["widths", "ties", "zero-groups", "tiny-scales", "non-finite"]
    report = assay.check(quantize, op="pace.quantize", domain=domain, families=families)
    assert report.passed, report


def test_checks_a_pytorch_decode_step():
    domain = SYMMETRIC_KEYS | {"wide": "none", "key_bits": 8, "value_bits": 8}
    families = ["pace-4", "padding", "empty-state", "infinite-gates"]
    report = assay.check(
        decode, op="pace.decode", precision="fp32", domain=domain, families=families
    )
    assert report.passed, report


def test_replays_a_saved_failure(command):
    report = assay.check(quantize_with_ties_up, op="pace.quantize", like="pace-4", families="ties")
    assert "codes is wrong where every bit is defined" in str(report)
    (saved,) = Path("failures").glob("*.safetensors")
    assert not assay.check(quantize_with_ties_up, op="pace.quantize", inputs=saved).passed
    assert command("replay", saved, "pace-pack-cpu").returncode == 0
