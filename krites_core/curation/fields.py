"""The table of an entry's fields, and their values as the text that files and forms hold."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from krites_core.conditions import Audience, tidy_audience
from krites_core.errors import ConfigError
from krites_core.types import Curated


@dataclass(frozen=True, slots=True)
class Field:
    """One field of `Curated`, other than its id.

    name: its column in a file, and its name in a report of changes.
    attribute: its name in `Curated` and in the HTTP API.
    label: what a form calls it.
    """

    name: str
    attribute: str
    label: str
    kind: Literal["question", "answer", "wordings", "audience", "date", "draft"]

    def plain(self, entry: Curated) -> str | list[str]:
        """Its value as text or a list of it, which is empty if the field is not set."""
        value = getattr(entry, self.attribute)
        match self.kind:
            case "wordings":
                return list(value)
            case "audience":
                return format_audience(value) if value else ""
            case "date":
                return str(value.isoformat()) if value else ""
            case "draft":
                return "draft" if value else "published"
        return str(value)


FIELDS = {
    field.name: field
    for field in (
        Field("question", "question", "Question", "question"),
        Field("answer", "answer", "Answer", "answer"),
        Field("phrasings", "phrasings", "Phrasings", "wordings"),
        Field("not_for", "not_for", "Not for", "wordings"),
        Field("audience", "audience", "Audience", "audience"),
        Field("valid_from", "valid_from", "First day", "date"),
        Field("valid_until", "valid_until", "Last day", "date"),
        Field("status", "draft", "Status", "draft"),
    )
}

_PAIRS = re.compile(r"[;\n]|,(?=[^,;=]*=)")
_VALUES = re.compile(r"[|,;\n]")


def parse_audience(text: str) -> dict[str, str | list[str]]:
    """Read "product=pan; plan=pro|team", or a JSON object. Raises `ConfigError` for other text."""
    if text.lstrip().startswith("{"):
        return tidy_audience(_json(text))
    audience: dict[str, list[str]] = {}
    for pair in filter(str.strip, _PAIRS.split(text)):
        key, sign, values = pair.partition("=")
        if not sign or "=" in values:
            raise ConfigError(
                f"the audience has {pair.strip()[:40]!r}, which is not key=value; write it as"
                " product=pan; plan=pro|team"
            )
        audience.setdefault(key.strip(), []).extend(audience_values(values))
    return tidy_audience(audience)


def audience_values(text: str) -> list[str]:
    """The values of one key: "pro|team", "en, de", or a JSON list."""
    if text.lstrip().startswith('["'):
        return list(_json(text))
    return [value.strip() for value in _VALUES.split(text) if value.strip()]


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ConfigError("the audience is not valid JSON; write it as plan=pro|team") from None


def format_audience(audience: Audience) -> str:
    """The plainest text that `parse_audience` reads this audience from."""
    tidy = tidy_audience(audience)
    text = "; ".join(f"{key}={'|'.join(as_list(values))}" for key, values in tidy.items())
    try:
        if parse_audience(text) == tidy:
            return text
    except ConfigError:
        pass
    return json.dumps(tidy, ensure_ascii=False)


def as_list(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def plain_fields(entry: Curated) -> dict[str, Any]:
    """Each of `FIELDS`, as text or a list of it. One that is not set is empty."""
    return {name: field.plain(entry) for name, field in FIELDS.items()}


def as_record(entry: Curated) -> dict[str, Any]:
    """An entry as JSON and YAML hold it: its id, and the fields that are set."""
    fields = {name: value for name, value in plain_fields(entry).items() if value}
    if not entry.draft:
        del fields["status"]
    return {"id": entry.id, **fields}
