"""PyTorch's own kernels, each beside a plain reference and an ordinary example of one type."""

import math

import torch
import torch.nn.functional as F

PAIRS = {}


def pair(kernel, *shapes, make=None):
    """The example has a tensor of each shape, or what `make` returns given such a function."""

    def add(plain):
        def example(dtype):
            def randn(*shape):
                return torch.randn(shape).to(dtype).requires_grad_()

            return make(randn) if make else tuple(randn(*shape) for shape in shapes)

        PAIRS[plain.__name__] = kernel, plain, example
        return plain

    return add


def in_fp32(plain):
    """As references are usually written: up to fp32, and back at the end."""

    def widened(*args):
        wide = [x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in args]
        return plain(*wide).to(args[0].dtype)

    widened.__name__, widened.__wrapped__ = plain.__name__, plain
    return widened


def _softplus(x):
    return torch.logaddexp(x, torch.zeros_like(x))


def _log_softmax(x):
    return x - x.logsumexp(-1, keepdim=True)


def _standardised(x, dims):
    centred = x - x.mean(dims, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(dims, keepdim=True) + 1e-5)


ROWS = (12, 40)


@pair(F.relu, ROWS)
def relu(x):
    return torch.where(x > 0, x, 0)


@pair(F.leaky_relu, ROWS)
def leaky_relu(x):
    return torch.where(x > 0, x, 0.01 * x)


@pair(F.elu, ROWS)
@in_fp32
def elu(x):
    return torch.where(x > 0, x, x.clamp(max=0).exp() - 1)


@pair(F.silu, ROWS)
@in_fp32
def silu(x):
    return x * x.sigmoid()


@pair(F.gelu, ROWS)
@in_fp32
def gelu(x):
    return x * (1 + torch.erf(x / math.sqrt(2))) / 2


@pair(lambda x: F.gelu(x, approximate="tanh"), ROWS)
@in_fp32
def gelu_tanh(x):
    return x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@pair(F.softplus, ROWS)
@in_fp32
def softplus(x):
    return _softplus(x)


@pair(F.mish, ROWS)
@in_fp32
def mish(x):
    return x * _softplus(x).tanh()


@pair(F.logsigmoid, ROWS)
@in_fp32
def logsigmoid(x):
    return -_softplus(-x)


@pair(F.softsign, ROWS)
def softsign(x):
    return x / (1 + x.abs())


@pair(F.glu, ROWS)
@in_fp32
def glu(x):
    a, b = x.unflatten(-1, (2, -1)).unbind(-2)
    return a * b.sigmoid()


@pair(lambda x: F.softmax(x, -1), ROWS)
@in_fp32
def softmax(x):
    weights = (x - x.amax(-1, keepdim=True).detach()).exp()
    return weights / weights.sum(-1, keepdim=True)


@pair(lambda x: F.log_softmax(x.float(), -1).to(x.dtype), ROWS)
@in_fp32
def log_softmax(x):
    return _log_softmax(x)


@pair(lambda x: F.normalize(x, dim=-1), ROWS)
def normalize(x):
    return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp(min=1e-12)


@pair(in_fp32(lambda x, w, b: F.layer_norm(x, w.shape, w, b)), ROWS, (40,), (40,))
@in_fp32
def layer_norm(x, weight, bias):
    return _standardised(x, -1) * weight + bias


@pair(lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), ROWS, (40,))
@in_fp32
def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * weight


@pair(in_fp32(lambda x: F.group_norm(x, 2)), (3, 8, 20))
@in_fp32
def group_norm(x):
    return _standardised(x.unflatten(1, (2, -1)), (2, 3)).flatten(1, 2)


@pair(in_fp32(lambda x: F.batch_norm(x, None, None, training=True)), (5, 8, 20))
@in_fp32
def batch_norm(x):
    return _standardised(x, (0, 2))


