"""Excel workbooks. A cell is read as the text it shows, or not at all."""

import datetime
import functools
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any

import openpyxl
from defusedxml.ElementTree import iterparse
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import Alignment, Font
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from krites_core.curation.files.dates import day_or_moment
from krites_core.curation.files.limits import MAX_UNZIPPED_BYTES, MEGABYTE
from krites_core.curation.files.table import (
    DateText,
    FileFault,
    Fit,
    Table,
    Unreadable,
    grid,
    is_blank,
)

_EXCEL_ROWS = 1_048_576
_CELL_CHARS = 32_767
_LAYOUT = re.compile(rb"mergeCell|hidden=.[1t]|ht=.0|strike\b")
_NO_RESULT = Unreadable("is a formula with no saved result; save it in Excel, or type it as text")
_LITERAL = r'(?:"[^"]*"|\\.|\[\$[^\]-]+(?:-\w+)?\]|[$€£¥ ])*'
_NUMBER = re.compile(rf"({_LITERAL})(#,##)?(0+)(?:\.(0{{1,9}}))?(%?)({_LITERAL})")
_MARKUP = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]+)[^\]]*\]')
# Other date formats follow the language and region of whoever opens the file.
_DATES = {
    "yyyy-mm-dd": "{0:%Y-%m-%d}",
    "dd/mm/yyyy": "{0:%d/%m/%Y}",
    "mm/dd/yyyy": "{0:%m/%d/%Y}",
    "dd.mm.yyyy": "{0:%d.%m.%Y}",
    "h:mm": "{0.hour}:{0:%M}",
    "hh:mm": "{0:%H:%M}",
}
_RETYPE = "format the cell as Text and type it again"
# What XML cannot hold is written as _x000D_, and so is the start of text that looks like that.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)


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
    reader = ExcelReader(path, read_only=True, data_only=results, keep_links=False, rich_text=True)
    stack.enter_context(reader.archive)
    reader.read()
    return reader


def _cells(reader: Any, name: str) -> Iterator[tuple[int, Any]]:
    # Some programs record the wrong size, which would cut the sheet short.
    reader.wb[name].reset_dimensions()
    return enumerate(itertools.islice(reader.wb[name].iter_rows(), _EXCEL_ROWS), 1)


@dataclass(frozen=True, slots=True)
class _SheetMarks:
    """What openpyxl leaves out when it streams a sheet. A cell is its row, and its column from 0.

    ends: the last row of each merged cell.
    struck: the cells that hold their own text, with some of it struck through.
    """

    ends: dict[tuple[int, int], int] = field(default_factory=dict)
    hidden: set[int] = field(default_factory=set)
    struck: set[tuple[int, int]] = field(default_factory=set)


def _layout(reader: Any, name: str) -> _SheetMarks:
    layout, number = _SheetMarks(), 0
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == name)
    with reader.archive.open(part) as source:
        # Most sheets have none of these, and a search is far quicker than a parse.
        pieces = itertools.chain([b""], iter(lambda: source.read(MEGABYTE), b""))
        if not any(
            _LAYOUT.search((a + b).replace(b"\0", b"")) for a, b in itertools.pairwise(pieces)
        ):
            return layout
        source.seek(0)
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                merged: Any = CellRange(element.get("ref"))
                layout.ends[merged.min_row, merged.min_col - 1] = merged.max_row
            elif element.tag.endswith("}row"):
                number = int(element.get("r", number + 1))
                if element.get("hidden") in ("1", "true") or float(element.get("ht", 1)) == 0:
                    layout.hidden.add(number)
                for at, cell in enumerate(element):
                    marks = cell.iterfind(".//{*}strike")
                    if any(mark.get("val") not in ("0", "false") for mark in marks):
                        at = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else at
                        layout.struck.add((number, at))
                element.clear()
    return layout


def _is_struck(cell: Any) -> bool:
    runs = cell.value if isinstance(cell.value, CellRichText) else ()
    fonts = [cell.font, *(run.font for run in runs if not isinstance(run, str))]
    return not is_blank(cell.value) and any(font and font.strike for font in fonts)


def _shown(cell: Any) -> str | Unreadable | None:
    value = cell.value
    if value is None:
        return None
    if cell.data_type == "e":
        return Unreadable(f"is the error {value}; correct it, or {_RETYPE}")
    if isinstance(value, str | CellRichText):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(value))
    if isinstance(value, bool):
        return str(value).upper()
    style = cell.number_format
    if isinstance(value, int | float):
        return _number(value, style)
    when = day_or_moment(value) if isinstance(value, datetime.datetime) else None
    layout = _DATES.get(style.replace("\\", "").removesuffix(";@").lower())
    if layout and isinstance(value, datetime.date | datetime.time):
        text = DateText(layout.format(value))
        text.when = when
        return text
    return Unreadable(f"was turned into a date or time by the spreadsheet; {_RETYPE}", when)


def _number(value: float, style: str) -> str | Unreadable:
    number = Decimal(f"{value:.15g}")
    if not abs(value) < 1e15:
        return Unreadable(f"is a number too long for the spreadsheet to keep; {_RETYPE}")
    if style in ("General", "GENERAL", "@"):
        return f"{number:f}"
    parts = _NUMBER.fullmatch(style)
    if not parts:
        return Unreadable(f"is a number in the format {style!r}; {_RETYPE}")
    before, thousands, digits, decimals, percent, after = parts.groups("")
    width = len(digits) + len(decimals) + bool(decimals) + len(percent)
    with localcontext(rounding=ROUND_HALF_UP):
        text = format(abs(number), f"0{width}{thousands[1:2]}.{len(decimals)}{percent or 'f'}")
    return "-" * (value < 0) + _MARKUP.sub(r"\1\2\3", before + text + after)


def _table(name: str, reader: Any, results: Callable[[], Any], fit: Fit) -> Table:
    def lines() -> Iterator[tuple[int, list[Any], Any]]:
        saved = None
        for number, cells in _cells(reader, name):
            values = [_shown(cell) for cell in cells]
            if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
                saved = saved or _cells(results(), name)
                row = next(row for reached, row in saved if reached == number)
                for at in formulas:
                    unsaved = row[at].value is None and row[at].data_type == "n"
                    values[at] = _NO_RESULT if unsaved else _shown(row[at])
            if not all(map(is_blank, values)):
                yield number, values, cells

    def below(start: int, header: Sequence[str], wanted: Sequence[int]) -> Iterator[Any]:
        """A cell merged over several rows is in each of them that has something of its own."""
        with _parsing():
            layout = _layout(reader, name)
            carried: dict[int, tuple[int, Any, bool]] = {}
            for number, values, cells in lines():
                values += [None] * (len(header) - len(values))
                hidden = "is hidden" if number in layout.hidden else ""
                for at in wanted:
                    struck = (number, at) in layout.struck or any(map(_is_struck, cells[at:][:1]))
                    if (number, at) in layout.ends:
                        carried[at] = layout.ends[number, at], values[at], struck
                    elif at in carried and number <= carried[at][0]:
                        _, values[at], struck = carried[at]
                    hidden = "has text that is struck through" if struck else hidden
                if number > start:
                    yield f"row {number}", values, hidden

    return grid(name, (line[:2] for line in lines()), fit, below)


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
    text = _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    if len(text) > _CELL_CHARS:
        raise FileFault(
            f"the {name} of row {number} is over Excel's limit of {_CELL_CHARS:,} characters;"
            " use another format"
        )
    return text
