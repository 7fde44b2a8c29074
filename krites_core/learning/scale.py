"""How far to trust an embedder's scores before any verdict, measured on the FAQ's own wordings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from krites_core.learning.kernel import NEAREST_ENTRIES, RIDGE, Kernel, lead, nearest
from krites_core.types import Vector

STARTING_MARGIN = 0.63
"""What a prediction needs until verdicts show that it needs more, or less."""
ENOUGH_CHECKS = 10
"""How many right predictions show that an embedder can tell this FAQ's entries apart."""

_SHARPNESS = 3.0
_USUAL_SPREAD = 0.75
_LEAST_SPREAD = 0.01
_PROBES = 150
_MOSTLY = 0.9


class Scale(NamedTuple):
    """sharpness: of the kernel. margin: where serving starts. proven: it may start at once."""

    sharpness: float = _SHARPNESS
    margin: float = math.inf
    proven: bool = False


def measure(entries: Sequence[Vector]) -> Scale:
    """Find the scale from the wordings' vectors of some entries.

    Wordings are asked as if they were new: once without themselves, when their entry is the right
    answer, and once without their entry, when every answer is wrong.
    """
    if len(entries) < 2:
        return Scale()
    vectors = np.concatenate(entries)
    owners = np.repeat(np.arange(len(entries)), [len(rows) for rows in entries])
    # Some embedders put every cosine above 0.7, so distances count relative to their spread.
    sharpness = _SHARPNESS * _USUAL_SPREAD / np.clip(_spread(entries), _LEAST_SPREAD, _USUAL_SPREAD)
    probes = np.flatnonzero(np.bincount(owners)[owners] > 1).tolist()
    if len(probes) < ENOUGH_CHECKS:
        return Scale(float(sharpness), STARTING_MARGIN)
    probes = probes[:: math.ceil(len(probes) / _PROBES)]

    def ask(probe: int, hidden: int | NDArray[np.bool_]) -> tuple[int, float]:
        cosines = np.vecdot(vectors, vectors[probe])
        rows = np.delete(np.arange(len(vectors)), hidden)
        ranked = dict.fromkeys(owners[rows[(-cosines[rows]).argsort()]].tolist())
        rows = rows[np.isin(owners[rows], list(ranked)[:NEAREST_ENTRIES])]
        rows = rows[nearest(cosines[rows])]
        kernel = Kernel(vectors[rows], cosines[rows], RIDGE, float(sharpness))
        scores = kernel.scores(owners[rows].tolist())
        best = max(scores, key=scores.__getitem__)
        return best, lead(scores, best)

    right = sum(ask(probe, probe)[0] == owners[probe] for probe in probes)
    strays = [ask(probe, owners == owners[probe])[1] for probe in probes]
    margin = max(STARTING_MARGIN, float(np.quantile(strays, _MOSTLY)))
    chance = 1 / len(entries)
    return Scale(float(sharpness), margin, bool(right / len(probes) > (1 + chance) / 2))


def _spread(entries: Sequence[Vector]) -> float:
    """The mean cosine distance between the wordings of two different entries."""
    centres = np.array([rows.mean(axis=0) for rows in entries], float)
    between = (centres.sum(axis=0) ** 2).sum() - (centres**2).sum()
    return float(1 - between / (len(entries) * (len(entries) - 1)))
