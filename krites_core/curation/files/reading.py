"""Reading the wanted columns of a file in any format, or of all the files in a folder or a zip."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from krites_core.curation.files import limits
from krites_core.curation.files.columns import Column, fit, loosened, missing, option, positions
from krites_core.curation.files.delimited import ESCAPED, read_delimited
from krites_core.curation.files.folders import files_in, unzip
from krites_core.curation.files.json_files import read_json, read_json_lines
from krites_core.curation.files.parquet import read_parquet
from krites_core.curation.files.records import TOO_DEEP, Placed, document_tables, record_table
from krites_core.curation.files.restrictions import is_unserved
from krites_core.curation.files.row import Row
from krites_core.curation.files.table import (
    HIDDEN,
    ColumnError,
    FileFault,
    Table,
    is_blank,
    is_wide,
    listing,
)
from krites_core.curation.files.text import document, lines
from krites_core.errors import ConfigError

ALL_SHEETS = "*"
UNUSED = "unused columns"
_MOST_NAMED = 50
_DOCUMENTS = (".json", ".jsonld", ".yaml", ".yml")
_PAGES = (".md", ".markdown", ".mdx", ".html", ".htm")
_IN_FOLDERS = (*_DOCUMENTS, *_PAGES, ".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".ico", ".css", ".js")
# A repository's own pages, unless front matter makes them articles.
_NOT_ARTICLES = ("readme", "license", "licence", "changelog", "contributing", "summary", "404")

Shape = Callable[[Any, Path, Callable[[Path], Any]], list[Placed]]
"""Reads other tools' formats. It takes a parsed value, its file, and a function that parses other
files. It returns the records, or none if it does not know the format."""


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

    With `plain_text`, a .txt file without tabs is the first column, one value a line. The files,
    rows and columns that are skipped are reported in `notes`.
    """
    source = Path(path).expanduser()
    reader = _Source(str(source), columns, encoding, sheet, plain_text, shape)
    chars, unused = 0, dict[str, str]()
    with ExitStack() as stack, _naming(str(source), encoding):
        if source.suffix.lower() == ".zip" and not source.is_dir():
            _check_size(source)
            source = unzip(source, stack)
        for row in reader.folder(source) if source.is_dir() else reader.file(source, ""):
            chars += sum(_length(value) for cells in row.cells.values() for _, value in cells)
            if chars > limits.MAX_TEXT_CHARS:
                raise FileFault(
                    f"its text is over the limit of {limits.MAX_TEXT_CHARS:,} characters; split it"
                )
            for name, value in row.others:
                text = value if isinstance(value, str) and not is_blank(value) else ""
                # Text that starts with a space may be the end of an answer, cut off at a comma.
                if not unused.get(name) or text[:1] == " " != unused[name][0]:
                    unused[name] = text
            yield row
    named = [
        listing([name]) + (text and f" (such as {listing([text])})")
        for name, text in unused.items()
        if text or not name.startswith("column ")
    ]
    if notes is not None:
        more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        notes += dict.fromkeys(reader.notes)
        notes += [f"{UNUSED}: {', '.join(named[:_MOST_NAMED])}{more}"] if named else []


@contextmanager
def _naming(name: str, encoding: str | None) -> Iterator[None]:
    """Turns whatever is wrong with a file into a `ConfigError` that names it."""
    try:
        yield
    except FileFault as fault:
        raise ConfigError(f"{name}: {fault}") from fault.__cause__
    except RecursionError:
        raise ConfigError(f"{name}: {TOO_DEEP}") from None
    except UnicodeError:
        raise ConfigError(
            f"{name}: it is not {encoding or 'UTF-8'} text. Save it as UTF-8 (in Excel, as CSV"
            " UTF-8), or name its encoding with --encoding, such as cp1252 or utf-16"
        ) from None
    except OSError as error:
        raise ConfigError(f"{name}: it cannot be read ({error.strerror or error})") from error


