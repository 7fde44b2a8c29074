"""What JSON, YAML and Parquet share: records with nested fields, somewhere in a document."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from krites_core.files.limits import MAX_DEPTH
from krites_core.files.table import Cells, Fit, Table, too_deep

_MAX_NAME_CHARS = 200
_TOP = "top"

Placed = tuple[str, Any]


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [each for each in level if isinstance(each, dict | list)]
        if not nests:
            return
        level = [item for each in nests for item in _items(each)]
    raise too_deep()


def _items(nest: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return nest.values() if isinstance(nest, dict) else nest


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


def _header(records: Iterable[Any]) -> list[str]:
    fields = (field for record in records for field in flatten(record).items())
    return list({name: None for name, value in fields if not isinstance(value, dict)})


def pick(records: Iterable[Placed], names: Sequence[str]) -> Iterator[Cells]:
    for place, record in records:
        fields = flatten(record)
        yield place, [fields.get(name) for name in names]


def record_table(name: str, records: Callable[[], Iterable[Placed]]) -> Table:
    """Goes through the records twice, since a field may first appear in the last of them."""
    header = _header(record for _, record in records())
    return Table(name, header, lambda wanted: pick(records(), [header[at] for at in wanted]))


def document_tables(document: Any, fit: Fit) -> list[Table]:
    """The lists of records by their path, or if none fits, the longest, to name its fields."""
    check_depth(document)
    found: dict[str, list[Any]] = {}
    unfit: dict[str, list[Any]] = {}

    def visit(nest: dict[str, Any] | list[Any], path: str) -> None:
        is_list = isinstance(nest, list)
        records = [each for each in _items(nest) if is_list or isinstance(each, dict)]
        header = _header(records)
        if fits := fit(header):
            found.setdefault(path, []).extend(records)
        elif is_list and header:
            unfit.setdefault(path, []).extend(records)
        for key, child in nest.items() if isinstance(nest, dict) else (("", each) for each in nest):
            if fits and isinstance(child, dict) and fit(_header([child])):
                # What looks like an entry may be a section, with a title, a body and its entries.
                for name, inner in child.items():
                    if isinstance(inner, list) and fit(_header(inner)) > 1:
                        found.setdefault(_below(path, name), []).extend(inner)
            elif isinstance(child, dict | list):
                visit(child, _below(path, key))

    if isinstance(document, dict | list):
        visit(document, "")
    if not found:
        lone = _pairs(document) or [document]
        found[""] = lone if fit(_header(lone)) else max(unfit.values(), key=len, default=lone)
    elif "" not in found:
        # A list that only holds lists that fit, as sections do, is not one that was passed over.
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
