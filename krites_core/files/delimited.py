"""CSV and TSV. The separator is the one under which a header appears."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from krites_core.files import grid
from krites_core.files.limits import MAX_LINE_CHARS
from krites_core.files.table import Cells, FileFault, Fit, Table
from krites_core.files.text import lines, open_text

_HEAD_CHARS = 65_536
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# CSV cannot mark a cell as text, so an apostrophe goes before what a spreadsheet would run. This
# column says where, so that no apostrophe of the user's own is ever taken off.
_ESCAPED = "apostrophe added to"
# Where two cells meet, this reads as one text: "Yes, but" or "1,000".
_RUNS_ON = re.compile(r"[^\0]\0 \S|\d\0\d{3}\b")


class _Start(NamedTuple):
    """A row that might be the header, and the line it ends on."""

    separator: str
    line: int
    cells: list[str]


def read_delimited(path: Path, encoding: str | None, fit: Fit) -> Table:
    with open_text(path, encoding, newline="") as file:
        head = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", file.read(_HEAD_CHARS))
    separators = ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|"
    starts = [start for separator in separators for start in _starts(head, separator)]
    if not starts:
        return Table("", [], lambda _: iter(()))
    best = max(
        starts, key=lambda at: (*grid.rank(grid.names(at.cells), fit), -at.line, len(at.cells))
    )
    separator, above, cells = best
    passed = [at.cells for at in starts if at.separator == separator and at.line < above]
    header = grid.names(cells)
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    # Whatever gave a file CRLF endings did the same inside its cells. Elsewhere a CR is content.
    newline = None if head[above - 1].endswith(("\r\n", "\r")) else ""

    def parse(wanted: Sequence[int]) -> Iterator[Cells]:
        below = itertools.islice(lines(path, encoding, newline), above, None)
        reader = csv.reader(below, delimiter=separator, skipinitialspace=spaced, strict=True)
        place = f"line {above + 1}"
        try:
            with _long_fields():
                for row in reader:
                    if _overflows(row, len(header), wanted):
                        raise FileFault(
                            f"{place} has {len(row)} cells under a header of {len(header)};"
                            f" put double quotes around text that holds {separator!r}"
                        )
                    yield place, _unescaped(row, header)
                    place = f"line {above + reader.line_num + 1}"
        except csv.Error as error:
            raise FileFault(
                f"{place} has a stray or unclosed double quote ({error}); put quotes around the"
                " whole cell, and double those inside it"
            ) from None

    def rows(wanted: Sequence[int]) -> Iterator[Cells]:
        return grid.body(parse(wanted), header, wanted)

    return Table("", header, rows, above=sum(map(grid.is_wide, passed)))


def _overflows(row: list[str], width: int, wanted: Sequence[int]) -> bool:
    """Blank cells past the header are stray separators, or empty last columns pushed along."""
    joints = (f"{row[at][-1:]}\0{row[at + 1][:4]}" for at in wanted)
    return len(row) > width and (
        any(map(str.strip, row[width:])) or any(map(_RUNS_ON.match, joints))
    )


def _starts(head: list[str], separator: str) -> list[_Start]:
    reader = csv.reader(head, delimiter=separator)
    filled = (row for row in reader if any(grid.names(row)))
    starts = []
    with suppress(csv.Error):
        for row in itertools.islice(filled, grid.HEADER_ROWS):
            starts.append(_Start(separator, reader.line_num, row))
    return starts


@contextmanager
def _long_fields() -> Iterator[None]:
    # The limit is the whole process's, and by default less than an answer may hold.
    before = csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _unescaped(row: list[str], header: list[str]) -> list[str]:
    if _ESCAPED not in header:
        return row
    escaped = dict(zip(header, row, strict=False)).get(_ESCAPED, "").split(", ")
    return [
        cell.removeprefix("'") if name in escaped and _FORMULA.match(cell, 1) else cell
        for name, cell in zip(header, row, strict=False)
    ]


def write_delimited(
    path: Path, header: Sequence[str], rows: Sequence[Mapping[str, Any]], *, separator: str
) -> None:
    risky = [[name for name in header if _FORMULA.match(str(row[name]))] for row in rows]
    extra = [_ESCAPED] if any(risky) else []
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(separator.join([*header, *extra]) + "\n")
        writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row, names in zip(rows, risky, strict=True):
            cells = [f"'{row[name]}" if name in names else row[name] for name in header]
            writer.writerow([*cells, ", ".join(names)] if extra else cells)
