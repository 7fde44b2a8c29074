"""Follows the store's entries and verdicts, and predicts the curated answer to a new question.

All state is derived from the store, by one thread at a time in `catch_up`, so it survives a restart
and follows other processes. It may lag by a second, so after an erasure `predict` checks with the
store before it offers an entry. A large store is read in slices: at a start the newest verdicts
serve while all are read again behind them, and after an erasure what was known serves until that
is done.
"""

import threading
from collections.abc import Hashable, Sequence

from krites_core.audiences import Viewer
from krites_core.forks import in_each_process
from krites_core.learning.catalogue import Catalogue
from krites_core.learning.examples import Example
from krites_core.learning.kernel import NEAREST_ENTRIES, NEAREST_EXAMPLES
from krites_core.learning.knowledge import Knowledge
from krites_core.learning.prediction import Prediction
from krites_core.learning.reliability import Reliability
from krites_core.policy import Policy
from krites_core.storage.records import Asked, Neighbour
from krites_core.storage.store import Store

SLICE_VERDICTS = 10_000
"""The most that one `catch_up` reads for each purpose."""

_PAGE = 500


class Learner:
    """For a policy with `max_error`. Its methods raise what the store raises."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self.floor = policy.grey_floor / 2
        """The similarity to a wording from which a miss may go to `select`.

        Approved questions reach far beyond an entry's wordings, so `select` applies the policy's
        own floor to the nearest of either.
        """
        self._grey_floor = min(policy.grey_floor, policy.static_threshold)
        self._store, self._policy = store, policy
        self._following = threading.Lock()
        self.start_over()
        in_each_process(self._begin)

    def start_over(self) -> None:
        """Drop everything, as for a store that came back empty and numbers its verdicts anew."""
        with self._following:
            self._catalogue = Catalogue(self._store)
            self._known: Knowledge | None = None
            self._next: Knowledge | None = None

    def _begin(self) -> None:
        """A child that was forked during `catch_up` has half-learned state."""
        if self._following.locked():
            self._following = threading.Lock()
            self.start_over()

    def predict(
        self,
        asked: Asked,
        neighbours: Sequence[Neighbour],
        generation: int | None,
        viewer: Viewer,
        instructions: str = "",
    ) -> Prediction | None:
        """Predict from the nearest entries that the request may see. It changes nothing.

        `instructions` are the request's system prompt and tools, even where they suit. Pass the
        store's `generation` if the entry may be served, so that no erased verdict speaks for it.
        """
        if asked.vector is None or not neighbours:
            return None
        if len(neighbours) == self._policy.shortlist < NEAREST_ENTRIES:
            neighbours = self._store.nearest_curated(asked.vector, NEAREST_ENTRIES, viewer)
        known = self._known or Knowledge(self._policy, 0)
        pool, under = known.pool(asked.tenant), instructions or asked.instructions
        found, vectors = pool.examples.nearest(asked.vector, NEAREST_EXAMPLES)

        def fit(examples: list[Example | None], reliability: Reliability) -> Prediction:
            judged, faq, floor = (examples, vectors), self._catalogue, self._grey_floor
            return Prediction(asked, under, neighbours, judged, viewer, faq, reliability, floor)

        # A question's own verdict is no evidence for the next verdict on it.
        found = [each if each and each.key != asked.key else None for each in found]
        prediction = fit(found, pool.reliability)
        has_news = prediction.entry and generation not in (known.generation, None)
        if has_news and any(found) and self._store.erasures() != known.erasures:
            found = [each if each and self._is_stored(each) else None for each in found]
            return fit(found, (pool if any(found) else known.empty).reliability)
        return prediction

    def state(self, tenant: str, generation: int, now: float) -> tuple[Hashable | None, int]:
        """What this tenant's predictions rest on, or None if that is unread, and its verdicts.

        The first changes with the FAQ, and once an hour.
        """
        known, faq = self._known, self._catalogue.state(generation, now)
        if known is None or faq is None:
            return None, 0
        examples = known.pool(tenant).examples
        return (faq, id(examples), now // 3600), len(examples)

    def catch_up(self) -> None:
        """Take in the edits, erasures and verdicts since the last call, up to a slice of them."""
        with self._following:
            generation = self._catalogue.refresh()
            erasures = self._store.erasures()
            known = self._known or self._newest(erasures)
            if self._known and not (self._next or (known.whole and known.erasures == erasures)):
                self._next = Knowledge(self._policy, erasures)
            if self._next and self._read(self._next):
                self._known, self._next = self._next, None
            else:
                self._read(known)
                self._known = known
            if self._known.erasures == erasures:
                self._known.generation = generation

    def _newest(self, erasures: int) -> Knowledge:
        """Empty knowledge that will read only the newest verdicts, so that it is ready soon."""
        skipped = self._store.verdicts_before(None, 1, SLICE_VERDICTS)
        return Knowledge(self._policy, erasures, skipped[0][0] if skipped else 0)

    def _read(self, known: Knowledge) -> bool:
        """Teach it the next slice of verdicts, and say whether that was the last."""
        for _ in range(0, SLICE_VERDICTS, _PAGE):
            rows = self._store.verdicts_after(known.position, _PAGE)
            if rows:
                known.learn(rows)
            if len(rows) < _PAGE:
                return True
        return False

    def _is_stored(self, example: Example) -> bool:
        verdict = self._store.verdict(example.key)
        return verdict is not None and verdict.decided_at == example.decided_at
