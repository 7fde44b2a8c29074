"""One row of any format, by the roles of its columns."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from krites_core.curation.files.columns import option
from krites_core.curation.files.dates import read_date
from krites_core.curation.files.table import ColumnError, DateText, Unreadable, is_blank, listing
from krites_core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table.

    cells: each role that the table has a column for, with its columns' names and values.
    others: the names and values of the columns that have no role.
    hidden: how its owner hid it from view, or "".
    part: the path of its file within a folder or a zip, or "".
    """

    file: str
    table: str
    place: str
    cells: Mapping[str, Sequence[tuple[str, Any]]]
    others: Sequence[tuple[str, Any]] = ()
    hidden: str = ""
    part: str = ""

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}, {self.place}: {problem}")

    def undecided(self, problem: str, columns: Sequence[str]) -> ColumnError:
        used = (cell for cells in self.cells.values() for cell in cells)
        names = (name for name, _ in (*used, *self.others) if not name.startswith("krites_"))
        return ColumnError(str(self.error(problem)), names, columns)

    def filled(self, role: str) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in self.cells.get(role, ()) if not is_blank(value)]

    def value(self, role: str) -> Any:
        """None if it is blank. Raises if two columns have a claim to the role, and differ."""
        if role not in self.cells:
            return None
        filled = self.filled(role)
        if len(filled) > 1 and any(value != filled[0][1] for _, value in filled[1:]):
            raise self.error(
                f"the {role} could be any of {listing(name for name, _ in filled)}; choose one"
                f" with {option(role)}, or rename the others"
            )
        return filled[0][1] if filled else None

    def text(self, role: str) -> str | None:
        value = self.value(role)
        return None if value is None else self.as_text(value, role)

    def texts(self, role: str) -> list[str]:
        """The items in all of a role's columns, each of which holds a list or a cell of them."""
        if role not in self.cells:
            return []
        values = (value for _, value in self.filled(role))
        lists = (
            each if isinstance(each, list) else split(self.as_text(each, role)) for each in values
        )
        return [self.as_text(item, role) for items in lists for item in items if not is_blank(item)]

    def date(self, role: str, day_first: bool | None) -> datetime.date | None:
        value = self.value(role)
        if value is None or isinstance(value, datetime.date):
            return value
        if isinstance(value, DateText | Unreadable) and value.when:
            return value.when
        text = self.as_text(value, role)
        try:
            return read_date(text, day_first)
        except ValueError as error:
            raise self.error(f"the {role} {listing([text])} {error}") from None

    def as_text(self, value: Any, role: str) -> str:
        if isinstance(value, str):
            return str(value)
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, Unreadable):
            raise self.error(f"the {role} {value.why}")
        kind = "set of fields" if isinstance(value, dict) else type(value).__name__
        raise self.error(f"the {role} is a {kind}, not text; quote it, or name the field to use")


def split(cell: str) -> list[str]:
    """The items of one cell: a JSON list, one a line, or else with bars between them."""
    if cell.startswith('["'):
        with suppress(ValueError, RecursionError):
            return list(json.loads(cell))
    items = re.split(r"\r?\n", cell) if "\n" in cell else cell.split("|")
    return [item.strip() for item in items if item.strip()]


def join(items: Sequence[str]) -> str:
    """The plainest cell that `split` gives these items back from."""
    cell = "\n".join(items)
    return cell if split(cell) == list(items) else json.dumps(items, ensure_ascii=False)
