"""Learned serving: phrasings and verdicts predict the curated answer to a new question.

Predict: `kernel` scores entries, and `prediction` turns the scores into an answer.
Calibrate: `scale` checks the embedder on the FAQ, `curve` tells the learner's errors from the
judge's, and `evidence` keeps the resulting margin. `estimates` reports the same errors.
Select: `selection` chooses the cases for the judge, and notes a `forecast` with each.
`learner` follows the store and offers all of it. docs/learning.md explains the method.
"""

from krites_core.learning.estimates import ErrorEstimates, estimate_errors
from krites_core.learning.learner import Learner
from krites_core.learning.prediction import Assessment, Prediction
from krites_core.learning.selection import Selection

__all__ = ["Assessment", "ErrorEstimates", "Learner", "Prediction", "Selection", "estimate_errors"]
