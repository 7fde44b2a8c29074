"""Puts results into the docs' tables, whose last columns are SQLite, PostgreSQL and Redis."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_PAGE = Path(__file__).parents[2] / "docs" / "figures.md"
_COLUMNS = {"sqlite": -3, "postgres": -2, "redis": -1}


class Result(NamedTuple):
    """Text for a table. `label` is the first cell of its line there, if not the row's name."""

    text: str
    label: str = ""


def write(kind: str, cells: Mapping[str, str]) -> None:
    """Replace one store's cells, by label. Other cells stay, so a row can be run again alone."""
    left = dict(cells)
    lines = _PAGE.read_text(encoding="utf-8").split("\n")
    for at, line in enumerate(lines):
        row = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(row) > len(_COLUMNS) and row[0] in left:
            row[_COLUMNS[kind]] = left.pop(row[0]).replace("|", "/")
            lines[at] = f"| {' | '.join(row)} |"
    _PAGE.write_text("\n".join(lines), encoding="utf-8")
    for label in left:
        print(f"  no table in the docs has a line for {label}")
