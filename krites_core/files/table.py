"""What every format is read into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from krites_core.files.limits import MAX_DEPTH


class FileFault(Exception):
    """What is wrong with a file, and the fix. It reaches users with the file's name in front."""


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A value whose text is in doubt. It is a fault only in a column that is used."""

    why: str


Cells = tuple[str, Sequence[Any]]
"""A place, such as "line 4", and its values: text, None, `Unreadable`, or lists and maps."""

Fit = Callable[[Sequence[str]], int]
"""How many wanted columns a header has, or 0 if it lacks one that is required."""


@dataclass(frozen=True, slots=True)
class Table:
    """A sheet or a list of records. `rows` gives the cells of the columns at some positions.

    `above` counts the rows over the header that have more than a title in them.
    """

    name: str
    header: Sequence[str]
    rows: Callable[[Sequence[int]], Iterator[Cells]]
    above: int = 0


def too_deep() -> FileFault:
    return FileFault(f"it is nested deeper than the limit of {MAX_DEPTH} levels")


def repeated_key(key: str) -> FileFault:
    return FileFault(f"the key {listing([key])} appears twice in one entry; keep one")


def listing(names: Iterable[str], most: int = 20) -> str:
    """Names for a message, cut short and with control characters escaped."""
    kept = [name for name in names if name.strip()]
    shown = [repr(name if len(name) <= 40 else f"{name[:40]}…") for name in kept[:most]]
    return ", ".join(shown) + (f" and {len(kept) - most:,} more" if len(kept) > most else "")
