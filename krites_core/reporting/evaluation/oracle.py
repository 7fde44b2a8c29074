"""A judge that knows each question's class."""

import random

from krites_core.reporting.evaluation.workload import Workload, class_of
from krites_core.text import normalise
from krites_core.types import Case, Verdict


class Oracle:
    """Approves the candidate of the question's class, and may be made to err.

    It rejects a share `error` of the shortlists that have the right entry. In a share `leniency` of
    the others, by default the same, it approves the nearest entry. Whether it errs depends on the
    question alone, so asking again does not help.
    """

    def __init__(
        self, workload: Workload, error: float = 0.0, leniency: float | None = None
    ) -> None:
        self._error, self._leniency = error, error if leniency is None else leniency
        self.id = f"oracle that errs {100 * error:g}% each way" if error else "oracle"
        if self._leniency != error:
            self.id = f"oracle that wrongly rejects {error:.0%} and approves {leniency:.0%}"
        self._of_entry = workload.classes or {}
        self._of_question = {normalise(row.question): class_of(row) for row in workload.stream}

    def judge(self, case: Case) -> Verdict:
        wanted = self._of_question.get(case.question, "")
        match = next((c.id for c in case.candidates if self._of_entry.get(c.id) == wanted), None)
        chance = self._error if match else self._leniency
        if chance and random.Random(case.question).random() < chance:
            match = None if match else case.candidates[0].id
        return Verdict(match)
