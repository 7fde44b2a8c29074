"""Chooses a case's candidates and records its verdict, for the judge and for people alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from krites_core import rules
from krites_core.learning import Learner
from krites_core.policy import Policy
from krites_core.records import (
    Asked,
    Claim,
    Neighbour,
    QueuedCase,
    StoredVerdict,
    revision,
    wordings,
)
from krites_core.stores.base import Store
from krites_core.text import digest
from krites_core.types import Curated, Verdict

_MAX_REASON_CHARS = 1_000


@dataclass(frozen=True)
class Shortlist:
    store: Store
    policy: Policy
    learner: Learner | None

    def candidates(self, asked: Asked, required: Sequence[str | None]) -> list[Neighbour]:
        """The shortlist from today's static tier, nearest first, with `required` ids on it."""
        size = self.policy.shortlist
        if asked.vector is None:
            keys = rules.keys_for(asked.question, "", asked.tenant, "", asked.instructions)
            exact = self.store.probe(keys, 0.0).curated
            nearest = [Neighbour(exact, asked.question, 1.0)] if exact else []
        else:
            nearest = self.store.nearest_curated(asked.vector, size)
        suggested = self.learner.suggest(asked) if self.learner else []
        known = {near.entry.id: near for near in nearest}
        wanted = list(dict.fromkeys(at for at in (*required, *suggested, *known) if at))
        if others := [at for at in wanted if at not in known]:
            entries = self.store.curated(others).values()
            known |= {entry.id: self._measured(asked, entry) for entry in entries}
        chosen = [known[at] for at in wanted if at in known][:size]
        return sorted(chosen, key=lambda near: -near.similarity)

    def _measured(self, asked: Asked, entry: Curated) -> Neighbour:
        texts = wordings(entry)
        if asked.vector is None:
            return Neighbour(entry, entry.question, float(digest(asked.question) in texts))
        vectors = self.store.wording_vectors(texts).items()
        scored = [(float(np.dot(vector, asked.vector)), texts[key]) for key, vector in vectors]
        similarity, wording = max(scored, default=(0.0, entry.question))
        return Neighbour(entry, wording, similarity)

    def open_candidates(self, case: QueuedCase, earlier: StoredVerdict | None) -> list[Curated]:
        """What the judge has to see. Empty if no call is needed, as when a verdict still holds."""
        previous = earlier.match if earlier else None
        nearest = self.candidates(case.asked, [case.audits, previous])
        if any(rules.approves(earlier, near.entry) for near in nearest):
            return []
        nearest = rules.undecided(nearest, earlier)
        relied_on = any(near.entry.id in (case.audits, previous) for near in nearest)
        worth_it = relied_on or rules.in_grey_zone(self.policy, nearest)
        return [near.entry for near in nearest] if worth_it else []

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
    ) -> bool:
        """Store a verdict and its pointer. False if an edit, `clear` or `forget` overtook it."""
        ruling = StoredVerdict(
            case.asked,
            verdict.match,
            rules.marks(earlier, candidates, verdict.match, judge),
            judge,
            str(verdict.reason)[:_MAX_REASON_CHARS].encode(errors="replace").decode(),
            now,
            case.audits,
            case.asks,
        )
        match = next((entry for entry in candidates if entry.id == verdict.match), None)
        pointer = rules.pointer(case.asked, match, self.policy, now) if match else None
        revisions = {entry.id: revision(entry) for entry in candidates}
        return self.store.settle(ruling, pointer, self.policy, claim=claim, revisions=revisions)
