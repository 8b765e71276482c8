"""How libraries spell NCP's losses and its assignment.

Each adapter takes a library's function and then the operation's own tensors and options. The
libraries return a loss in the type of their input and indices as int64, which the adapters convert.
"""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
Arguments = dict[str, Any]

_IGNORED = -100


def _targets(a: Arguments) -> Any:
    """Each row's own label: the libraries leave the shift to their caller."""
    labels, ahead = a["labels"], a["ahead"]
    if ahead == 0:
        return labels
    targets = labels.roll(-ahead)
    for end in a["cu_seqlens"].tolist() if "cu_seqlens" in a else [len(labels)]:
        targets[max(end - ahead, 0) : end] = _IGNORED
    return targets


def _asked(a: Arguments) -> Arguments:
    """The options that a domain has asked for, which the libraries spell as we do."""
    asked = {name: a[name] for name in ("reduction", "label_smoothing") if name in a}
    return asked | ({"softcap": a["softcap"]} if a.get("softcap") else {})


def pytorch(function: Function, a: Arguments) -> tuple[Any]:
    targets = _targets(a)
    is_mean = a.get("reduction", "mean") == "mean"
    if is_mean and not a["logits"].requires_grad and (targets == _IGNORED).all():
        raise NotImplementedError("PyTorch's mean over no labels is NaN, and the operation's is 0")
    return (function(a["logits"], targets, **_asked(a)).float(),)


def liger(function: Function, a: Arguments) -> tuple[Any]:
    logits = a["logits"]
    if logits.requires_grad:  # Liger then writes the gradient over them.
        logits = logits.new_empty_strided(logits.shape, logits.stride()).copy_(logits)
    return (function(logits, _targets(a), **_asked(a)).float(),)


def liger_fused(function: Function, a: Arguments) -> tuple[Any]:
    return (function(a["hidden"], a["weight"], _targets(a), **_asked(a)).float(),)


def _quantizer(kind: Function, codebook: Any, **settings: Any) -> Any:
    import torch

    segments, codewords, channels = codebook.shape
    module = kind(
        dim=segments * channels,
        codebook_size=codewords,
        codebook_dim=channels,
        heads=segments,
        separate_codebook_per_head=True,
        **settings,
    ).to(codebook.device)
    with torch.no_grad():
        module.codebook = codebook
    return module


def _assignment(kind: Function, a: Arguments) -> tuple[Any]:
    _, index, _ = _quantizer(kind, a["codebook"]).eval()(a["concepts"][None])
    return (index.reshape(len(a["concepts"]), len(a["codebook"])).int(),)


def _commitment_loss(kind: Function, a: Arguments) -> tuple[Any]:
    import torch

    codebook = a["codebook"]
    module = _quantizer(kind, codebook, learnable_codebook=True, ema_update=False)
    # The operation is given its assignment, so that stands in for the module's own choice.
    index = a["index"].T.long()
    one_hot = torch.nn.functional.one_hot(index, codebook.shape[1]).float()
    module._codebook.gumbel_sample = lambda *_, **__: (index, one_hot)
    weights = {"_codebook.embed": codebook.float()}
    loss = torch.func.functional_call(module, weights, a["concepts"][None])[2]
    return (loss.reshape(()).float(),)


def vector_quantize(kind: Function, a: Arguments) -> tuple[Any]:
    return _commitment_loss(kind, a) if "index" in a else _assignment(kind, a)


ADAPTERS = {
    "pytorch": pytorch,
    "liger": liger,
    "liger-fused": liger_fused,
    "vector-quantize": vector_quantize,
}
