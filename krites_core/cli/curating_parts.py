"""The options and printing that the curating commands share."""

from collections.abc import Sequence
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError
from krites_core.cli.common import (
    note,
)
from krites_core.curation.changes import Difference
from krites_core.curation.files.table import listing
from krites_core.curation.files.writing import writable
from krites_core.reporting.figures import plain
from krites_core.storage.store import store_at

SHOWN = 20


def column_option(text: str) -> object:
    return typer.Option(metavar="NAME", help=text)


QuestionColumn = Annotated[
    str | None, column_option("The questions' column, or a field like title.en.")
]
AnswerColumn = Annotated[str | None, column_option("The answers' column.")]
ProposalsFile = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="Any format that export writes.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file.")]


def describe_difference(difference: Difference) -> str:
    """One line. Of long text it shows the place where the two first differ."""
    before, after = difference.before, difference.after
    if isinstance(before, list) or isinstance(after, list):
        added, removed = (
            [text for text in one if text not in other]
            for one, other in ((after, set(before)), (before, set(after)))
        )
        parts = [
            f"{verb} {listing(texts, 3)}"
            for verb, texts in (("adds", added), ("removes", removed))
            if texts
        ]
        return f"{difference.field}: {'; '.join(parts) or 'in another order'}"
    same = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    start = max(sum(1 for _ in same) - 30, 0)
    shown = (
        f'"{"…" * bool(start)}{plain(text[start:], 70)}"' if text else "none"
        for text in (before, after)
    )
    return f"{difference.field}: {' -> '.join(shown)}"


def notes(lines: Sequence[str]) -> None:
    for line in lines[:SHOWN]:
        note(line)
    note_more(len(lines))


def note_more(count: int) -> None:
    if count > SHOWN:
        note(f"... and {count - SHOWN:,} more; --json lists them all")


def check_output(output: Path, force: bool) -> None:
    if writable(output).exists() and not force:
        raise ConfigError(f"{output} exists and may hold edits; name another --output, or --force")


def store_exists(store: str) -> bool:
    with closing(store_at(store, index=None, timeout_seconds=10, on_fault=lambda _: None)) as found:
        return found.exists()
