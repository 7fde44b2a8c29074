"""A judge that knows each question's class."""

import random

from krites_core.evaluation.workload import Workload, class_of
from krites_core.text import normalise
from krites_core.types import Case, Verdict


class Oracle:
    """Approves the candidate of the question's class, and errs in a share `error` of its calls.

    It errs by rejecting a shortlist that has the right entry, or by approving the nearest of one
    that has not. Whether it errs depends on the question alone, so asking again does not help.
    """

    def __init__(self, workload: Workload, error: float = 0.0) -> None:
        self.id = f"oracle that errs {100 * error:g}% each way" if error else "oracle"
        self._error = error
        self._of_entry = workload.classes or {}
        self._of_question = {normalise(row.question): class_of(row) for row in workload.stream}

    def judge(self, case: Case) -> Verdict:
        wanted = self._of_question.get(case.question, "")
        match = next((c.id for c in case.candidates if self._of_entry.get(c.id) == wanted), None)
        if self._error and random.Random(case.question).random() < self._error:
            match = None if match else case.candidates[0].id
        return Verdict(match)
