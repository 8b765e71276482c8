"""Operations that assay has no description of: a right kernel, and one with a fault that randn and
a tolerance of 1e-2 would miss on the example."""

import torch
import torch.nn.functional as F


def _randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


# --- Mamba's selective scan, against a loop over tokens


def scan(x, gate, state):
    outputs = []
    for t in range(x.shape[1]):
        state = state * gate[:, t].exp() + x[:, t]
        outputs.append(state)
    return torch.stack(outputs, 1), state


def scan_example():
    x, gate, state = _randn(2, 12, 8), F.logsigmoid(_randn(2, 12, 8)), _randn(2, 8)
    return x.requires_grad_(), gate.requires_grad_(), state.requires_grad_()


def chunked_scan(x, gate, state, factorises=False, carried_type=torch.float32):
    outputs = []
    for xs, gates in zip(x.split(16, 1), gate.split(16, 1), strict=True):
        sums = gates.cumsum(1)
        is_past = torch.ones(xs.shape[1], xs.shape[1], dtype=torch.bool).tril()[..., None]
        if factorises:
            weights = sums.exp()[:, :, None] * (-sums).exp()[:, None] * is_past
        else:
            weights = (sums[:, :, None] - sums[:, None]).masked_fill(~is_past, -torch.inf).exp()
        if outputs:
            state = state.to(carried_type).float()
        outputs.append((weights * xs[:, None]).sum(2) + sums.exp() * state[:, None])
        state = outputs[-1][:, -1]
    return torch.cat(outputs, 1), state


# --- A quantiser, whose codes are integers


def quantise(x):
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127
    return {"codes": (x.float() / scale).round().to(torch.int8), "scale": scale}


def quantise_by_reciprocal(x, top=127, least=1e-10):
    largest = x.float().abs().amax(-1, keepdim=True).clamp(min=least)
    codes = (x.float() * (top / largest)).round().long().to(torch.int8)
    return {"codes": codes, "scale": largest * (1 / 127)}


# --- A router, whose experts may tie


def route(x, weight):
    chances, experts = (x.float() @ weight.float().T).softmax(-1).topk(2)
    return chances / chances.sum(-1, keepdim=True), experts


def route_from_the_end(x, weight, index_type=torch.int32):
    logits, experts = (x.double() @ weight.double().T).flip(-1).sort(descending=True, stable=True)
    experts = (len(weight) - 1 - experts[:, :2]).to(index_type).int()
    return logits[:, :2].softmax(-1).float(), experts


# --- An optimiser's step, in place


def momentum_step(weight, velocity, gradient, rate):
    velocity.mul_(0.9).add_(gradient)
    weight.sub_(rate * velocity)


def fused_momentum_step(weight, velocity, gradient, rate, clears=False):
    velocity.copy_(torch.add(gradient, velocity, alpha=0.9))
    weight.add_(velocity, alpha=-rate)
    if clears:
        gradient.zero_()


# --- Sums over packed sequences


def segment_means(x, offsets):
    pairs = zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)
    return torch.stack([x[begin:end].sum(0) / max(end - begin, 1) for begin, end in pairs])


def segment_means_by_index(x, offsets, least=1):
    counts = offsets.diff()
    sums = x.new_zeros(len(counts), x.shape[1]).index_add(0, torch.repeat_interleave(counts), x)
    return sums / counts.clamp(min=least)[:, None]


# --- Rows


def standardise(x, weight):
    centred = x.float() - x.float().mean(-1, keepdim=True)
    scaled = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
    return (scaled * weight).to(x.dtype)


def rows_example(dtype=torch.float32):
    return _randn(8, 64, dtype=dtype).requires_grad_(), _randn(64, dtype=dtype).requires_grad_()


def standardise_in_tiles(x, weight, counts_padding=False, from_squares=False):
    width = x.shape[-1]
    wide = F.pad(x.float(), (0, -width % 32))
    mean = wide.sum(-1, keepdim=True) / width
    squares = (wide - mean).square()[:, : None if counts_padding else width]
    variance = squares.sum(-1, keepdim=True) / width
    if from_squares:
        variance = wide.square().sum(-1, keepdim=True) / width - mean.square()
    return ((x.float() - mean) / (variance + 1e-5).sqrt() * weight).to(x.dtype)


def standardise_contiguous(x, weight):
    return standardise_in_tiles(x.as_strided(x.shape, (x.shape[1], 1)), weight)


def standardise_on_a_short_grid(x, weight):
    return F.pad(standardise_in_tiles(x[:65535], weight), (0, 0, 0, max(len(x) - 65535, 0)))


def row_softmax(x):
    return x.softmax(-1)


def unshifted_softmax(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def shifted_softmax(x):
    return unshifted_softmax(x - x.amax(-1, keepdim=True))


def capped_log_sum(x):
    return (30 * torch.tanh(x / 30)).logsumexp(-1)


def capped_log_sum_in_tiles(x, caps_padding=False):
    def pad(rows):
        return F.pad(rows, (0, -x.shape[-1] % 32), value=-torch.inf)

    capped = 30 * torch.tanh(pad(x) / 30) if caps_padding else pad(30 * torch.tanh(x / 30))
    return capped.logsumexp(-1)


def entropy(p):
    return -torch.xlogy(p, p).sum(-1)


def guarded_entropy(p, least=1e-37):
    return -(p * p.clamp(min=least).log()).sum(-1)
