"""Kernel ridge regression on the few examples nearest to a question.

One model of all examples would take cubic time, and would need fitting again for every edit,
tenant and audience. This local fit predicts about as well, and leaves nothing to retrain.
"""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from krites_core.types import Vector

NEAREST_ENTRIES = 5
"""How many entries lend their wordings to a fit."""
NEAREST_EXAMPLES = 32
RIDGE = 0.1
"""How loosely the fit follows an example whose label is certain."""
SHARPNESS, _USUAL_SPREAD = 3.0, 0.75

Label = TypeVar("Label", bound=Hashable)


def sharpness_for(entries: Sequence[Vector]) -> float | None:
    """The kernel's sharpness for entries with these wordings, or None for fewer than two.

    Some embedders put every cosine above 0.7, so distances count relative to their spread: the mean
    cosine distance between the wordings of two different entries.
    """
    if len(entries) < 2:
        return None
    centres = np.array([rows.mean(axis=0) for rows in entries], float)
    between = (centres.sum(axis=0) ** 2).sum() - (centres**2).sum()
    spread = float(1 - between / (len(entries) * (len(entries) - 1)))
    return SHARPNESS * _USUAL_SPREAD / min(max(spread, 0.01), _USUAL_SPREAD)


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
