"""What CSV and Excel share: a header somewhere near the top, and rows under it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from krites_core.curation.files.columns import fold
from krites_core.curation.files.table import HIDDEN, Cells, Fit, Table, is_blank

Line = tuple[int, Sequence[Any]]
"""A row's number in its file, and its cells."""

Below = Callable[[int, Sequence[str], Sequence[int]], Iterable[tuple[str, Sequence[Any], str]]]
"""Given the header's number, its names and the wanted positions: each later row, with its place
before it, and after it how it is hidden or ""."""

_HEADER_ROWS = 50
# What ends a table that was copied from a chat.
_FENCE = "```"


def is_wide(cells: Sequence[Any]) -> bool:
    """Whether a row has more than a title in it."""
    return sum(not is_blank(cell) for cell in cells) > 1


def table(name: str, top: Iterable[Line], fit: Fit, below: Below) -> Table:
    """The header is the row of `top` that fits best. If none fits, it is the first wide one."""
    named = ((number, _names(cells)) for number, cells in top)
    head = list(itertools.islice((line for line in named if any(line[1])), _HEADER_ROWS))
    start, header = max(head, key=lambda line: (fit(line[1]), is_wide(line[1])), default=(0, []))

    def rows(wanted: Sequence[int]) -> Iterator[Cells]:
        for place, row, hidden in below(start, header, wanted):
            cells = dict(enumerate(row))
            # Joined files and printed pages repeat the header.
            again = all(fold(str(cells.get(at))[:60]) == fold(header[at]) for at in wanted)
            if not (again or all(map(is_blank, row)) or row == [_FENCE]):
                yield place, cells | {HIDDEN: hidden}

    above = sum(is_wide(row) for number, row in head if number < start)
    return Table(name, header, rows, start, above)


def _names(cells: Sequence[Any]) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]
