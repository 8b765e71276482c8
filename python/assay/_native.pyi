from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

from numpy.typing import NDArray

class InputError(ValueError): ...

def reference(
    op: str, inputs: dict[str, Any], options: str, conventions: str, /
) -> dict[str, NDArray[Any]]: ...
def resolve(declaration: str, /) -> str: ...
def check(
    source: object,
    declaration: str,
    flags: Sequence[str],
    settings: str,
    families: Sequence[str],
    inputs: Sequence[str | PathLike[str]],
    launcher: Sequence[str],
    /,
) -> tuple[str, str]: ...
def save_capture(
    path: str | PathLike[str], op: str, calls: Sequence[tuple[dict[str, Any], str]], /
) -> None: ...
def require_writable(path: str | PathLike[str], /) -> None: ...
def is_native_address(address: str, /) -> bool: ...
def run_command(
    words: Sequence[str], launcher: Sequence[str], load: Callable[[str, str], object], /
) -> int: ...
