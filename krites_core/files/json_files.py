"""JSON and JSON Lines. Numbers are read as the text they were written with."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from krites_core.files.limits import MAX_VALUES
from krites_core.files.records import Placed, check_depth, document_tables, record_table
from krites_core.files.table import FileFault, Fit, Table, repeated_key, too_deep
from krites_core.files.text import lines, open_text

_SPACE = re.compile(r"\s*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise repeated_key(key)
        fields[key] = value
    return fields


# NaN is how Python and pandas write a missing value.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
)


def _values(text: str, first_line: int = 1) -> list[Any]:
    values, at = [], 0
    try:
        while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = _DECODER.raw_decode(text, at)
            values.append(value)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise FileFault(f"it is not valid JSON at {place}: {error.msg}") from None
    except RecursionError:
        raise too_deep() from None
    return values


def read_json(path: Path, encoding: str | None, fit: Fit) -> list[Table]:
    """Several values in a row are records too, as `krites export > faq.json` leaves them."""
    with open_text(path, encoding) as file:
        text = file.read()
    # Counted before parsing, since each value takes far more memory than its text.
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise FileFault(
            f"it is over the limit of {MAX_VALUES:,} commas and brackets; use JSON Lines"
        )
    values = _values(text)
    return document_tables(values[0] if len(values) == 1 else values, fit)


def read_json_lines(path: Path, encoding: str | None) -> Table:
    def records() -> Iterator[Placed]:
        for number, line in enumerate(lines(path, encoding), 1):
            for value in _values(line.rstrip(), number):
                check_depth(value)
                yield f"line {number}", value

    return record_table("", records)


def write_json(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        json.dump(rows, file, ensure_ascii=False, indent=2)
        file.write("\n")


def write_json_lines(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
