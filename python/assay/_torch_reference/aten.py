"""What assay knows of ATen's operators, and one call of such an operator."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor


def names_in(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each element of the result is an element of an argument, up to its sign, or a constant.
_MOVES = names_in("""
    _to_copy copy clone cat stack flip roll repeat constant_pad_nd reflection_pad1d reflection_pad2d
    replication_pad1d replication_pad2d index _unsafe_index index_select gather take embedding
    masked_select masked_fill masked_scatter index_put _index_put_impl index_copy index_fill scatter
    select_scatter slice_scatter select_backward slice_backward diagonal_backward diag_embed tril
    triu where fill zero zeros zeros_like new_zeros ones ones_like new_ones neg abs relu clamp
    clamp_min clamp_max hardtanh maximum minimum max min amax amin aminmax sort topk kthvalue median
    cummax cummin max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
    adaptive_max_pool3d threshold_backward hardtanh_backward im2col pixel_shuffle pixel_unshuffle
    upsample_nearest1d upsample_nearest2d upsample_nearest3d round floor ceil trunc sign sgn
""")
UNINITIALISED = names_in("empty empty_like empty_strided new_empty new_empty_strided")
# The positions of the operands that a tensor core would get.
PRODUCTS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "convolution"), (0, 1)),
    **dict.fromkeys(("addmm", "baddbmm", "addmv", "addbmm", "addr"), (1, 2)),
    "convolution_backward": (0, 1, 2),
}
REDUCTIONS = names_in("sum mean amax amin max min var std var_mean logsumexp linalg_vector_norm")
# These return statistics after their result, on some devices in the input's type.
NORMS = names_in("""
    native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit
    _native_batch_norm_legit_no_training _fused_rms_norm _weight_norm_interface
""")
SOFTMAXES = names_in("_softmax _safe_softmax _log_softmax logsumexp")
OVERWRITES = names_in("index_put _index_put_impl index_copy scatter")
ASSERTS_A_RANGE = "binary_cross_entropy"
_ALONG_A_DIMENSION = names_in("""
    index_select gather scatter scatter_add scatter_reduce index_add index_copy index_fill
    index_reduce
""")


class UnsupportedError(Exception):
    """The reference does something that leaves it without a truth."""


@dataclass(frozen=True)
class Operator:
    name: str
    """Without the underscore of an in-place form."""
    functional: Any
    """The form that returns a new tensor, if this one works in place and there is one."""
    is_view: bool
    in_place: bool
    is_pointwise: bool
    is_random: bool
    positions: dict[str, int]
    defaults: dict[str, Any]
    outs: tuple[str, ...]


@cache
def operator_of(op: Any) -> Operator:
    if op.namespace not in ("aten", "prims", "prim", "profiler"):
        raise UnsupportedError(f"it calls {op.name()}, whose arithmetic assay cannot see")
    name, arguments = op.overloadpacket.__name__, op._schema.arguments
    in_place = name.endswith("_") and not name.endswith("__")
    name = name[:-1] if in_place else name
    packet = getattr(torch.ops.aten, name, None) if in_place else None
    return Operator(
        name=name,
        functional=getattr(packet, op._overloadname, None),
        is_view=op.is_view or torch.Tag.inplace_view in op.tags or name == "_unsafe_view",
        in_place=in_place,
        is_pointwise=torch.Tag.pointwise in op.tags,
        is_random=torch.Tag.nondeterministic_seeded in op.tags,
        positions={each.name: i for i, each in enumerate(arguments)},
        defaults={each.name: each.default_value for each in arguments},
        outs=tuple(each.name for each in arguments if each.is_out),
    )


@dataclass(slots=True)
class Call:
    op: Any
    operator: Operator
    args: list[Any]
    kwargs: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        """An argument by its name in the schema, or None if the operator has no such argument."""
        position = self.operator.positions.get(name)
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.kwargs.get(name, self.operator.defaults.get(name))

    def run(self, changed: dict[int, Any] | None = None) -> Any:
        args = [changed.get(i, x) for i, x in enumerate(self.args)] if changed else self.args
        return self.op(*args, **self.kwargs)

    def tensors(self) -> list[Tensor]:
        return tensors_in([*self.args, *self.kwargs.values()])


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    found = []
    # With no call for each item, since every step of a loop over tokens comes here several times.
    for item in value if isinstance(value, list | tuple) else ():
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, list | tuple):
            found += tensors_in(item)
    return found


def is_real(value: Any) -> bool:
    """Whether this is a tensor of numbers that are rounded."""
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def is_move(call: Call) -> bool:
    """Whether it only picks and places values."""
    return call.operator.name in _MOVES and not call["accumulate"]


def multiplications(call: Call, result: Tensor) -> int:
    """Those of a product that give this result, or either gradient of a convolution."""
    name = call.operator.name
    if name.startswith("convolution"):
        out = result if name == "convolution" else call.args[0]
        places = call["input"] if call["transposed"] else out
        return int(places.numel() * math.prod(call["weight"].shape[1:]))
    terms = 1 if name == "addr" else call.args[PRODUCTS[name][0]].shape[-1]
    return int(result.numel() * terms)


def is_outer_product(call: Call) -> bool:
    """A loop spells a matrix product as `a[:, None] * b[None, :]`.

    So does the backward pass of a sum, whose gradient comes already expanded.
    """
    if call.operator.name != "mul" or not all(map(is_real, call.args)):
        return False
    lengths = zip_longest(*(reversed(x.shape) for x in call.args), fillvalue=1)
    size = math.prod(b if a == 1 else a for a, b in lengths)
    return all(x.numel() < size or _is_expanded(x) for x in call.args)


def _is_expanded(x: Tensor) -> bool:
    return any(length > 1 and step == 0 for length, step in zip(x.shape, x.stride(), strict=True))


def indices_of(call: Call) -> Iterator[tuple[Tensor, int]]:
    """Each argument that holds indices, with the length that it indexes."""
    name, args = call.operator.name, call.args
    if name in _ALONG_A_DIMENSION and args[0].dim() > 0:
        yield args[2], args[0].shape[args[1]]
    elif name in ("embedding", "_embedding_bag", "_embedding_bag_forward_only"):
        yield args[1], args[0].shape[0]
    elif name in ("nll_loss_forward", "nll_loss2d_forward"):
        yield args[1], args[0].shape[min(1, args[0].dim() - 1)]
    elif name in ("index", "_unsafe_index", "index_put", "_index_put_impl"):
        dimension = 0
        for index in args[1]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask and dimension < args[0].dim():
                yield index, args[0].shape[dimension]
            dimension += index.dim() if is_mask else 1


def require_sound(call: Call) -> None:
    """Refuses a random call, and one that on a GPU would end in an assertion on the device.

    After such an assertion the process could not use the GPU again.
    """
    name = call.operator.name
    if call.operator.is_random and False not in (call["train"], call["training"]):
        raise UnsupportedError(
            f"it draws random numbers, in {call.op.name()}: pass them in as an input, or put a "
            "module in eval mode"
        )
    for index, length in indices_of(call):
        least = -length if name.endswith(("index", "index_put", "index_put_impl")) else 0
        outside = (index < least) | (index >= length)
        if (ignored := call["ignore_index"]) is not None:
            outside &= index != ignored
        if outside.any():
            raise IndexError(f"an index of {name} is outside a length of {length}")
    if name == ASSERTS_A_RANGE and not all(((x >= 0) & (x <= 1)).all() for x in call.args[:2]):
        raise ValueError(f"{name} needs values between 0 and 1")
