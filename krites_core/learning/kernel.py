"""Kernel ridge regression on the few examples nearest to a question.

One model of all examples would take cubic time, and would need fitting again for every edit,
tenant and audience. This local fit predicts about as well, and leaves nothing to retrain.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from krites_core.types import Vector

NEAREST_ENTRIES = 5
"""How many entries lend their wordings to a fit."""
NEAREST_EXAMPLES = 24
RIDGE = 0.1
"""How loosely the fit follows an example whose label is certain."""
_SHARPNESS, _USUAL_SPREAD = 3.0, 0.75
# Entries that lie nearer to each other than this are crowded, and their margins count for less.
_ROOMY, _LEAST_TRUST = 0.4, 0.7

Label = TypeVar("Label", bound=Hashable)


class Scale(NamedTuple):
    """What distances mean in one FAQ. `measured` is false if it has fewer than two entries.

    sharpness: some embedders put every cosine above 0.7, so distances count relative to the mean
        between the wordings of two different entries.
    trust: a factor on margins. Where entries lie close together, so do the questions that none of
        them answers, and nothing but this shows it before the first verdicts.
    """

    sharpness: float = _SHARPNESS
    trust: float = 1.0
    measured: bool = False

    @classmethod
    def of(cls, entries: Sequence[Vector], readers: Sequence[int]) -> "Scale":
        """From each entry's wordings. Only entries with the same `readers` crowd each other."""
        if len(entries) < 2:
            return cls()
        centres = np.array([rows.mean(axis=0) for rows in entries], float)
        cosines = np.vecdot(centres[:, None], centres)
        others = ~np.eye(len(entries), dtype=bool)
        stretch = _USUAL_SPREAD / min(max(1 - cosines[others].mean(), 0.01), _USUAL_SPREAD)
        lengths = np.sqrt(cosines.diagonal())
        rivals = others & np.equal.outer(readers, readers)
        nearest = (cosines / np.outer(lengths, lengths)).max(axis=1, where=rivals, initial=0)
        # An entry with one wording is not served before verdicts, so it needs no such caution.
        phrased = nearest[[len(rows) > 1 for rows in entries]]
        room = (1 - phrased.mean()) * stretch / _ROOMY if len(phrased) else 1
        trust = np.clip(room**2, _LEAST_TRUST, 1)
        return cls(float(_SHARPNESS * stretch), float(trust), True)


class Kernel:
    """The examples around one question. `cosines` are theirs to it, and `ridges` their doubts."""

    def __init__(
        self, examples: Vector, cosines: Vector, ridges: Sequence[float], sharpness: float
    ) -> None:
        # Dot products one by one: a matrix product of this size would wake the BLAS threads.
        self._among = np.exp(sharpness * (np.vecdot(examples[:, None], examples) - 1))
        self._among.reshape(-1)[:: len(examples) + 1] += ridges
        self._closeness = np.exp(sharpness * (cosines - 1))

    def scores(self, labels: Sequence[Label], kept: list[int] | None = None) -> dict[Label, float]:
        """About 1 for a label that is certain, and 0 for one with no support.

        `kept` limits the fit to the examples in those places.
        """
        among, closeness = self._among, self._closeness
        if kept is not None:
            among, closeness = among.take(kept, 0).take(kept, 1), closeness.take(kept)
            labels = [labels[at] for at in kept]
        scores = dict.fromkeys(labels, 0.0)
        for label, weight in zip(labels, np.linalg.solve(among, closeness).tolist(), strict=True):
            scores[label] += weight
        return scores


def lead(scores: dict[Label, float], label: Label) -> float:
    """A label's margin: its score less that of its best rival."""
    rival = max([0.0, *(score for other, score in scores.items() if other != label)])
    return scores.get(label, 0.0) - rival
