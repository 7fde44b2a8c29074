"""What the SQLite store needs of a vector index."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from krites_core.types import Vector

GROUP_BITS = 24
"""Ids that differ only in this many low bits form a group: the wordings of one curated entry."""
LEADING_ROWS = 16
"""An index outside this process is given only this many rows of each group."""


class Index(Protocol):
    """Vectors by partition and id, derived from the record and rebuilt from it when in doubt.

    The store makes one call at a time, and checks every result against the record, so a stale
    index can cause a miss but never a wrong hit. An id is never reused for another vector. Failures
    are `StoreError`, or `UnavailableError` past the timeout.
    """

    def open(self, store_id: str, timeout_seconds: float) -> None:
        """Attach to the store with this unique id. It may be called again after a failure."""

    def position(self) -> int | None:
        """The last change applied, as given to `advance`, or None to ask for a rebuild."""

    def advance(self, position: int) -> None:
        """Note that every change up to `position` has been applied."""

    def reset(self) -> None:
        """Drop every vector, and the position, ahead of a rebuild."""

    def add(self, partition: str, ids: Sequence[int], vectors: Vector) -> None:
        """Add rows. An id that is already there is no error."""

    def remove(self, partition: str, ids: Sequence[int]) -> None:
        """Remove those that are there."""

    def search(
        self, partition: str, vector: Vector, floor: float, count: int
    ) -> list[tuple[int, float]]:
        """Up to `count` ids with a cosine of `floor` or more, nearest first."""

    def search_groups(self, partition: str, vector: Vector, count: int) -> list[tuple[int, float]]:
        """The nearest id of each of up to `count` groups, with its cosine, nearest first."""

    def close(self) -> None:
        """Let go of files and connections."""


def nearest_of_groups(found: Iterable[tuple[int, float]], count: int) -> list[tuple[int, float]]:
    """Of ids and their cosines, the nearest of each of the `count` nearest groups."""
    nearest: dict[int, tuple[int, float]] = {}
    for item, cosine in sorted(found, key=lambda pair: -pair[1]):
        nearest.setdefault(item >> GROUP_BITS, (item, cosine))
    return list(nearest.values())[:count]
