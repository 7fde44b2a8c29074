"""Groups of questions by average linkage: two groups join while their mean cosine is high enough.

That mean is the dot product of the groups' mean vectors, so it costs one product however large
they are. Only neighbours are tried, nearest first, and rounds repeat over the groups that result.
Unlike joining on the nearest pair, a chain of small steps cannot draw two topics together.
"""

import heapq

import numpy as np

from krites_core.curation.neighbours import near_pairs
from krites_core.types import Vector

_NEIGHBOURS = 8
_MAX_ROUNDS = 8


def group(vectors: Vector, similarity: float) -> list[list[int]]:
    """The rows of each group."""
    groups, means = [[row] for row in range(len(vectors))], vectors.copy()
    for _ in range(_MAX_ROUNDS):
        before = len(groups)
        _join(groups, means, similarity)
        left = [at for at, rows in enumerate(groups) if rows]
        groups, means = [groups[at] for at in left], means[left]
        if len(groups) >= 0.995 * before:
            break
    return groups


def _join(groups: list[list[int]], means: Vector, similarity: float) -> None:
    """One round, in place. A group that joins another is left empty."""
    dots, ones, others = near_pairs(means, _NEIGHBOURS, similarity)
    # Sorted, so already a heap.
    heap = list(zip(np.negative(dots).tolist(), ones.tolist(), others.tolist(), strict=True))
    joined = list(range(len(groups)))

    def root(at: int) -> int:
        while joined[at] != at:
            at = joined[at]
        return at

    while heap:
        negated, one, other = heapq.heappop(heap)
        one, other = root(one), root(other)
        if one == other or (dot := float(means[one] @ means[other])) < similarity:
            continue
        if dot < -negated - 0.01:
            # A group has grown since this pair was queued, so nearer pairs go first.
            heapq.heappush(heap, (-dot, one, other))
            continue
        if len(groups[one]) < len(groups[other]):
            one, other = other, one
        share = len(groups[other]) / (len(groups[one]) + len(groups[other]))
        means[one] += share * (means[other] - means[one])
        groups[one] += groups[other]
        groups[other], joined[other] = [], one
