"""Learned serving: phrasings and verdicts predict the curated answer to a new question.

`kernel` gives each entry a margin, and `reliability` turns that into the chance that the entry is
wrong, by a `curve` that is fitted to `forecast`s and their verdicts. `prediction` serves by that
one chance, and `selection` chooses the cases for the judge. `learner` follows the store.
"""

from krites_core.learning.estimates import ErrorEstimates, estimate_errors
from krites_core.learning.learner import Learner
from krites_core.learning.prediction import Prediction

__all__ = ["ErrorEstimates", "Learner", "Prediction", "estimate_errors"]
