"""Picks the results of a search from what an index proposed, by their true cosines."""

from collections.abc import Iterable, Sequence

from krites_core.storage.records import Entry


def nearest_of_each(
    partitions: Sequence[str], found: Iterable[tuple[Entry, float]], floor: float, count: int
) -> list[tuple[Entry, float]]:
    near = sorted((pair for pair in found if pair[1] >= floor), key=lambda pair: -pair[1])
    return [
        pair
        for partition in partitions
        for pair in [pair for pair in near if pair[0].partition == partition][:count]
    ]
