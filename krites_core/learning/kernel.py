"""Kernel ridge regression, fitted afresh to the few examples nearest each question.

A fit to all examples is cubic and has to be redone after each edit. The local fit predicts as
well, takes the same time for any number of verdicts or entries, and leaves nothing to retrain.
"""

import numpy as np
from numpy.typing import NDArray

from krites_core.types import Vector

_SHARPNESS = 0.75
_RIDGE = 0.15
_MIN_SPREAD = 0.01


class Kernel:
    """How much each of some examples should count toward a prediction for `question`."""

    def __init__(self, question: Vector, examples: list[Vector]) -> None:
        rows = np.array([*examples, question])
        # Dot products one by one: a matrix product of this size would wake the BLAS threads.
        distances = 1 - np.vecdot(rows[:, None], rows[None, :-1])
        # In units of the examples' own spread, since some embedders put every cosine above 0.7.
        spread = max(float(distances[:-1].mean()), _MIN_SPREAD) if examples else 1.0
        kernel = np.exp(-_SHARPNESS / spread * distances)
        self._among = kernel[:-1] + _RIDGE * np.eye(len(examples))
        self.closeness = kernel[-1]
        """Of each example to the question, from 0 to 1."""

    def weights(self, kept: NDArray[np.bool_]) -> NDArray[np.floating]:
        """One weight for each kept example."""
        return np.linalg.solve(self._among[kept][:, kept], self.closeness[kept])
