"""Reads NumPy's .npz archives for the C++ code."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

# As in core/size_limits.h and core/plugin.h.
_CASE_MEMORY = min(32 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"))
_MOST_AXES = 8


def _declared_bytes(member: IO[bytes], size: int) -> int:
    """What an array says that it takes, from its header alone."""
    old = npy.read_magic(member) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
    if len(shape) > _MOST_AXES:
        raise ValueError(f"it has {len(shape)} axes, and the limit is {_MOST_AXES}")
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which assay never loads")
    needed = int(prod(shape) * dtype.itemsize)
    if not 0 <= needed <= size:
        raise ValueError(f"truncated: shape {list(shape)} needs {needed} bytes of {size}")
    return needed


@contextmanager
def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    try:
        with archive.open(entry) as member:
            yield member
    except ValueError as error:
        raise ValueError(f"array {entry.filename.removesuffix('.npy')}: {error}") from error


def read(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """The arrays of numbers, and the metadata: any array that is one piece of text."""
    arrays, metadata = {}, {}
    with zipfile.ZipFile(path) as archive:
        total = 0
        for entry in archive.infolist():
            with _member(archive, entry) as member:
                total += _declared_bytes(member, entry.file_size)
        if total > _CASE_MEMORY:
            raise ValueError(
                f"its arrays would take {total / 2**30:.4g} GiB, "
                f"and the limit on case memory is {_CASE_MEMORY / 2**30:.4g} GiB"
            )
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            with _member(archive, entry) as member:
                array = npy.read_array(member, allow_pickle=False)
                if array.dtype.kind in "US" and array.ndim == 0:
                    metadata[name] = array.astype(str).item()
                else:
                    arrays[name] = _in_known_type(array)
    return arrays, metadata


def _in_known_type(array: NDArray[Any]) -> NDArray[Any]:
    """The same values in this machine's byte order, as a file of safetensors would give them."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "V" and size == 2 and array.dtype.names is None:  # bfloat16.
        return array
    if kind not in "bfiu":
        raise ValueError(f"assay does not read the type {array.dtype}")
    if kind == "u" and size > 1:
        if (largest := int(array.max(initial=0))) >= 2**63:
            raise ValueError(f"{largest} does not fit int64")
        kind, size = "i", 2 * size
    return array.astype(f"{kind}{min(size, 8)}", copy=False)
