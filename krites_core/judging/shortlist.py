"""Chooses a case's candidates and records its verdict, for the judge and for people alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from krites_core.audiences import may_see, precedence
from krites_core.learning import Learner, Prediction
from krites_core.policy import Policy
from krites_core.storage import verdicts
from krites_core.storage.log import Check
from krites_core.storage.records import (
    PERSON,
    Asked,
    Claim,
    Neighbour,
    Opinion,
    QueuedCase,
    StoredVerdict,
    revision,
    wordings,
)
from krites_core.storage.store import Store
from krites_core.text import digest
from krites_core.types import Curated, Verdict

_MAX_REASON_CHARS = 1_000
_SUGGESTIONS = 3


class Person(NamedTuple):
    """Who gives a verdict, and how. `since` and `check` are as in `Store.settle`."""

    name: str
    all_tenants: bool
    since: int
    check: Check


@dataclass(frozen=True)
class Shortlist:
    store: Store
    policy: Policy
    learner: Learner | None

    def candidates(
        self, asked: Asked, required: Sequence[str | None], now: float
    ) -> list[Neighbour]:
        """The entries that this question could get now, nearest first, with the `required` ids."""
        return self._candidates(asked, required, now)[0]

    def _candidates(
        self, asked: Asked, required: Sequence[str | None], now: float
    ) -> tuple[list[Neighbour], Prediction | None]:
        size = self.policy.shortlist
        viewer = self.store.snapshot.viewer(asked.question, asked.audience, now)
        if asked.vector is None:
            exact = self.store.snapshot.exact(digest(asked.question), viewer)
            nearest = [Neighbour(exact, asked.question, 1.0)] if exact else []
        else:
            nearest = self.store.nearest_curated(asked.vector, size, viewer)
        prediction = self.learner.predict(asked, nearest, None, viewer) if self.learner else None
        known = {near.entry.id: near for near in nearest}
        wanted = in_line(required, nearest, prediction, size)
        if others := [at for at in wanted if at not in known]:
            entries = self.store.snapshot.entries(others).values()
            known |= {
                at.id: self._measured(asked, at)
                for at in entries
                if may_see(at, viewer.for_verdicts())
            }
        chosen = [known[at] for at in wanted if at in known][:size]
        return sorted(chosen, key=lambda near: precedence(near.entry, near.similarity)), prediction

    def _measured(self, asked: Asked, entry: Curated) -> Neighbour:
        texts = wordings(entry)
        if asked.vector is None:
            return Neighbour(entry, entry.question, float(digest(asked.question) in texts))
        vectors = self.store.wording_vectors(texts).items()
        scored = [(float(np.dot(vector, asked.vector)), texts[key]) for key, vector in vectors]
        similarity, wording = max(scored, default=(0.0, entry.question))
        return Neighbour(entry, wording, similarity)

    def open_candidates(
        self, case: QueuedCase, earlier: StoredVerdict | None, now: float
    ) -> tuple[list[Curated], Prediction | None]:
        """What the judge has to see, and what the learner makes of the question.

        The list is empty if no call is needed, as when a verdict still holds.
        """
        previous = earlier.match if earlier else None
        nearest, prediction = self._candidates(case.asked, [case.audits, previous], now)
        if any(verdicts.approves(earlier, near.entry) for near in nearest):
            return [], None
        nearest = verdicts.undecided(nearest, earlier)
        relied_on = any(near.entry.id in (case.audits, previous) for near in nearest)
        worth_it = relied_on or verdicts.in_grey_zone(self.policy, nearest)
        return [near.entry for near in nearest] if worth_it else [], prediction

    def record(
        self,
        case: QueuedCase,
        earlier: StoredVerdict | None,
        candidates: Sequence[Curated],
        verdict: Verdict,
        *,
        judge: str,
        claim: Claim | None,
        now: float,
        person: Person | None = None,
        prediction: Prediction | None = None,
    ) -> bool:
        """Store a verdict, and promote what it approves unless `prediction` is against that.

        False if an edit, `clear` or `forget` overtook it.
        """
        asked = case.asked
        match = next((entry for entry in candidates if entry.id == verdict.match), None)
        stored = StoredVerdict(
            asked,
            verdict.match,
            verdicts.marks(candidates, verdict.match, judge, case.audits),
            judge,
            str(verdict.reason)[:_MAX_REASON_CHARS].encode(errors="replace").decode(),
            now,
            case.audits,
            case.asks,
            stands_alone=match is not None and verdict.stands_alone is True,
            forecast=case.forecast,
        )
        if person:
            form = asked.shared_form if person.all_tenants else asked.form
            stored = replace(stored, form=form, by=person.name, overrules=_opinion(earlier))
        elif match and prediction and prediction.contradicts(match.id):
            stored = replace(stored, disputed=True)
        promoted = match is not None and not stored.disputed
        return self.store.settle(
            stored,
            verdicts.promote(asked, match, self.policy, now) if match and promoted else None,
            self.policy,
            claim=claim,
            revisions={entry.id: revision(entry) for entry in candidates},
            follow_up=replace(case, why="disagreement", attempts=0) if stored.disputed else None,
            since=person.since if person else None,
            check=person.check if person else None,
        )


def in_line(
    required: Sequence[str | None],
    nearest: Sequence[Neighbour],
    prediction: Prediction | None,
    size: int,
) -> list[str]:
    """Entries' ids, in the order in which they get a place on a shortlist of this size."""
    # The nearest entry keeps its place, since it is what puts the case in the grey zone.
    suggested = prediction.ranking[: min(_SUGGESTIONS, size - 1)] if prediction else []
    ids = (*required, *suggested, *(near.entry.id for near in nearest))
    return list(dict.fromkeys(filter(None, ids)))


def _opinion(earlier: StoredVerdict | None) -> Opinion | None:
    """What the judge said of the case, through any number of people's verdicts."""
    if earlier is None or earlier.judge == PERSON:
        return earlier.overrules if earlier else None
    return Opinion(earlier.judge, earlier.match)
