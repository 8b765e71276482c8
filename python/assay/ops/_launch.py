"""Hands tensors to a built-in kernel, which trusts their shapes and types."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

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
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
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


def is_plain_call(arguments: Sequence[Any]) -> bool:
    """Whether nothing traces, transforms or differentiates a call with these arguments."""
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    ):
        return False
    differentiates = torch.is_grad_enabled()
    for x in arguments:
        if isinstance(x, Tensor) and (
            type(x) not in _PLAIN_TYPES or x.is_meta or (differentiates and x.requires_grad)
        ):
            return False
    return True


def with_shortcut(
    operator: Callable[..., Any], body: Callable[..., Any], updated: int | None = None
) -> Callable[..., Any]:
    """Calls the operator's body itself where it can: dispatch takes longer than a small kernel.

    `updated` is the place of the argument that the body changes.
    """

    def call(*arguments: Any) -> Any:
        if not is_plain_call(arguments):
            return operator(*arguments)
        if updated is not None:
            torch.autograd.graph.increment_version(arguments[updated])
        return body(*arguments)

    return call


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
    gpu_kernel: str,
    cpu_kernel: str,
    tensors: Tensors,
    options: dict[str, float],
    batched: Container[str] = (),
) -> None:
    """The first two axes of the `batched` tensors count as one. One of the two has length 1."""
    views, kept = {}, []
    first: Tensor | None = None
    for name, x in tensors.items():
        if x is None:
            continue
        if first is None:
            first, first_name, device = x, name, x.device
            if not x.is_cuda and not x.is_cpu:
                raise InputError(f"{name} is on {device}, but must be on a CPU or a CUDA device")
        elif x.device != device:
            raise InputError(f"{name} is on {x.device}, but {first_name} is on {device}")
        shape, strides = tuple(x.shape), x.stride()
        if name in batched:
            # The stride of an axis of length 1 may be anything, and so make rows seem unaligned.
            step = strides[0] if shape[0] > 1 else strides[1] if shape[1] > 1 else 0
            shape, strides = (shape[0] * shape[1], *shape[2:]), (step, *strides[2:])
        elif len(strides) == 1 and strides != (1,):  # The kernels take no stride for a list.
            kept.append(x := x.contiguous())
            strides = (1,)
        views[name] = x.data_ptr(), _TYPES[x.dtype], shape, strides

    def allocate(size: int) -> int:
        kept.append(torch.empty(size, dtype=torch.uint8, device=device))
        return int(kept[-1].data_ptr())

    if first is None or first.is_cpu:
        _native.launch(cpu_kernel, views, options, 0, allocate)
        return
    # torch.cuda.device and current_stream do the same, in several times as long.
    index = device.index
    previous = torch.cuda._exchange_device(index)
    try:
        stream = torch._C._cuda_getCurrentRawStream(index)
        _native.launch(gpu_kernel, views, options, stream, allocate)
    finally:
        torch.cuda._maybe_exchange_device(previous)
