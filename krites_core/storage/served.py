"""What was served, the feedback on it, and what shadow mode would have served."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from krites_core.storage import layout
from krites_core.storage.base import Transaction
from krites_core.storage.contract import Record, RecordKey, walk
from krites_core.storage.layout import COMPLAINT, FEEDBACK, SERVED, SIGHTING
from krites_core.storage.log import VerdictLog
from krites_core.storage.records import Feedback, QueuedCase, ServedRow, Sighting
from krites_core.text import digest
from krites_core.types import Page

MAX_SIGHTINGS = 1_000
MAX_FEEDBACK = 100_000
_MAX_COMPLAINTS = 100


class ServedHistory(VerdictLog):
    def add_served(self, rows: Sequence[tuple[int, ServedRow]], capacity: int) -> list[str]:
        """Keep rows, each given with the generation at which it was served.

        Returns the hit ids among them that already have a thumbs-down.
        """
        records = ((since, layout.served_record(row)) for since, row in rows)
        written = self.keep(SERVED, capacity, records)
        given = self.values(Feedback, self.read(FEEDBACK, [at.key.name for at in written]).values())
        return [each.hit_id for each in given if not each.helpful]

    def served(self, curated_id: str | None, offset: int, limit: int) -> Page[ServedRow]:
        """What one entry answered, or all of them, newest first."""
        tag = None if curated_id is None else digest(curated_id)
        page = self.backend.scan(SERVED, tag=tag, offset=offset, limit=limit, reverse=True)
        return Page(self._with_feedback(page), self.backend.count(SERVED, tag=tag))

    def served_row(self, hit_id: str) -> ServedRow | None:
        return next(iter(self._with_feedback([*self.read(SERVED, [hit_id]).values()])), None)

    def _with_feedback(self, records: Sequence[Record]) -> list[ServedRow]:
        given = self.values(Feedback, self.read(FEEDBACK, [at.key.name for at in records]).values())
        helpful = {each.hit_id: each.helpful for each in given}
        rows = self.values(ServedRow, records)
        return [replace(row, helpful=helpful.get(row.hit_id)) for row in rows]

    def put_feedback(self, feedback: Feedback) -> bool | None:
        """Keep it in place of the hit's earlier feedback, and return that.

        A thumbs-down is a complaint until it is changed, or a person decides the question.
        """
        key, form = RecordKey(FEEDBACK, feedback.hit_id), RecordKey(COMPLAINT, feedback.form)

        def work(step: Transaction) -> bool | None:
            found = step.read(key, form)
            earlier = self.decoded(Feedback, found.get(key))
            if earlier and earlier.helpful == feedback.helpful:
                return earlier.helpful
            complaints = self.decoded(dict[str, str], found.get(form)) or {}
            complaints.pop(feedback.hit_id, None)
            if not feedback.helpful:
                complaints[feedback.hit_id] = feedback.entry
            step.puts.append(layout.feedback_record(feedback))
            step.deletes.append(form)
            if kept := dict([*complaints.items()][-_MAX_COMPLAINTS:]):
                step.puts.append(layout.complaint_record(form.name, feedback.owner, kept))
            return earlier.helpful if earlier else None

        before = self.transact(work, journal=False)
        self.grew(FEEDBACK, MAX_FEEDBACK)
        self.grew(COMPLAINT, MAX_FEEDBACK, not feedback.helpful)
        return before

    def end_review(self, form: str) -> None:
        """Take a question out of review if no thumbs-down on it stands.

        Each way of typing it that was asked meanwhile has a case of its own.
        """

        def end(waiting: layout.Waiting, step: Transaction) -> layout.Waiting | None:
            if waiting.case.why != "feedback" or step.get(RecordKey(COMPLAINT, form)):
                return waiting
            verdict = self.verdict(waiting.case.asked.key)
            if verdict and verdict.disputed:  # The thumbs-down had taken over its case.
                return replace(waiting, case=replace(waiting.case, why="disagreement"))
            return None

        def is_its(case: QueuedCase) -> bool:
            return case.why == "feedback" and case.asked.form == form

        cases = filter(is_its, (each.waiting.case for each in self._listed()))
        self._change([case.asked.key for case in cases], end, durable=True)

    def add_sighting(self, sighting: Sighting, since: int) -> None:
        record = layout.sighting_record(secrets.token_hex(8), sighting)
        self.keep(SIGHTING, MAX_SIGHTINGS, [(since, record)])

    def sightings(self) -> list[Sighting]:
        """Newest first."""
        return list(self.values(Sighting, walk(self.backend, SIGHTING, reverse=True)))
