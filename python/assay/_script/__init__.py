"""A script that shows a saved failure without assay.

The kernel is not run here, since it may crash. A stand-in takes its place behind the adapter, and
the script makes the very call that the stand-in got.
"""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from assay._script.recording import NoScriptError, Subject, record
from assay._script.source import source_of

__all__ = ["Subject", "script_for"]


def script_for(
    subject: Subject,
    typed: Callable[[str, float], Any],
    saved: Path,
    views: Mapping[str, Any],
    contents: str,
) -> tuple[Path, str, dict[str, Any]] | None:
    """Its path, its text and its tensors, or None if no script could make this call.

    properties/engine/script.h describes `views` and `contents`.
    """
    case = json.loads(contents)
    case["options"] = {name: typed(name, float(x)) for name, x in case["options"].items()}
    # Kernels that fail on one case share its file, and each needs a script of its own.
    name = re.sub(r"\W", "", re.split(r"[:.]", subject.name)[-1], flags=re.ASCII)[:64]
    path = saved.with_name(f"{saved.stem}-{name}.py")
    try:
        call = record(subject, views, case)
        return path, source_of(subject, call, case, path), call.tensors
    except NoScriptError:
        return None
