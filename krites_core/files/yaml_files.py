"""YAML, built from the parser's events.

PyYAML's loaders turn `no`, `007` and `12:30` into other things, drop repeated keys, and have no
limit on nesting or aliases.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from krites_core.files.limits import MAX_DEPTH, MAX_VALUES
from krites_core.files.records import document_tables
from krites_core.files.table import FileFault, Fit, Table, Unreadable, repeated_key, too_deep
from krites_core.files.text import document

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_PLAIN_TAGS = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|timestamp)")
# YAML takes all from the # for a comment in "Press #1", and in "Call us and press # for help".
_CUT_SHORT = re.compile(r" #[^\s#]|\n +#\d")
_CUT_SHORT_IN_PROSE = re.compile(r"(?<=\w) #(?: [a-z]|$)", re.MULTILINE)


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        return [value for event in starts if (value := self._node(event, 1)) is not None]

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise FileFault(
                    f"{_line(event)} has an unknown alias; quote text that starts with *"
                )
            value, size = self._anchors[event.anchor]
            self._count(size)
            return value
        before = self._values
        self._count(1)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif depth > MAX_DEPTH:
            raise too_deep()
        else:
            value = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                value.append(self._node(inner, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                value = _mapping(value)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise FileFault(f"with its aliases, it is over the limit of {MAX_VALUES:,} values")

    def _scalar(self, event: Any) -> str | Unreadable | None:
        if event.tag and not _PLAIN_TAGS.fullmatch(event.tag):
            return Unreadable(f"has a YAML tag on {_line(event)}; write the text itself, in quotes")
        if not event.style and self._is_cut_short(event):
            return Unreadable(f"is cut short by # on {_line(event)}; put the text in quotes")
        is_null = not event.style and not event.tag and event.value in _NULLS
        return None if is_null else str(event.value)

    def _is_cut_short(self, event: Any) -> bool:
        signs = [_CUT_SHORT, _CUT_SHORT_IN_PROSE] if " " in event.value else [_CUT_SHORT]
        return any(sign.match(self._text, event.end_mark.index) for sign in signs)


def _line(event: Any) -> str:
    return f"line {event.start_mark.line + 1}"


def _mapping(items: list[Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        name = key if isinstance(key, str) else "?"
        if name in fields:
            raise repeated_key(name)
        fields[name] = value
    merged = fields.pop("<<", [])
    for inherited in merged if isinstance(merged, list) else [merged]:
        if isinstance(inherited, dict):
            fields |= {key: value for key, value in inherited.items() if key not in fields}
    return fields


def read_yaml(path: Path, encoding: str | None, fit: Fit) -> list[Table]:
    try:
        documents = _Builder(document(path, encoding)).documents()
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FileFault(
            f"it is not valid YAML{place}: {error.problem}. Check the indentation, and quote text"
            " that holds a colon"
        ) from None
    except yaml.reader.ReaderError as error:
        raise FileFault(f"it is not valid YAML: {error.reason}") from None
    return document_tables(documents[0] if len(documents) == 1 else documents, fit)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def represent_text(self, text: str) -> Any:
        # Only escapes keep YAML's other line breaks as they are.
        style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def write_yaml(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            text = yaml.dump([row], Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)
            # The end marker after a block of text would split the list into documents.
            file.write(re.sub(r"(?<=\n)\.\.\.\n\Z", "", text))
