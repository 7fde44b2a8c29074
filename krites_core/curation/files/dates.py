"""Dates as spreadsheets and people write them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from dateutil import parser, tz

# A date that lost its format is a count of days. These are the years 1982 to 2119.
_SERIAL = re.compile(r"[3-7]\d{4}(\.\d+)?")
# Seconds or milliseconds since 1970, as databases keep a moment.
_UNIX = re.compile(r"(1\d{9}|[2-4]\d{9})(\d{3}|\.\d+)?")
_EPOCH = datetime(1899, 12, 30)
_YEAR_FIRST = re.compile(r"\d{4}")
_NUMBERS = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\.")
# A part that the text lacks comes from the default, so two defaults show what is missing.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3, 3)


def day_or_moment(when: datetime) -> date:
    """Spreadsheets keep a bare date as its midnight."""
    return when.date() if when.time() == time() else when


def read_date(text: str, day_first: bool | None) -> date:
    """A day, or a moment if the text has a time. Raises `ValueError`, with the fix, if in doubt."""
    # Without its name, "GMT+1" is read as people mean it, and not with the sign reversed.
    text = re.sub(r"(GMT|UTC)(?=[+-])", "", text.strip())
    if _SERIAL.fullmatch(text):
        return day_or_moment(_EPOCH + timedelta(seconds=round(float(text) * 86_400)))
    if unix := _UNIX.fullmatch(text):
        return datetime.fromtimestamp(int(unix[1]), UTC)
    if _YEAR_FIRST.match(text):
        day_first = False
    elif day_first is not None and (numbers := _NUMBERS.match(text)):
        # dateutil would swap them, and the file's other dates would be misread unnoticed.
        if int(numbers[2 if day_first else 1]) > 12:
            raise ValueError(f"does not have the {'day' if day_first else 'month'} first")
    elif day_first is None and _DOTTED.match(text):
        day_first = True
    orders = [True, False] if day_first is None else [day_first]
    if len(readings := {_parse(text, order) for order in orders}) > 1:
        raise ValueError(
            f"could be {' or '.join(f'{each:%Y-%m-%d}' for each in sorted(readings))}; write it"
            " so, or pass --day-first or --month-first"
        )
    return readings.pop()


def _parse(text: str, day_first: bool) -> date:
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in _DEFAULTS
            if len(text) <= 100
        )
        if one.date() == other.date():
            return one if one == other else one.date()
    except (ValueError, OverflowError):
        pass
    raise ValueError("is not a whole date; write it as 2027-01-31 or 2027-01-31 18:00+01:00")


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """A name such as CST means several zones, so only offsets and UTC are read."""
    if name and name not in ("UTC", "GMT", "Z"):
        raise ValueError(name)
    return None if offset is None else tz.tzoffset(name, offset)
