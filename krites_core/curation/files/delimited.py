"""CSV and TSV. The separator is the one under which a header appears."""

import csv
import importlib.util
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from krites_core.curation.files.limits import MAX_LINE_CHARS
from krites_core.curation.files.table import FileFault, Fit, Table, grid, is_wide
from krites_core.curation.files.text import lines, open_text

_HEAD_CHARS = 65_536
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# CSV cannot mark a cell as text, so an apostrophe goes before what a spreadsheet would run. This
# column says where, so that no apostrophe of the user's own is ever taken off.
ESCAPED = "apostrophe added to"
_AZURE_FLAG = "IsContextOnly"
# Where two cells meet, this reads as one text: "Yes, but" or "1,000".
_RUNS_ON = re.compile(r"[^\0]\0 \S|\d\0\d{3}\b")


def _own_parser() -> Any:
    """A private copy of Python's CSV parser.

    The limit on a cell is less than an answer may hold, and belongs to the module. Raising it in
    the shared copy would change it for the host app.
    """
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_LINE_CHARS)
    return parser


_CSV = _own_parser()


def read_delimited(path: Path, encoding: str | None, fit: Fit) -> Table:
    separators = ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|"
    tables = [_table(path, encoding, separator, fit) for separator in separators]
    return max(tables, key=lambda t: (fit(t.header), is_wide(t.header), -t.start, len(t.header)))


def _table(path: Path, encoding: str | None, separator: str, fit: Fit) -> Table:
    with open_text(path, encoding, newline="") as file:
        head = list(io.StringIO(file.read(_HEAD_CHARS), newline=""))
    top = _CSV.reader(head, delimiter=separator)

    def below(start: int, header: Sequence[str], wanted: Sequence[int]) -> Iterator[Any]:
        names = head[start - 1]
        # Whatever gave a file CRLF endings did the same inside its cells. Elsewhere a CR is text.
        text = lines(path, encoding, None if names.endswith(("\r\n", "\r")) else "")
        spaced = names.count(f"{separator} ") >= len(header) - 1 > 0
        rest = itertools.islice(text, start, None)
        verbatim = separator == "\t" and _is_azures(
            itertools.islice(lines(path, encoding), start - 1, None)
        )
        quoting: Any = csv.QUOTE_NONE if verbatim else csv.QUOTE_MINIMAL
        reader = _CSV.reader(
            rest, delimiter=separator, skipinitialspace=spaced, strict=True, quoting=quoting
        )
        place = f"line {start + 1}"
        try:
            for row in reader:
                if _overflows(row, len(header), wanted):
                    raise FileFault(
                        f"{place} has {len(row)} cells under a header of {len(header)};"
                        f" put double quotes around text that holds {separator!r}"
                    )
                yield place, _unescaped(row, header), ""
                place = f"line {start + reader.line_num + 1}"
        except _CSV.Error as error:
            raise FileFault(
                f"{place} has a stray or unclosed double quote ({error}); put quotes around the"
                " whole cell, and double those inside it"
            ) from None

    return grid("", ((top.line_num, row) for row in top), fit, below)


def _is_azures(text: Iterator[str]) -> bool:
    """Whether a table is as Azure question answering wrote it, with its quotes as text.

    A spreadsheet that saves it again quotes cells, and also turns `false` into `FALSE`. Other
    programs show themselves by doubling a quote, or by a cell of several lines.
    """
    header, flags = next(text).rstrip("\n").split("\t"), set()
    if _AZURE_FLAG not in header:
        return False
    for cells in (line.rstrip("\n").split("\t") for line in text if line.strip()):
        if any(cell.startswith('"') and '""' in cell for cell in cells):
            return False
        flags.add(dict(zip(header, cells, strict=False)).get(_AZURE_FLAG))
    return flags != {""} and flags <= {"", "false", "False", "true", "True"}


def _overflows(row: list[str], width: int, wanted: Sequence[int]) -> bool:
    """Whether a row has too many cells because of a separator in unquoted text.

    Extra cells that are blank may only be stray separators. They count if a sentence or a number
    seems to run on from one cell into the next.
    """
    joints = (f"{row[at][-1:]}\0{row[at + 1][:4]}" for at in wanted)
    return len(row) > width and (
        any(map(str.strip, row[width:])) or any(map(_RUNS_ON.match, joints))
    )


def _unescaped(row: list[str], header: Sequence[str]) -> list[str]:
    if ESCAPED not in header:
        return row
    escaped = dict(zip(header, row, strict=False)).get(ESCAPED, "").split(", ")
    return [
        cell.removeprefix("'") if name in escaped and _FORMULA.match(cell, 1) else cell
        for name, cell in zip(header, row, strict=False)
    ]


def write_delimited(
    path: Path, header: Sequence[str], rows: Sequence[Mapping[str, Any]], *, separator: str
) -> None:
    risky = [[name for name in header if _FORMULA.match(str(row[name]))] for row in rows]
    extra = [ESCAPED] if any(risky) else []
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(separator.join([*header, *extra]) + "\n")
        writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row, names in zip(rows, risky, strict=True):
            cells = [f"'{row[name]}" if name in names else row[name] for name in header]
            writer.writerow([*cells, ", ".join(names)] if extra else cells)
