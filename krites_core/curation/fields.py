"""An entry's fields as files and forms hold them: audiences, dates and status as text."""

import json
import re
from collections.abc import Iterable
from typing import Any

from krites_core.conditions import Audience, tidy_audience
from krites_core.errors import ConfigError
from krites_core.types import Curated

FIELDS = ("question", "answer", "phrasings", "audience", "valid_from", "valid_until", "status")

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
    text = "; ".join(f"{key}={'|'.join(_listed(values))}" for key, values in tidy.items())
    try:
        if parse_audience(text) == tidy:
            return text
    except ConfigError:
        pass
    return json.dumps(tidy, ensure_ascii=False)


def _listed(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def plain_fields(entry: Curated) -> dict[str, Any]:
    """Each of `FIELDS`, as text or a list of it. One that is not set is empty."""
    return {
        "question": entry.question,
        "answer": entry.answer,
        "phrasings": list(entry.phrasings),
        "audience": format_audience(entry.audience) if entry.audience else "",
        "valid_from": entry.valid_from.isoformat() if entry.valid_from else "",
        "valid_until": entry.valid_until.isoformat() if entry.valid_until else "",
        "status": "draft" if entry.draft else "published",
    }


def as_record(entry: Curated) -> dict[str, Any]:
    """An entry as JSON and YAML hold it: its id, and the fields that are set."""
    fields = {name: value for name, value in plain_fields(entry).items() if value}
    if not entry.draft:
        del fields["status"]
    return {"id": entry.id, **fields}
