"""Excel workbooks. A cell is read as the text it shows, or not at all."""

import functools
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import openpyxl
from defusedxml.ElementTree import iterparse
from openpyxl.cell import WriteOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from krites_core.curation.files import grid
from krites_core.curation.files.excel_cells import escape, shown
from krites_core.curation.files.limits import MAX_UNZIPPED_BYTES, MEGABYTE
from krites_core.curation.files.table import FileFault, Fit, Table, Unreadable, is_blank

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


def _open(path: Path, stack: ExitStack, *, results: bool) -> Any:
    """One reader gives a workbook's formulas, and another their saved results."""
    # It warns of each feature that it would lose on saving.
    with warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(path, read_only=True, data_only=results, keep_links=False)
        stack.enter_context(reader.archive)
        reader.read()
    return reader


def _cells(reader: Any, name: str) -> Iterator[tuple[int, Any]]:
    # Some programs record the wrong size, which would cut the sheet short.
    reader.wb[name].reset_dimensions()
    return enumerate(itertools.islice(reader.wb[name].iter_rows(), _EXCEL_ROWS), 1)


def _merged(reader: Any, name: str) -> Iterator[CellRange]:
    """A sheet's merged cells, which openpyxl leaves out when it streams."""
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == name)
    with reader.archive.open(part) as source:
        # Most sheets have none, and a search for the word is far quicker than a parse.
        pieces = iter(lambda: source.read(MEGABYTE).replace(b"\0", b""), b"")
        if not any(
            b"mergeCell" in a + b for a, b in itertools.pairwise(itertools.chain([b""], pieces))
        ):
            return
        source.seek(0)
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                yield CellRange(element.get("ref"))
            element.clear()


def _table(name: str, reader: Any, results: Callable[[], Any], fit: Fit) -> Table:
    def lines() -> Iterator[tuple[int, list[Any]]]:
        saved = None
        for number, cells in _cells(reader, name):
            values = [shown(cell) for cell in cells]
            if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
                saved = saved or _cells(results(), name)
                row = next(row for reached, row in saved if reached == number)
                for at in formulas:
                    unsaved = row[at].value is None and row[at].data_type == "n"
                    values[at] = _NO_RESULT if unsaved else shown(row[at])
            if not all(map(is_blank, values)):
                yield number, values

    def below(start: int, header: Sequence[str], wanted: Sequence[int]) -> Iterator[Any]:
        """A cell merged over several rows is in each of them that has something of its own."""
        with _parsing():
            ends = {(at.min_row, at.min_col - 1): at.max_row for at in _merged(reader, name)}
            carried: dict[int, tuple[int, Any]] = {}
            for number, values in lines():
                values += [None] * (len(header) - len(values))
                for at in wanted:
                    if (number, at) in ends:
                        carried[at] = ends[number, at], values[at]
                    elif at in carried and number <= carried[at][0]:
                        values[at] = carried[at][1]
                if number > start:
                    yield f"row {number}", values

    return grid.table(name, lines(), fit, below)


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
        reader = _open(path, stack, results=False)
        results = functools.cache(lambda: _open(path, stack, results=True))
        sheets = [sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"]
        return [_table(sheet.title, reader, results, fit) for sheet in sheets]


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