@pair(in_fp32(lambda x: F.instance_norm(x)), (5, 8, 20))
@in_fp32
def instance_norm(x):
    return _standardised(x, 2)


@pair(F.linear, ROWS, (24, 40), (24,))
@in_fp32
def linear(x, weight, bias):
    return (x[:, None, :] * weight).sum(-1) + bias


@pair(in_fp32(F.bilinear), (6, 10), (6, 12), (5, 10, 12))
@in_fp32
def bilinear(x, y, weight):
    return torch.einsum("bi,oij,bj->bo", x, weight, y)


@pair(lambda x, w: F.conv1d(x, w, stride=2), (2, 6, 30), (5, 6, 3))
@in_fp32
def conv1d(x, weight):
    return torch.einsum("bctk,ock->bot", x.unfold(2, weight.shape[2], 2), weight)


@pair(lambda x, w: F.conv2d(x, w, padding=1), (2, 4, 9, 10), (5, 4, 3, 3))
@in_fp32
def conv2d(x, weight):
    patches = F.pad(x, (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)
    return torch.einsum("bchwij,ocij->bohw", patches, weight.view(len(weight), -1, 3, 3))


@pair(in_fp32(lambda x: F.avg_pool1d(x, 3, 2)), (2, 6, 30))
@in_fp32
def avg_pool1d(x):
    return x.unfold(2, 3, 2).mean(-1)


@pair(lambda x: F.max_pool1d(x, 3, 2), (2, 6, 30))
@in_fp32
def max_pool1d(x):
    return x.unfold(2, 3, 2).max(-1).values


@pair(lambda x: F.interpolate(x, scale_factor=2), (2, 6, 30))
def interpolate(x):
    return x.repeat_interleave(2, -1)


@pair(in_fp32(lambda w, i: F.embedding(i, w)), make=lambda r: (r(50, 16), torch.randint(50, (20,))))
@in_fp32
def embedding(weight, ids):
    return weight[ids]


@pair(in_fp32(F.cross_entropy), make=lambda r: (r(12, 40), torch.randint(40, (12,))))
@in_fp32
def cross_entropy(logits, labels):
    return -_log_softmax(logits).gather(1, labels[:, None]).mean()


@pair(in_fp32(F.mse_loss), ROWS, ROWS)
@in_fp32
def mse_loss(x, target):
    return (x - target).square().mean()


@pair(in_fp32(F.huber_loss), ROWS, ROWS)
@in_fp32
def huber_loss(x, target):
    error = (x - target).abs()
    return torch.where(error < 1, error.square() / 2, error - 0.5).mean()


@pair(
    in_fp32(F.binary_cross_entropy_with_logits),
    make=lambda r: (r(*ROWS), r(*ROWS).detach().sigmoid()),
)
@in_fp32
def binary_cross_entropy_with_logits(x, target):
    return (_softplus(x) - x * target).mean()


@pair(
    in_fp32(lambda x, p: F.kl_div(x, p, reduction="batchmean")),
    make=lambda r: (r(*ROWS).log_softmax(-1), r(*ROWS).detach().softmax(-1)),
)
@in_fp32
def kl_div(log_q, p):
    return (torch.xlogy(p, p) - p * log_q).sum() / len(p)


@pair(in_fp32(F.cosine_similarity), ROWS, ROWS)
@in_fp32
def cosine_similarity(x, y):
    return (x * y).sum(1) / (x.norm(dim=1).clamp(min=1e-8) * y.norm(dim=1).clamp(min=1e-8))


@pair(in_fp32(F.pairwise_distance), ROWS, ROWS)
@in_fp32
def pairwise_distance(x, y):
    return (x - y + 1e-6).square().sum(-1).sqrt()


@pair(
    lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
    (1, 4, 24, 16),
    (1, 2, 24, 16),
    (1, 2, 24, 16),
)
@in_fp32
def attention(q, k, v):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(is_later, -math.inf).softmax(-1) @ v