@dataclass
class _Source:
    """Reads one source. A file's `part` is its path within a folder, or "" if it is the source."""

    source: str
    columns: Sequence[Column]
    encoding: str | None
    sheet: str | None
    plain_text: bool
    shape: Shape | None
    notes: list[str] = field(default_factory=list)
    _companions: dict[Path, Any] = field(default_factory=dict)
    _passed: list[Path] = field(default_factory=list)

    def folder(self, root: Path) -> Iterator[Row]:
        for file in files_in(root):
            if file.suffix.lower() not in _IN_FOLDERS:
                self._passed += [file] * (file.suffix.lower() not in _IMAGES)
            if file.suffix.lower() not in _IN_FOLDERS or file.resolve() in self._companions:
                continue
            part = file.relative_to(root)
            # The stem's parts are for names such as "prices.draft.md".
            held = _held([*part.parent.parts, *part.stem.split(".")])
            with _naming(f"{self.source}, {part.as_posix()}", self.encoding):
                for row in self.file(file, part.as_posix()):
                    yield replace(row, hidden=held) if held else row
        passed = (each for each in self._passed if each.resolve() not in self._companions)
        if names := listing(each.relative_to(root).as_posix() for each in passed):
            self.notes.append(f"files that give no entries: {names}")

    def file(self, file: Path, part: str) -> Iterator[Row]:
        columns, suffix = self.columns, file.suffix.lower()
        with ExitStack() as stack:
            _check_size(file)
            tables = self._tables(file, part, stack)
            if part:
                # A column that the owner named may be in only some of a folder's files.
                named = {name for table in tables for name in table.header}
                columns = [c for c in columns if c.required or not c.given or c.find([*named])]
                if suffix in _PAGES:
                    columns = [replace(c, given=None) if c.required else c for c in columns]
            if not any(fit(columns, table.header) for table in tables):
                columns = loosened(columns, _widest(tables))
            fits = any(fit(columns, table.header) for table in tables)
            if part and not fits and (suffix in _PAGES or suffix in _DOCUMENTS):
                # A site's settings are in such files too.
                return self._passed.append(file)
            name = f"{self.source}, {part}" if part else self.source
            chosen = _choose(
                name, tables, columns, None if part and len(tables) < 2 else self.sheet
            )
            looked_at = tables if self.sheet in (None, ALL_SHEETS) else chosen
            self.notes += [_at(part, note, ": ") for note in _passed_over(looked_at, columns)]
            for row in table_rows(self.source, chosen, columns):
                # A sheet that the owner chose by name is meant to be served.
                hidden = row.hidden or _held(row.table.split(".") * (row.table != self.sheet))
                place = _at(part, row.place) or "the article"
                yield replace(row, part=part, place=place, hidden=hidden)
        return None

    def _tables(self, file: Path, part: str, stack: ExitStack) -> list[Table]:
        encoding = self.encoding
        fitting = functools.lru_cache(functools.partial(fit, self.columns))

        def fits(header: Sequence[str]) -> int:
            return fitting(tuple(header))

        def shaped(values: Iterator[Placed]) -> Iterator[Placed]:
            for place, value in values:
                records = self._shaped(value, file)
                yield from [(f"{place}, {at}", each) for at, each in records] or [(place, value)]

        # The larger parsers are slow to import, so they wait for a file that needs them.
        match suffix := file.suffix.lower():
            case ".txt" if self.plain_text and "\t" not in next(lines(file, encoding), "").strip():
                texts = enumerate(lines(file, encoding), 1)
                cells = ((f"line {number}", {0: text.strip()}) for number, text in texts)
                return [Table("", [self.columns[0].role], lambda _: cells)]
            case ".csv" | ".tsv" | ".tab" | ".txt":
                table = read_delimited(file, encoding, fits)
                if not self._shaped(dict.fromkeys(table.header, ""), file):
                    return [table]
                return [record_table("", lambda: shaped(table.records()))]
            case ".jsonl" | ".ndjson":
                return [record_table("", lambda: shaped(read_json_lines(file, encoding)))]
            case _ if suffix in _DOCUMENTS:
                value = _parse(file, encoding)
                if not (records := self._shaped(value, file)):
                    return document_tables(value, fits)
            case _ if suffix in _PAGES:
                records = self._page(file, part)
            case ".xlsx" | ".xlsm":
                from krites_core.curation.files.excel import read_excel

                return read_excel(file, fits, stack)
            case ".parquet":
                return [read_parquet(file, stack)]
            case _:
                raise FileFault(
                    "its name gives no format that can be read; save it as .csv, .tsv, .xlsx,"
                    " .json, .jsonl, .yaml, .md, .html or .zip"
                )
        return [record_table("", lambda: records)]

    def _page(self, file: Path, part: str) -> list[Placed]:
        from krites_core.curation.files import pages

        text, listed = document(file, self.encoding), []
        if file.suffix.lower() in (".html", ".htm"):
            text, front = pages.split_front_matter(text)
            listed = self._shaped(pages.embedded_json(text), file)
            text, titled = pages.html_as_markdown(text)
            front = titled | front
        else:
            text, front = pages.split_front_matter(text)
        notes: list[str] = []
        try:
            records = list(pages.read_page(text, front, file.stem, notes.append, alone=not part))
        except FileFault:
            if not (listed or part):
                raise
            records = []
        asked = [record for record in records if record[0]]
        if len(listed) > len(asked):
            return [(place, front | record) for place, record in listed]
        self.notes += [_at(part, note, ": ") for note in notes]
        return asked if part and not front and file.stem.lower() in _NOT_ARTICLES else records

    def _shaped(self, value: Any, file: Path) -> list[Placed]:
        return self.shape(value, file, self._companion) if self.shape else []

    def _companion(self, file: Path) -> Any:
        """The value of a file that belongs with another, and so is not read on its own."""
        if (key := file.resolve()) not in self._companions:
            try:
                self._companions[key] = _parse(file, self.encoding)
            except FileFault as fault:
                raise FileFault(f"it is read with {file.name}, and {fault}") from None
        return self._companions[key]


