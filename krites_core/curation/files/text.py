"""Text files, whole or a line at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from krites_core.curation.files.limits import MAX_LINE_CHARS, MAX_VALUES
from krites_core.curation.files.table import FileFault


def open_text(path: Path, encoding: str | None, newline: str | None = None) -> TextIO:
    try:
        return path.open(encoding=encoding or "utf-8-sig", newline=newline)
    except LookupError:
        raise FileFault(f"{encoding!r} is not an encoding; try cp1252 or utf-16") from None


def document(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as file:
        text = file.read()
    # Counted before parsing, since a value takes far more time and memory than its text.
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise FileFault(
            f"it is over the limit of {MAX_VALUES:,} commas and brackets; use JSON Lines"
        )
    return text


def lines(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[str]:
    with open_text(path, encoding, newline) as file:
        while line := file.readline(MAX_LINE_CHARS + 1):
            if len(line) > MAX_LINE_CHARS:
                raise FileFault(f"a line is over the limit of {MAX_LINE_CHARS:,} characters")
            yield line
