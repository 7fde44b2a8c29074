"""The table that every format is read into, and the faults of a file."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from krites_core.curation.files.columns import fold
from krites_core.errors import ConfigError


class FileFault(Exception):
    """What is wrong with a file, and the fix. It reaches users with the file's name in front."""


class ColumnError(ConfigError):
    """A file whose owner has to say what some of its columns are.

    columns: the names to choose from.
    undecided: those that may limit an answer's reach. Each must be an audience key, or ignored.
    """

    def __init__(
        self, message: str, columns: Iterable[str] = (), undecided: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.columns = [name for name in dict.fromkeys(columns) if name]
        self.undecided = list(undecided)


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A value whose text is in doubt. It is a fault only in a column that is used."""

    why: str
    when: date | None = None


class DateText(str):
    """The text that a spreadsheet shows for a date, with the date itself."""

    when: date | None = None


Cells = tuple[str, Mapping[int, Any]]
"""A place, such as "line 4", and its values by position: text, `Unreadable`, lists and maps."""

HIDDEN = -1
"""The position at which a row says how its owner hid it, such as "is struck through"."""

HOLD = "krites_hold"
"""The field in which a record says why it is not to be served."""

Fit = Callable[[Sequence[str]], int]
"""How many wanted columns a header has, or 0 if it lacks one that is required."""


@dataclass(frozen=True, slots=True)
class Table:
    """A sheet or a list of records. `rows` gives at least the cells at the wanted positions.

    `start` is the header's row number. `above` counts the rows above it that have several cells.
    """

    name: str
    header: Sequence[str]
    rows: Callable[[Sequence[int]], Iterator[Cells]]
    start: int = 0
    above: int = 0

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row's place, and its values by name."""
        for place, cells in self.rows(range(len(self.header))):
            yield place, {name: cells.get(at) for at, name in enumerate(self.header)}


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def listing(names: Iterable[str], most: int = 20) -> str:
    """Names for a message, cut short and with control characters escaped."""
    kept = [name for name in names if name.strip()]
    shown = [repr(name if len(name) <= 40 else f"{name[:40]}…") for name in kept[:most]]
    return ", ".join(shown) + (f" and {len(kept) - most:,} more" if len(kept) > most else "")


Line = tuple[int, Sequence[Any]]
"""A row's number in its file, and its cells."""

Below = Callable[[int, Sequence[str], Sequence[int]], Iterable[tuple[str, Sequence[Any], str]]]
"""Reads the rows below a header. It takes the header's row number, its names and the wanted
positions. For each row it gives the place, the cells, and how the row is hidden or ""."""

_HEADER_ROWS = 50
# What ends a table that was copied from a chat.
_FENCE = "```"


def is_wide(cells: Sequence[Any]) -> bool:
    """Whether a row has more than a title in it."""
    return sum(not is_blank(cell) for cell in cells) > 1


def grid(name: str, top: Iterable[Line], fit: Fit, below: Below) -> Table:
    """A sheet, whose header is the row of `top` that fits best, or the first wide one."""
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
