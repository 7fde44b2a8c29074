"""Every vector's nearest others, in time that grows as n log n.

Small sets are compared in full. A large one is halved again and again along the line between two
of its rows, and only rows in one leaf are compared. Near rows seldom part at a cut, and several
such trees give them several chances to meet.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from krites_core.types import Vector

Rows = NDArray[np.intp]

_EXACT_UP_TO = 2_048
_LEAF = 400
_TREES = 8
_CHUNK = 4_096


def near_pairs(
    vectors: Vector, count: int, floor: float, kinds: Rows | None = None
) -> tuple[NDArray[np.float32], Rows, Rows]:
    """Dot products of `floor` or more and their two rows, largest first, each pair once.

    Each row is paired with its `count` nearest, leaving out rows of its own kind.
    """
    size = len(vectors)
    kinds = np.arange(size) if kinds is None else kinds
    best = np.full((size, count), -np.inf, np.float32)
    others = np.full((size, count), -1, np.intp)
    for rows in _leaves(vectors):
        leaf = vectors[rows]
        dots = leaf @ leaf.T
        dots[kinds[rows, None] == kinds[rows]] = -np.inf
        # Rows that met in an earlier tree are in `best` already. A leaf's rows are sorted.
        known = others[rows]
        places = np.searchsorted(rows, known).clip(max=len(rows) - 1)
        met = rows[places] == known
        dots[met.nonzero()[0], places[met]] = -np.inf
        dots = np.hstack([best[rows], dots])
        top = np.argpartition(dots, -count)[:, -count:]
        best[rows] = np.take_along_axis(dots, top, 1)
        kept = np.take_along_axis(known, top.clip(max=count - 1), 1)
        others[rows] = np.where(top < count, kept, rows[(top - count).clip(min=0)])
    near = best >= floor
    pairs = np.sort([near.nonzero()[0], others[near]], axis=0)
    _, once = np.unique(pairs[0] * size + pairs[1], return_index=True)
    order = once[np.argsort(-best[near][once], kind="stable")]
    return best[near][order], pairs[0, order], pairs[1, order]


def _leaves(vectors: Vector) -> Iterator[Rows]:
    everything = np.arange(len(vectors))
    if len(vectors) <= _EXACT_UP_TO:
        yield from [everything] if len(vectors) else []
        return
    random = np.random.default_rng(0)
    pending = [everything] * _TREES
    while pending:
        rows = pending.pop()
        if len(rows) <= _LEAF:
            yield np.sort(rows)
            continue
        one, other = vectors[random.choice(rows, 2, replace=False)]
        chunks = np.array_split(rows, len(rows) // _CHUNK + 1)
        along = np.concatenate([vectors[chunk] @ (one - other) for chunk in chunks])
        # Cutting at the middle bounds the depth, even where every row is the same.
        pending += np.array_split(rows[np.argpartition(along, len(rows) // 2)], 2)
