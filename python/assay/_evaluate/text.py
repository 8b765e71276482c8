"""Cuts text into the windows that are scored, and others to calibrate on."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from assay._native import InputError

LONGEST = 2048
# Rounding errors take time to build up, so a shorter window has to be asked for.
_SHORTEST = 256
_MOST_CALIBRATION_WINDOWS = 8
Tokenizer = Callable[[str], list[int]]
Rows = list[list[int]]


class Text(NamedTuple):
    file: str
    characters: str


class Windows(NamedTuple):
    scored: Rows
    calibration: Rows


def read_text(file: str) -> Text:
    try:
        return Text(file, Path(file).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8, at byte {error.start}: save it so") from error


def _first_tokens(text: Text, tokenize: Tokenizer, count: int) -> list[int]:
    """Fewer if there are no more. A whole corpus would take minutes to tokenize."""
    end = 8 * count
    while True:
        tokens = tokenize(text.characters[:end])
        # The cut may change the tokens just before it.
        if len(tokens) > count + _SHORTEST or end >= len(text.characters):
            return tokens[:count]
        end *= 2


def _cut(tokens: list[int], count: int, length: int) -> Rows:
    return [tokens[start : start + length] for start in range(0, count * length, length)]


def cut_windows(
    tokenize: Tokenizer, text: Text, calibration: Text | None, count: int, length: int | None
) -> Windows:
    """Without a text of their own, the calibration windows follow the scored ones."""
    extra = min(count, _MOST_CALIBRATION_WINDOWS)
    needs = (
        [(text, count + extra)] if calibration is None else [(text, count), (calibration, extra)]
    )
    sources = []
    for source, windows in needs:
        tokens = _first_tokens(source, tokenize, windows * (length or LONGEST))
        if len(tokens) < windows * (length or _SHORTEST):
            raise InputError(
                f"{source.file} has {len(tokens)} tokens, too few for {windows} windows of "
                f"{length or _SHORTEST}"
                + (f" ({count} to score, {extra} to calibrate on)" if calibration is None else "")
                + ": give more text, or less for --windows or --length"
            )
        sources.append((tokens, windows))
    length = min(len(tokens) // windows for tokens, windows in sources)
    rows = [row for tokens, windows in sources for row in _cut(tokens, windows, length)]
    if any(row in rows[:count] for row in rows[count:]):
        raise InputError(
            f"{needs[-1][0].file} repeats a scored window, and calibrating on it would flatter "
            "the schemes: give other text with --calibration"
        )
    return Windows(rows[:count], rows[count:])
