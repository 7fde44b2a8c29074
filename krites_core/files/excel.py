"""Excel workbooks. A cell is read as the text it shows, or not at all."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from krites_core.files import grid
from krites_core.files.excel_cells import escape, shown
from krites_core.files.limits import MAX_UNZIPPED_BYTES, MEGABYTE
from krites_core.files.table import Cells, FileFault, Fit, Table, Unreadable

Merges = dict[int, list[tuple[int, int]]]
"""By its first row, each merged cell's column and last row."""

_MERGE = re.compile(rb'<(?:\w{1,9}:)?mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_EXCEL_ROWS = 1_048_576
_CELL_CHARS = 32_767
_NO_RESULT = Unreadable("is a formula with no saved result; save it in Excel, or type it as text")


@contextmanager
def _parsing() -> Iterator[None]:
    """openpyxl lets through whatever its zip and XML parsers raise on a damaged file."""
    try:
        yield
    except (FileFault, OSError):
        raise
    except Exception as error:
        raise FileFault(
            f"it is not a workbook that can be read ({type(error).__name__}); save it again as"
            " .xlsx, without a password"
        ) from error


class _Workbook:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._books: dict[bool, Any] = {}

    def book(self, *, results: bool = False) -> Any:
        """One load gives formulas and another their results, so most files need only the first."""
        if results not in self._books:
            # It warns of each feature that it would lose on saving.
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(
                    self._path, read_only=True, data_only=results, keep_links=False
                )
            self._books[results] = self._stack.enter_context(closing(book))
        return self._books[results]

    def _cells(self, name: str, *, results: bool = False) -> Iterator[tuple[int, Any]]:
        sheet = self.book(results=results)[name]
        # Some programs record the wrong size, which would cut the sheet short.
        sheet.reset_dimensions()
        yield from enumerate(itertools.islice(sheet.iter_rows(), _EXCEL_ROWS), 1)

    def _merged(self, name: str) -> Merges:
        # In its streaming mode openpyxl leaves these out, so they come from the sheet's XML.
        with _parsing(), self.book()[name]._get_source() as source:
            found = _MERGE.findall(source.read())
            ranges = [CellRange(reference.decode()) for reference in found]
        merges: Merges = {}
        for each in ranges:
            merges.setdefault(each.min_row, []).append((each.min_col - 1, each.max_row))
        return merges

    def rows(self, name: str, merges: Merges | None = None) -> Iterator[Cells]:
        """A cell merged over several rows is in each of them that has something of its own."""
        results = self._cells(name, results=True)
        carried: dict[int, tuple[int, Any]] = {}
        with _parsing():
            for number, cells in self._cells(name):
                values = [shown(cell) for cell in cells]
                if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
                    saved = next(row for reached, row in results if reached == number)
                    for at in formulas:
                        unsaved = saved[at].value is None and saved[at].data_type == "n"
                        values[at] = _NO_RESULT if unsaved else shown(saved[at])
                if all(map(grid.is_blank, values)):
                    continue
                carried = {at: span for at, span in carried.items() if span[0] >= number}
                for at, (_, value) in carried.items():
                    values += [None] * (at + 1 - len(values))
                    values[at] = value
                for at, last in (merges or {}).get(number, ()):
                    carried[at] = last, values[at] if at < len(values) else None
                yield f"row {number}", values

    def table(self, name: str, fit: Fit) -> Table:
        head = [grid.names(row) for _, row in itertools.islice(self.rows(name), grid.HEADER_ROWS)]
        header = max(head, key=lambda row: grid.rank(row, fit), default=[])
        start = head.index(header) if head else 0

        def rows(wanted: Sequence[int]) -> Iterator[Cells]:
            below = itertools.islice(self.rows(name, self._merged(name)), start + 1, None)
            return grid.body(below, header, wanted)

        return Table(name, header, rows, above=sum(map(grid.is_wide, head[:start])))


def read_excel(path: Path, fit: Fit, stack: ExitStack) -> list[Table]:
    """Each sheet that is not hidden. They can be read until `stack` closes."""
    with _parsing():
        # A part that inflates past its declared size is cut off there by zipfile.
        with zipfile.ZipFile(path) as archive:
            unzipped = sum(part.file_size for part in archive.infolist())
        if unzipped > MAX_UNZIPPED_BYTES:
            raise FileFault(
                f"it unzips to {unzipped // MEGABYTE:,} MB, over the limit of"
                f" {MAX_UNZIPPED_BYTES // MEGABYTE} MB; save the sheet as CSV"
            )
        workbook = _Workbook(path, stack)
        sheets = [sheet for sheet in workbook.book().worksheets if sheet.sheet_state == "visible"]
        return [workbook.table(sheet.title, fit) for sheet in sheets]


def write_excel(path: Path, header: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    values = [[_value(row[name], name, n) for name in header] for n, row in enumerate(rows, 2)]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Krites")
    sheet.freeze_panes = "A2"
    for at, name in enumerate(header):
        longest = max([len(name), *(len(str(row[at])) for row in values)])
        sheet.column_dimensions[get_column_letter(at + 1)].width = min(longest + 2, 60)
    wrapped = Alignment(wrap_text=True, vertical="top")

    def cell(value: Any, font: Font | None = None) -> Any:
        made = WriteOnlyCell(sheet, value)
        made.alignment = wrapped
        if font:
            made.font = font
        if isinstance(value, str):
            # The type keeps "=1+1" text now, and the format keeps it so after an edit.
            made.data_type, made.number_format = "s", "@"
        return made

    sheet.append([cell(name, Font(bold=True)) for name in header])
    for row in values:
        sheet.append([cell(value) for value in row])
    book.save(path)


def _value(value: Any, name: str, number: int) -> Any:
    if not isinstance(value, str):
        return value
    if len(text := escape(value)) > _CELL_CHARS:
        raise FileFault(
            f"the {name} of row {number} is over Excel's limit of {_CELL_CHARS:,} characters;"
            " use another format"
        )
    return text
