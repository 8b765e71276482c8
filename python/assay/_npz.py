"""NumPy's .npz archives, rewritten as the safetensors files that the C++ code reads."""

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from assay._native import InputError

# As in core/size_limits.h and core/plugin.h.
_CASE_MEMORY = min(32 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"))
_MOST_AXES = 8


def _stored_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "b":
        return "BOOL"
    if dtype.kind in "fiu":
        return f"{dtype.kind.upper()}{8 * min(dtype.itemsize, 8)}"
    # NumPy has no bfloat16, and saves that of JAX and ml_dtypes as two opaque bytes.
    if dtype.kind == "V" and dtype.itemsize == 2 and dtype.names is None:
        return "BF16"
    raise ValueError(f"assay does not read the type {dtype}")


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


def _read(path: str) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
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
                    arrays[name] = _little_endian(array)
    return arrays, metadata


def _little_endian(array: NDArray[Any]) -> NDArray[Any]:
    if _stored_type(array.dtype) == "F64":
        return array.astype("<f8", copy=False)
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _write(path: Path, arrays: dict[str, NDArray[Any]], metadata: dict[str, str]) -> None:
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, array in arrays.items():
        begin, end = end, end + array.nbytes
        header[name] = {
            "dtype": _stored_type(array.dtype),
            "shape": array.shape,
            "data_offsets": [begin, end],
        }
    text = json.dumps(header).encode()
    path.parent.mkdir()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in arrays.values():
            file.write(array.tobytes())


def _converted(path: str, folder: Path) -> str:
    copy = folder / Path(path).name
    try:
        _write(copy, *_read(path))
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return str(copy)


@contextmanager
def as_safetensors(words: Sequence[str | os.PathLike[str]]) -> Iterator[list[str]]:
    """The same paths, or words of a command line, with a temporary copy for each archive."""
    result = [os.fspath(word) for word in words]
    archives = {}
    for index, word in enumerate(result):
        path = word.partition("=")[2] if word.startswith("--") else word
        is_output = word.startswith("--outputs=") or result[index - 1 : index] in (
            ["-o"],
            ["--outputs"],
        )
        if path.lower().endswith(".npz") and os.path.isfile(path) and not is_output:
            archives[index] = path
    if not archives:
        yield result
        return
    with tempfile.TemporaryDirectory(prefix="assay-") as folder:
        copies = {}
        for index, path in archives.items():
            copy = _converted(path, Path(folder, str(index)))
            copies[copy] = path
            result[index] = result[index].removesuffix(path) + copy
        try:
            yield result
        except InputError as error:
            message = str(error)
            for copy, path in copies.items():
                message = message.replace(copy, path)
            raise InputError(message) from None