def _held(labels: Sequence[str]) -> str:
    """The reason not to serve what is under these folder or sheet names, or ""."""
    return next((f"is filed under {listing([each])}" for each in labels if is_unserved(each)), "")


def _at(part: str, text: str, joint: str = ", ") -> str:
    return joint.join(filter(None, (part, text)))


def _check_size(file: Path) -> None:
    suffix, size = file.suffix.lower(), file.stat().st_size
    limit = limits.MAX_DOCUMENT_BYTES if suffix in _DOCUMENTS else limits.MAX_FILE_BYTES
    limit = limits.MAX_PAGE_BYTES if suffix in _PAGES else limit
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


def _parse(file: Path, encoding: str | None) -> Any:
    """A JSON or YAML file's value, or the list of them if it has several."""
    _check_size(file)
    if file.suffix.lower() in (".yaml", ".yml"):
        from krites_core.curation.files.yaml_files import parse_yaml

        values = parse_yaml(document(file, encoding))
    else:
        values = read_json(file, encoding)
    return values[0] if len(values) == 1 else values


def _widest(tables: list[Table]) -> Sequence[str]:
    return max((table.header for table in tables), key=len, default=[])


def _choose(
    name: str, tables: list[Table], columns: Sequence[Column], sheet: str | None
) -> list[Table]:
    if sheet not in (None, ALL_SHEETS):
        names = listing(table.name for table in tables) or "none"
        tables = [table for table in tables if table.name == sheet]
        if not tables:
            raise FileFault(f"it has no sheet or list named {sheet!r}; it has {names}")
    fitting = [table for table in tables if fit(columns, table.header)]
    if not fitting or missing(columns, [each for table in fitting for each in table.header]):
        header = _widest(fitting or tables)
        raise ColumnError(f"{name}: {_no_columns(header, columns)}", header)
    if len(fitting) > 1 and sheet is None:
        raise FileFault(
            f"several sheets or lists have the columns: {listing(each.name for each in fitting)}."
            f" Choose one with --sheet, or all with --sheet '{ALL_SHEETS}'"
        )
    return fitting


def _passed_over(tables: list[Table], columns: Sequence[Column]) -> Iterator[str]:
    for table in tables:
        absent = " or ".join(each.role for each in missing(columns, table.header) if each.required)
        if absent and is_wide(table.header):
            yield f"{listing([table.name])} is not read: it has no {absent} column"
    if above := sum(table.above for table in tables if fit(columns, table.header)):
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


def table_rows(name: str, tables: list[Table], columns: Sequence[Column]) -> Iterator[Row]:
    """The rows of tables that have the columns. `name` is their source's, for messages."""
    for table in tables:
        header = [name or f"column {at}" for at, name in enumerate(table.header, 1)]
        found = positions(columns, header)
        wanted = sorted({at for ats in found.values() for at in ats})
        within = f" of {listing([table.name])}" if len(tables) > 1 and table.name else ""
        # A list is one column, and not one for each field in it.
        used = {ESCAPED, *(header[at].partition(".0.")[0] for at in wanted)}
        unused = [at for at, each in enumerate(header) if each not in used and ".0." not in each]
        for place, cells in table.rows(wanted):
            by_role = {
                role: [(header[at], cells.get(at)) for at in ats] for role, ats in found.items()
            }
            others = [(header[at], cells.get(at)) for at in unused]
            yield Row(name, table.name, place + within, by_role, others, cells.get(HIDDEN, ""))


def _length(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_length, value))
    return len(value) if isinstance(value, str) else 0
