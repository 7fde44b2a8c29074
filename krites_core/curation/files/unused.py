"""The columns of a table that nothing reads, each with a value that shows what it holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from krites_core.curation.files.delimited import ESCAPED
from krites_core.curation.files.table import is_blank, listing

_MOST = 50


class Unused:
    def __init__(self, header: Sequence[str], wanted: Sequence[int]) -> None:
        self._header, self._wanted = header, set(wanted)
        self._samples: dict[int, str] = {}
        holders = {header[at].partition(".0.")[0] for at in wanted}
        # A list is one column, and not one for each field in it.
        self._names = {
            at: name
            for at, name in enumerate(header)
            if at not in self._wanted and name not in (ESCAPED, *holders) and ".0." not in name
        }

    def of(self, cells: Mapping[int, Any]) -> list[tuple[str, Any]]:
        """The names and values of a row's unused columns."""
        return [(name, cells.get(at)) for at, name in self._names.items()]

    def see(self, cells: Mapping[int, Any]) -> None:
        for at, value in cells.items():
            if at not in self._names or not isinstance(value, str) or is_blank(value):
                continue
            # Text that starts with a space may be the end of an answer, cut off at a comma.
            if at not in self._samples or (value[0] == " " != self._samples[at][0]):
                self._samples[at] = value[:100]

    def describe(self) -> str:
        """Their names, or "" if every column is used."""
        named = []
        for at, name in self._names.items():
            label = listing([name]) or f"column {at + 1}"
            if at in self._samples:
                named.append(f"{label} (such as {listing([self._samples[at]])})")
            elif name:
                named.append(label)
        more = f" and {len(named) - _MOST:,} more" if len(named) > _MOST else ""
        return ", ".join(named[:_MOST]) + more
