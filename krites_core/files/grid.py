"""What CSV and Excel share: a header somewhere near the top, and rows under it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from krites_core.files.columns import fold
from krites_core.files.table import Cells, Fit

HEADER_ROWS = 50
# What ends a table that was copied from a chat.
_FENCE = "```"


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def names(cells: Sequence[Any]) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def is_wide(cells: Sequence[Any]) -> bool:
    return sum(not is_blank(cell) for cell in cells) > 1


def rank(header: Sequence[str], fit: Fit) -> tuple[int, bool]:
    """Orders the rows that might be the header.

    Where none fits, the first of two cells or more is the one to show: a title has only one.
    """
    return fit(header), is_wide(header)


def body(rows: Iterable[Cells], header: Sequence[str], wanted: Sequence[int]) -> Iterator[Cells]:
    """The wanted cells of each row. Joined files and printed pages repeat the header."""
    again = [fold(header[at]) for at in wanted]
    for place, cells in rows:
        if all(map(is_blank, cells)) or list(cells) == [_FENCE]:
            continue
        picked = [cells[at] if at < len(cells) else None for at in wanted]
        pairs = zip(picked, again, strict=True)
        if not all(isinstance(cell, str) and fold(cell[:60]) == name for cell, name in pairs):
            yield place, picked
