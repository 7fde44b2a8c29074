"""The cut on a score above which an error rate is shown to hold."""

import numpy as np
from numpy.typing import ArrayLike

_Z = 1.2816  # 90%, one-sided


def loosest_cut(
    scores: ArrayLike, wrong: ArrayLike, max_error: float, weights: ArrayLike = 1.0
) -> float | None:
    """The lowest score at and above which the share wrong has an upper bound within `max_error`.

    The bound is Wilson's, on the effective size of the weighted sample. None if no cut will do.
    """
    columns = np.array(np.broadcast_arrays(scores, wrong, weights), float)
    score, error, weight = columns[:, np.argsort(-columns[0])]
    total = weight.cumsum()
    rate = (error * weight).cumsum() / total
    slack = _Z**2 * (weight**2).cumsum() / total**2
    bound = (rate + slack / 2 + np.sqrt(slack * rate * (1 - rate) + slack**2 / 4)) / (1 + slack)
    # A cut cannot fall between equal scores.
    passing = (bound <= max_error) & (np.diff(score, append=-np.inf) < 0)
    return float(score[passing][-1]) if passing.any() else None
