"""Reading the wanted columns of a file in any format."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from krites_core.curation.files import limits
from krites_core.curation.files.columns import Column, fit, loosened, missing, option, positions
from krites_core.curation.files.delimited import read_delimited
from krites_core.curation.files.grid import is_wide
from krites_core.curation.files.json_files import read_json, read_json_lines
from krites_core.curation.files.parquet import read_parquet
from krites_core.curation.files.records import TOO_DEEP, Placed, document_tables, record_table
from krites_core.curation.files.row import Row
from krites_core.curation.files.table import HIDDEN, ColumnError, FileFault, Fit, Table, listing
from krites_core.curation.files.text import document, lines
from krites_core.curation.files.unused import Unused
from krites_core.errors import ConfigError

ALL_SHEETS = "*"
UNUSED = "unused columns"
_DOCUMENTS = (".json", ".jsonld", ".yaml", ".yml")
_MARKDOWN = (".md", ".markdown")

Shape = Callable[[Any, Path, Callable[[Path], Any]], list[Placed]]
"""Given a parsed value, its file and a way to parse others: its records, if it knows the kind."""


def read_rows(
    path: str | os.PathLike[str],
    columns: Sequence[Column],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    plain_text: bool = False,
    notes: list[str] | None = None,
    shape: Shape | None = None,
) -> Iterator[Row]:
    """Each row that is not empty. Raises `ConfigError`, naming the file, the cause and the fix.

    With `plain_text`, a .txt file without tabs is the first column, one value a line. `notes`
    is told of the rows and columns that are passed over.
    """
    file = Path(path).expanduser()
    try:
        with ExitStack() as stack:
            _check_size(file)
            if plain_text and _is_plain(file, encoding):
                texts = enumerate(lines(file, encoding), 1)
                cells = ((f"line {number}", {0: text.strip()}) for number, text in texts)
                tables = [Table("", [columns[0].role], lambda _: cells)]
            else:
                fits = functools.lru_cache(functools.partial(fit, columns))
                tables = _tables(
                    file, encoding, lambda header: fits(tuple(header)), stack, shape, notes
                )
            if all(missing(columns, table.header) for table in tables):
                columns = loosened(columns, _widest(tables))
            chosen = _choose(file, tables, columns, sheet)
            if notes is not None:
                notes += _passed_over(tables if sheet in (None, ALL_SHEETS) else chosen, columns)
            yield from table_rows(str(file), chosen, columns, notes)
    except FileFault as fault:
        raise ConfigError(f"{file}: {fault}") from fault.__cause__
    except RecursionError:
        raise ConfigError(f"{file}: {TOO_DEEP}") from None
    except UnicodeError:
        raise ConfigError(
            f"{file}: it is not {encoding or 'UTF-8'} text. Save it as UTF-8 (in Excel, as CSV"
            " UTF-8), or name its encoding with --encoding, such as cp1252 or utf-16"
        ) from None
    except OSError as error:
        raise ConfigError(f"{file}: it cannot be read ({error.strerror or error})") from error


def _check_size(file: Path) -> None:
    suffix, size = file.suffix.lower(), file.stat().st_size
    limit = limits.MAX_DOCUMENT_BYTES if suffix in _DOCUMENTS else limits.MAX_FILE_BYTES
    limit = limits.MAX_MARKDOWN_BYTES if suffix in _MARKDOWN else limit
    if suffix == ".parquet":
        return
    if size > limit:
        raise FileFault(
            f"it is over the limit of {limit // limits.MEGABYTE} MB for {suffix} files; split it"
        )
    with file.open("rb") as raw:
        breaks = sum(chunk.count(b"\n") for chunk in iter(lambda: raw.read(limits.MEGABYTE), b""))
    if breaks > limits.MAX_LINES:
        raise FileFault(f"it is over the limit of {limits.MAX_LINES:,} lines; split it")


def _is_plain(file: Path, encoding: str | None) -> bool:
    return file.suffix.lower() == ".txt" and "\t" not in next(lines(file, encoding), "").strip()


def _tables(
    file: Path,
    encoding: str | None,
    fits: Fit,
    stack: ExitStack,
    shape: Shape | None,
    notes: list[str] | None,
) -> list[Table]:
    @functools.cache
    def beside(other: Path) -> Any:
        try:
            return _parse(other, encoding)
        except FileFault as fault:
            raise FileFault(f"it is read with {other.name}, and {fault}") from None

    def shaped(value: Any) -> list[Placed]:
        return shape(value, file, beside) if shape else []

    def json_lines() -> Iterator[Placed]:
        for place, value in read_json_lines(file, encoding):
            yield from [(f"{place}, {at}", each) for at, each in shaped(value)] or [(place, value)]

    # The larger parsers are slow to import, so they wait for a file that needs them.
    match suffix := file.suffix.lower():
        case ".csv" | ".tsv" | ".tab" | ".txt":
            return [read_delimited(file, encoding, fits)]
        case ".jsonl" | ".ndjson":
            return [record_table("", json_lines)]
        case _ if suffix in _DOCUMENTS:
            value = _parse(file, encoding)
            records = shaped(value)
            return [record_table("", lambda: records)] if records else document_tables(value, fits)
        case _ if suffix in _MARKDOWN:
            from krites_core.curation.files.markdown import read_markdown

            records = list(read_markdown(document(file, encoding), [] if notes is None else notes))
            return [record_table("", lambda: records)]
        case ".xlsx" | ".xlsm":
            from krites_core.curation.files.excel import read_excel

            return read_excel(file, fits, stack)
        case ".parquet":
            return [read_parquet(file, stack)]
    raise FileFault(
        "its name gives no format that can be read; save it as .csv, .tsv, .xlsx, .json, .jsonl,"
        " .yaml or .md"
    )


def _parse(file: Path, encoding: str | None) -> Any:
    """A JSON or YAML file's value, or the list of them if it has several."""
    _check_size(file)
    if file.suffix.lower() in (".yaml", ".yml"):
        from krites_core.curation.files.yaml_files import read_yaml

        values = read_yaml(file, encoding)
    else:
        values = read_json(file, encoding)
    return values[0] if len(values) == 1 else values


