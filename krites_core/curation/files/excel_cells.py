"""The text that an Excel cell shows."""

import datetime
import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

from openpyxl.cell.rich_text import CellRichText

from krites_core.curation.files.dates import day_or_moment
from krites_core.curation.files.table import DateText, Unreadable

_LITERAL = r'(?:"[^"]*"|\\.|\[\$[^\]-]+(?:-\w+)?\]|[$€£¥ ])*'
_NUMBER = re.compile(rf"({_LITERAL})(#,##)?(0+)(?:\.(0{{1,9}}))?(%?)({_LITERAL})")
_MARKUP = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]+)[^\]]*\]')
# Other date formats follow the language and region of whoever opens the file.
_DATES = {
    "yyyy-mm-dd": "{0:%Y-%m-%d}",
    "dd/mm/yyyy": "{0:%d/%m/%Y}",
    "mm/dd/yyyy": "{0:%m/%d/%Y}",
    "dd.mm.yyyy": "{0:%d.%m.%Y}",
    "h:mm": "{0.hour}:{0:%M}",
    "hh:mm": "{0:%H:%M}",
}
_RETYPE = "format the cell as Text and type it again"
# What XML cannot hold is written as _x000D_, and so is the start of text that looks like that.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)


def escape(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def shown(cell: Any) -> str | Unreadable | None:
    value = cell.value
    if value is None:
        return None
    if cell.data_type == "e":
        return Unreadable(f"is the error {value}; correct it, or {_RETYPE}")
    if isinstance(value, str | CellRichText):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(value))
    if isinstance(value, bool):
        return str(value).upper()
    style = cell.number_format
    if isinstance(value, int | float):
        return _number(value, style)
    when = day_or_moment(value) if isinstance(value, datetime.datetime) else None
    layout = _DATES.get(style.replace("\\", "").removesuffix(";@").lower())
    if layout and isinstance(value, datetime.date | datetime.time):
        text = DateText(layout.format(value))
        text.when = when
        return text
    return Unreadable(f"was turned into a date or time by the spreadsheet; {_RETYPE}", when)


def _number(value: float, style: str) -> str | Unreadable:
    number = Decimal(f"{value:.15g}")
    if not abs(value) < 1e15:
        return Unreadable(f"is a number too long for the spreadsheet to keep; {_RETYPE}")
    if style in ("General", "GENERAL", "@"):
        return f"{number:f}"
    parts = _NUMBER.fullmatch(style)
    if not parts:
        return Unreadable(f"is a number in the format {style!r}; {_RETYPE}")
    before, thousands, digits, decimals, percent, after = parts.groups("")
    width = len(digits) + len(decimals) + bool(decimals) + len(percent)
    with localcontext(rounding=ROUND_HALF_UP):
        text = format(abs(number), f"0{width}{thousands[1:2]}.{len(decimals)}{percent or 'f'}")
    return "-" * (value < 0) + _MARKUP.sub(r"\1\2\3", before + text + after)
