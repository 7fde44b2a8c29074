"""JSON and JSON Lines. Numbers are read as the text they were written with."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from krites_core.curation.files.records import Placed, check_size, unique
from krites_core.curation.files.table import FileFault
from krites_core.curation.files.text import document, lines

_TEXT = re.compile(r"\S")
_CONTROL = re.compile(r"[\x7f-\x9f\u2028\u2029]")
# NaN is how Python and pandas write a missing value.
_DECODER = json.JSONDecoder(
    object_pairs_hook=unique,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
)


def _values(text: str, first_line: int = 1) -> Iterator[Any]:
    at = 0
    try:
        while start := _TEXT.search(text, at):
            value, at = _DECODER.raw_decode(text, start.start())
            check_size(value)
            yield value
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise FileFault(
            f"it is not valid JSON at {place} ({error.msg}); JSON has no comments, code fences or"
            " trailing commas"
        ) from None


def read_json(path: Path, encoding: str | None) -> list[Any]:
    """The values of a file. There are several after `krites export > faq.json`."""
    return list(_values(document(path, encoding)))


def read_json_lines(path: Path, encoding: str | None) -> Iterator[Placed]:
    for number, line in enumerate(lines(path, encoding), 1):
        if line.strip() in ("[", "{"):
            raise FileFault(f"line {number} opens JSON of several lines; name the file .json")
        yield from ((f"line {number}", value) for value in _values(line.rstrip(), number))


def write_json(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    path.write_text(json.dumps(rows, ensure_ascii=False, indent=2) + "\n", "utf-8")


def json_line(row: Mapping[str, Any]) -> str:
    """Readable in any script, with nothing in it that ends a line or commands a terminal."""
    text = json.dumps(row, ensure_ascii=False)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def write_json_lines(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, rows))