def _widest(tables: list[Table]) -> Sequence[str]:
    return max((table.header for table in tables), key=len, default=[])


def _choose(
    file: Path, tables: list[Table], columns: Sequence[Column], sheet: str | None
) -> list[Table]:
    if sheet not in (None, ALL_SHEETS):
        names = listing(table.name for table in tables) or "none"
        tables = [table for table in tables if table.name == sheet]
        if not tables:
            raise FileFault(f"it has no sheet or list named {sheet!r}; it has {names}")
    fitting = [table for table in tables if not missing(columns, table.header)]
    if not fitting:
        header = _widest(tables)
        raise ColumnError(f"{file}: {_no_columns(header, columns)}", header)
    if len(fitting) > 1 and sheet is None:
        raise FileFault(
            f"several sheets or lists have the columns: {listing(each.name for each in fitting)}."
            f" Choose one with --sheet, or all with --sheet '{ALL_SHEETS}'"
        )
    return fitting


def _passed_over(tables: list[Table], columns: Sequence[Column]) -> Iterator[str]:
    for table in tables:
        absent = " or ".join(column.role for column in missing(columns, table.header))
        if absent and is_wide(table.header):
            yield f"{listing([table.name])} is not read: it has no {absent} column"
    if above := sum(table.above for table in tables if not missing(columns, table.header)):
        yield f"rows above the header, which are not read: {above}"


def _no_columns(header: Sequence[str], columns: Sequence[Column]) -> str:
    if not any(header):
        return "it holds no header row and no list of entries with named fields"
    absent = missing(columns, header)
    what = " or ".join(repr(each.given) if each.given else f"the {each.role}" for each in absent)
    options = " and ".join(option(each.role) for each in absent)
    return (
        f"it has no header that names {what}. Its columns are {listing(header)}. Choose among"
        f" them with {options}; if these are not column names, add a header row"
    )


def table_rows(
    name: str, tables: list[Table], columns: Sequence[Column], notes: list[str] | None
) -> Iterator[Row]:
    """The rows of tables that have the columns. `name` is their source's, for messages."""
    chars = 0
    for table in tables:
        found = positions(columns, table.header)
        wanted = sorted({at for ats in found.values() for at in ats})
        within = f" of {listing([table.name])}" if len(tables) > 1 and table.name else ""
        unused = Unused(table.header, wanted)
        for place, cells in table.rows(wanted):
            if notes is not None:
                unused.see(cells)
            chars += sum(_length(cells.get(at)) for at in wanted)
            if chars > limits.MAX_TEXT_CHARS:
                raise FileFault(
                    f"its text is over the limit of {limits.MAX_TEXT_CHARS:,} characters; split it"
                )
            by_role = {
                role: [(table.header[at], cells.get(at)) for at in ats]
                for role, ats in found.items()
            }
            yield Row(
                name, table.name, place + within, by_role, unused.of(cells), cells.get(HIDDEN, "")
            )
        if notes is not None and (named := unused.describe()):
            notes.append(f"{UNUSED}{within}: {named}")


def _length(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_length, value))
    return len(value) if isinstance(value, str) else 0
