"""Hands tensors to a built-in kernel, which trusts their shapes and types."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

from assay import _native
from assay._native import InputError

Tensors = Mapping[str, Tensor | None]

_TYPES = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.int64: "int64",
    torch.int32: "int32",
    torch.uint8: "uint8",
    torch.bool: "bool",
}
FLOATS = (torch.bfloat16, torch.float16, torch.float32)
INDICES = (torch.int32, torch.int64)
SCHEMA_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    bool: "bool",
    int: "SymInt",
    float: "float",
    str: "str",
}


def parameters_of(fields: type, updated: str = "") -> str:
    """A NamedTuple's fields, as an operator's schema lists them."""
    return ", ".join(
        f"Tensor(a{place}!) {name}" if name == updated else f"{SCHEMA_TYPES[kind]} {name}"
        for place, (name, kind) in enumerate(fields.__annotations__.items())
    )


def require(
    name: str, tensor: Tensor | None, shape: Sequence[int], types: Sequence[torch.dtype]
) -> None:
    """Passes a tensor that is None."""
    if tensor is not None and tensor.shape != tuple(shape):
        raise InputError(f"{name} has shape {list(tensor.shape)}, but must be {list(shape)}")
    if tensor is not None and tensor.dtype not in types:
        raise InputError(
            f"{name} has type {tensor.dtype}, but must be {' or '.join(map(str, types))}"
        )


def require_stream(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, cu_seqlens: Tensor | None
) -> None:
    if q.dim() != 3 or v.dim() != 3 or 0 in (*q.shape[1:], *v.shape[1:]):
        raise InputError(
            f"q and v have shapes {list(q.shape)} and {list(v.shape)}, "
            "but must be [T, H, K] and [T·n, HV, V]"
        )
    (tokens, key_heads, key_dim), (rows, heads, _) = q.shape, v.shape
    if (rows == 0) != (tokens == 0) or rows % max(tokens, 1) != 0:
        raise InputError(f"v has {rows} rows, which is no positive multiple of q's {tokens} tokens")
    if heads % key_heads != 0:
        raise InputError(f"v has {heads} heads, which is no multiple of q's {key_heads}")
    require("v", v, v.shape, FLOATS)
    require("q", q, q.shape, [v.dtype])
    require("k", k, (rows, key_heads, key_dim), [v.dtype])
    require("beta", beta, (rows, heads), [torch.float32, v.dtype])
    if cu_seqlens is not None:
        require("cu_seqlens", cu_seqlens, [max(cu_seqlens.numel(), 2)], INDICES)


def with_whole_rows(tensor: Tensor) -> Tensor:
    """A copy of a view that would send the call to the portable kernel, which is far slower."""
    strides = tensor.stride()
    aligned = tensor.data_ptr() % 16 == 0 and all(s > 0 and s % 8 == 0 for s in strides[:-1])
    return tensor if aligned and strides[-1] == 1 else tensor.contiguous()


def launch(
    gpu_kernel: str, cpu_kernel: str, tensors: Tensors, options: Mapping[str, float]
) -> None:
    present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    first = next(iter(present))
    device = present[first].device
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"{first} is on {device}, but must be on a CPU or a CUDA device")
    for name, tensor in present.items():
        if tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}, but {first} is on {device}")
    # The kernels take no stride for a list.
    present = {name: x.contiguous() if x.dim() == 1 else x for name, x in present.items()}
    views = {
        name: (x.data_ptr(), _TYPES[x.dtype], x.shape, x.stride()) for name, x in present.items()
    }

    def allocate(size: int) -> int:
        present["workspace"] = torch.empty(size, dtype=torch.uint8, device=device)
        return int(present["workspace"].data_ptr())

    on_gpu = device.type == "cuda"
    with torch.cuda.device(device) if on_gpu else nullcontext():
        stream = torch.cuda.current_stream().cuda_stream if on_gpu else 0
        _native.launch(gpu_kernel if on_gpu else cpu_kernel, views, options, stream, allocate)
