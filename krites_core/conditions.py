"""Audiences and dates as people give them, checked and put in one form."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime

from krites_core.errors import ConfigError
from krites_core.text import flaw

Audience = Mapping[str, str | Sequence[str]]
"""Who an entry is for, or who is asking: {"locale": "de", "plan": ["pro", "team"]}."""

_MAX_CHARS = 200
_MAX_VALUES = 1_000


def tidy_audience(audience: object) -> dict[str, str | list[str]]:
    """A copy with keys in order, and each one's value, or its sorted list of several."""
    if audience is None:
        return {}
    if not isinstance(audience, Mapping):
        raise ConfigError(f'audience is {type(audience).__name__}; pass {{"locale": "de"}}')
    tidy: dict[str, str | list[str]] = {}
    room = _MAX_VALUES
    for key, given in audience.items():
        listed = given if isinstance(given, list | tuple | set | frozenset) else [given]
        if (room := room - len(listed)) < 0:
            raise ConfigError(f"an audience has over {_MAX_VALUES:,} values")
        name = _label(key, "key")
        values = sorted({_label(value, f"value for {name!r}") for value in listed})
        if not values:
            raise ConfigError(f"the audience has no value for {name!r}; leave that key out")
        tidy[name] = values[0] if len(values) == 1 else values
    return dict(sorted(tidy.items()))


def known_audience(audience: object) -> dict[str, str | list[str]]:
    """`tidy_audience` for a request, where a key with no value means that it is not known."""
    if isinstance(audience, Mapping):
        unknown: tuple[object, ...] = (None, "", [], (), set())
        audience = {key: value for key, value in audience.items() if value not in unknown}
    return tidy_audience(audience)


def _label(given: object, what: str) -> str:
    text = str(given) if isinstance(given, int) else given
    if (problem := flaw(text, _MAX_CHARS)) or not isinstance(text, str):
        raise ConfigError(f"an audience's {what} {problem}")
    return text.strip()


def tidy_date(given: object, name: str) -> date | None:
    """A day, or a moment in UTC. Text is read as ISO 8601, and a time with no zone as UTC."""
    try:
        if isinstance(given, str):
            text = given.strip()
            given = (date if len(text) <= len("2000-01-01") else datetime).fromisoformat(text)
        if isinstance(given, datetime):
            return given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ConfigError(f"{name}={given!r} is not a date; write it as 2027-01-31") from None
    if given is None or isinstance(given, date):
        return given
    raise ConfigError(f'{name} is {type(given).__name__}; pass a date, or "2027-01-31"')


def seconds(when: date, *, end_of_day: bool = False) -> float:
    """Seconds since the epoch. A bare date means the start of that day in UTC, or its end."""
    if isinstance(when, datetime):
        return when.timestamp()
    return datetime(when.year, when.month, when.day, tzinfo=UTC).timestamp() + 86_400 * end_of_day
