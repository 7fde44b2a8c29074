"""What a store needs of the index of its dynamic tier."""

from collections.abc import Sequence
from typing import Protocol

from krites_core.types import Vector

GROUP_BITS = 24
"""Ids that differ only in this many low bits form a group: the wordings of one curated entry."""


class Index(Protocol):
    """Vectors by partition and id, derived from the record and loaded again when in doubt.

    Searches and `is_sound` may run together, and every other call runs alone. The store checks each
    result against the record, so a stale index can cause a miss but never a wrong hit. An id always
    stands for the same vector. Failures are `StoreError`, or `UnavailableError` past the timeout.
    """

    def open(self, store_id: str, timeout_seconds: float) -> None:
        """Begin a load. From the next `flush` it holds only the rows that are added from now on."""

    def add(self, partition: str, ids: Sequence[int], vectors: Vector) -> None:
        """Add rows. An id that is already there is no error."""

    def remove(self, partition: str, ids: Sequence[int]) -> None:
        """Remove those that are there."""

    def flush(self) -> None:
        """End a load, or a round of changes."""

    def is_sound(self) -> bool:
        """False asks for a load."""

    def search(
        self, partition: str, vector: Vector, floor: float, count: int
    ) -> list[tuple[int, float]]:
        """Up to `count` ids with a cosine of `floor` or more, nearest first."""

    def close(self) -> None:
        """Let go of files and connections."""
