"""What JSON, YAML and Parquet share: records with nested fields, somewhere in a document."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from krites_core.curation.files.limits import MAX_DEPTH, MAX_VALUES
from krites_core.curation.files.restrictions import is_unserved, may_limit, names_subject
from krites_core.curation.files.table import Cells, FileFault, Fit, Table, listing

TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_MAX_NAME_CHARS = 200
_TOP = "top"

Placed = tuple[str, Any]
IsRecord = Callable[[dict[str, Any]], bool]


def unique(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """A record's fields. Parsers keep the last of two with one name, and so lose an entry."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise FileFault(f"the key {listing([key])} appears twice in one entry; keep one")
    return fields


def _inside(value: Any) -> Iterable[Any] | None:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else None


def check_size(value: Any, inside: Callable[[Any], Iterable[Any] | None] = _inside) -> None:
    """Refuse too many levels or values. What an alias repeats counts each time."""
    level, room = [value], MAX_VALUES
    for _ in range(MAX_DEPTH + 1):
        nests = (items for each in level if (items := inside(each)) is not None)
        if (first := next(nests, None)) is None:
            return
        level = list(islice(chain(first, chain.from_iterable(nests)), room + 1))
        if (room := room - len(level)) < 0:
            raise FileFault(f"with any aliases, it is over the limit of {MAX_VALUES:,} values")
    raise FileFault(TOO_DEEP)


def flatten(record: Any, prefix: str = "") -> dict[str, Any]:
    """A record's fields under dotted names: `title.en`, and `choices.0.text` for a first item."""
    fields: dict[str, Any] = {}
    if isinstance(record, dict) and len(prefix) < _MAX_NAME_CHARS:
        for key, value in record.items():
            fields[prefix + key] = value
            if isinstance(value, dict):
                fields |= flatten(value, f"{prefix}{key}.")
            elif isinstance(value, list) and value:
                fields |= flatten(value[0], f"{prefix}{key}.0.")
    return fields


def at_path(value: Any, *paths: str) -> Any:
    """The first value that is not empty at one of these dotted paths, such as `choices.0.text`."""
    for path in paths:
        found = value
        for key in path.split("."):
            if isinstance(found, list) and key in ("0", "-1"):
                found = found[int(key)] if found else None
            else:
                found = found.get(key) if isinstance(found, dict) else None
        if found not in (None, "", [], {}):
            return found
    return None


def marked(value: Any, is_record: IsRecord) -> Iterator[dict[str, Any]]:
    """The records of one kind, however a document wraps them."""
    if isinstance(value, dict) and is_record(value):
        yield value
    else:
        for inner in _inside(value) or ():
            if isinstance(inner, dict | list):
                yield from marked(inner, is_record)


def in_sections(
    value: Any, is_record: IsRecord, above: dict[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    """As `marked`, each record with the restrictions of the sections around it."""
    around = above or {}
    if isinstance(value, dict):
        if is_record(value):
            yield within(value, around)
            return
        around = within(restrictions(value, is_record, top=above is None), around)
    for inner in _inside(value) or ():
        yield from in_sections(inner, is_record, around)


def restrictions(
    section: dict[str, Any], is_record: IsRecord, *, top: bool = False
) -> dict[str, Any]:
    """The fields of a section that may limit the entries in it."""
    own = {key: value for key, value in section.items() if not any(marked(value, is_record))}
    return {
        name: value
        for name, value in flatten(own).items()
        # A list of records, such as the file's categories, is about other things than the section.
        if ".0." not in name and not any(marked(value, lambda _: True))
        if may_limit(name, value)
        if not (top and names_subject(name)) or is_unserved(str(value))
    }


def within(record: Any, above: dict[str, Any]) -> Any:
    """A record with the restrictions of the sections around it."""
    if not (above and isinstance(record, dict)):
        return record
    return record | {
        key if record.get(key, each) == each else f"section.{key}": each
        for key, each in above.items()
    }


def _header(records: Iterable[Any]) -> list[str]:
    fields = (field for record in records for field in flatten(record).items())
    return list({name: None for name, value in fields if not isinstance(value, dict)})


def as_cells(records: Iterable[Placed], header: Sequence[str]) -> Iterator[Cells]:
    at = {name: position for position, name in enumerate(header)}
    for place, record in records:
        yield place, {at[name]: value for name, value in flatten(record).items() if name in at}


def record_table(name: str, records: Callable[[], Iterable[Placed]]) -> Table:
    """Goes through the records twice, since a field may first appear in the last of them."""
    header = _header(record for _, record in records())
    return Table(name, header, lambda _: as_cells(records(), header))


def document_tables(document: Any, fit: Fit) -> list[Table]:
    """A table for each list of records in a document, named by its path.

    If no list has the wanted fields, it returns the longest, so that the error can show its fields.
    """
    found: dict[str, list[Any]] = {}
    unfit: dict[str, list[Any]] = {}

    def is_entry(record: dict[str, Any]) -> bool:
        return fit(_header([record])) > 0

    def visit(nest: dict[str, Any] | list[Any], path: str, above: dict[str, Any]) -> None:
        is_list = isinstance(nest, list)
        if isinstance(nest, dict):
            above = within(restrictions(nest, is_entry, top=nest is document), above)
        records = [each for each in _inside(nest) or () if is_list or isinstance(each, dict)]
        records = [within(each, above) for each in records]
        header = _header(records)
        if fits := fit(header):
            found.setdefault(path, []).extend(records)
        elif is_list and header:
            unfit.setdefault(path, []).extend(records)
        for key, child in nest.items() if isinstance(nest, dict) else (("", each) for each in nest):
            if fits and isinstance(child, dict) and is_entry(child):
                # What looks like an entry may be a section, with a title, a body and its entries.
                for name, inner in child.items():
                    if isinstance(inner, list) and fit(_header(inner)) > 1:
                        own = within(restrictions(child, is_entry), above)
                        entries = (within(each, own) for each in inner)
                        found.setdefault(_below(path, name), []).extend(entries)
            elif isinstance(child, dict | list):
                visit(child, _below(path, key), above)

    if isinstance(document, dict | list):
        visit(document, "", {})
    if not found:
        lone = _pairs(document) or [document]
        found[""] = lone if fit(_header(lone)) else max(unfit.values(), key=len, default=lone)
    elif "" not in found:
        # Add the lists that do not fit, for the notes. A list of sections is not one of those.
        holders = {path[:at] for path in found for at, char in enumerate(f"{path}.") if char == "."}
        found |= {path: each for path, each in unfit.items() if path and path not in holders}
    return [_numbered(path or _TOP, records) for path, records in found.items()]


def _below(path: str, key: str) -> str:
    return f"{path}.{key}".strip(".")[:_MAX_NAME_CHARS]


def _pairs(document: Any) -> list[Any]:
    """Records, if the document is a map whose keys are plainly questions."""
    keys = list(document) if isinstance(document, dict) else []
    if 2 * sum(key.rstrip().endswith(("?", "？")) for key in keys) < len(keys):
        return []
    return [{"question": key, "answer": document[key]} for key in keys]


def _numbered(path: str, records: list[Any]) -> Table:
    return record_table(path, lambda: ((f"entry {n}", each) for n, each in enumerate(records, 1)))
