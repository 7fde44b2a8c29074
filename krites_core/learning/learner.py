"""Follows the store's verdicts, and says when a curated answer may be served without one.

All state is derived from the store, by one thread at a time in `catch_up`, so it survives a
restart and follows other processes. It may lag by a second, which is why `guess` asks the store
before it serves. Each tenant has its own examples and evidence.
"""

import random
import threading
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from krites_core.forks import ForkAware
from krites_core.learning.catalogue import Catalogue, read_catalogue
from krites_core.learning.evidence import WINDOW_VERDICTS, Evidence
from krites_core.learning.examples import MAX_PER_TENANT, Example, Examples, room_for
from krites_core.learning.prediction import Prediction
from krites_core.policy import Policy
from krites_core.records import Asked, Neighbour, revision
from krites_core.stores.base import Store
from krites_core.types import Curated, Vector

_EXAMPLES_PER_PREDICTION = 48
_SUGGESTIONS = 2
_PAGE = 1_000
_WITNESSES = 5


@dataclass(frozen=True, slots=True)
class Guess:
    """An entry to serve, and the similarity of its nearest wording."""

    entry: Curated
    similarity: float


class Learner(ForkAware):
    """For a policy with `max_error`. Its methods raise what the store raises."""

    def __init__(self, store: Store, policy: Policy) -> None:
        assert policy.max_error is not None
        self.floor = policy.grey_floor / 2
        """The grey floor while learning: verdicts can reach an entry from far off its wording."""
        self._store, self._policy, self._max_error = store, policy, policy.max_error
        # Seeded, so that a replay repeats. A fixed stride could fall in step with the traffic.
        self._random = random.Random(0)
        self._following = threading.Lock()
        self.start_over()
        self.watch_forks()

    def start_over(self) -> None:
        """Drop everything, as for a store that came back empty and numbers its verdicts anew."""
        with self._following:
            self._loaded = False
            self._evidence: dict[str, Evidence] = {}
            self._examples = Examples()
            self._catalogue: Catalogue = {}
            self._generation: int | None = None
            self._position = self._erasures = 0

    def after_fork_in_child(self) -> None:
        self._random.seed()
        if self._following.locked():
            self._following = threading.Lock()
            self.start_over()

    def guess(self, asked: Asked, neighbours: Sequence[Neighbour], now: float) -> Guess | None:
        """The entry that may be served, if any. It changes nothing."""
        evidence, vector = self._evidence.get(asked.tenant), asked.vector
        if not (self._loaded and evidence and evidence.is_open(now)) or vector is None:
            return None
        # Questions under the floor are not judged, so no trial speaks for them.
        if not neighbours or neighbours[0].similarity < self.floor:
            return None
        catalogue = self._catalogue
        prediction = self._predict(asked.tenant, vector, neighbours, catalogue)
        best = next(iter(prediction.ranking()), None)
        if best is None or not evidence.supports(best, prediction.margin(best)):
            return None
        entry, listing = self._store.curated([best]).get(best), catalogue[best]
        if not entry or revision(entry) != listing.revision:
            return None
        if self._store.erasures() != self._erasures and self._is_forgotten(asked.tenant):
            return None
        cosines = (float(wording @ vector) for wording in listing.vectors.values())
        return Guess(entry, min(max(cosines, default=0.0), 1.0))

    def served(self, asked: Asked, guess: Guess, now: float) -> bool:
        """Note that a guess was served, and say whether the judge should audit it."""
        evidence = self._evidence.get(asked.tenant)
        if evidence is None:
            return False
        evidence.spend()
        return self._random.random() < evidence.audit_share

    def suggest(self, asked: Asked) -> list[str]:
        """Curated ids that belong on this question's shortlist, likeliest first."""
        if asked.vector is None or asked.tenant not in self._evidence:
            return []
        # The nearest entry keeps its place, since it is what puts the case in the grey zone.
        count = min(_SUGGESTIONS, self._policy.shortlist - 1)
        return self._predict_offline(asked.tenant, asked.vector).ranking()[:count]

    def catch_up(self, now: float) -> None:
        """Take in the edits, erasures and verdicts since the last call. Blocks until done."""
        with self._following:
            pending = self._read_verdicts()
            generation = self._store.generation()
            if generation != self._generation:
                self._catalogue = read_catalogue(self._store, self._catalogue)
                self._generation = generation
            left = Counter(example.tenant for example in pending)
            while pending:
                example = pending.popleft()
                if left[example.tenant] <= MAX_PER_TENANT:
                    self._learn(example, with_trial=left[example.tenant] <= WINDOW_VERDICTS)
                left[example.tenant] -= 1
            self._loaded = True

    def _read_verdicts(self) -> deque[Example]:
        """The new examples, none of them from before a `forget` of its tenant."""
        while True:
            pending: deque[Example] = deque()
            position = self._position
            while page := self._store.verdicts_after(position, _PAGE):
                position = page[-1][0]
                pending.extend(filter(None, (Example.of(*row) for row in page)))
                while pending and len(pending) > self._room(pending[0]):
                    pending.popleft()
                if len(page) < _PAGE:
                    break
            erasures = self._store.erasures()
            if erasures == self._erasures:
                if not pending:
                    self._position = position
                return pending
            for tenant in filter(self._is_forgotten, list(self._evidence)):
                del self._evidence[tenant]
                for example in self._examples.newest(tenant):
                    self._examples.remove(tenant, example.key)
            self._erasures = erasures

    def _is_forgotten(self, tenant: str) -> bool:
        """The store keeps no name of a forgotten tenant, but its verdicts are missing."""
        for example in self._examples.newest(tenant, _WITNESSES):
            ruling = self._store.verdict(example.key)
            if ruling and ruling.decided_at == example.decided_at:
                return False
        return True

    def _room(self, example: Example) -> int:
        return room_for(example, self._policy.verdict_capacity)

    def _learn(self, example: Example, *, with_trial: bool) -> None:
        tenant = example.tenant
        if tenant not in self._evidence:
            self._evidence[tenant] = Evidence(self._max_error)
        self._examples.remove(tenant, example.key)
        self._evidence[tenant].count_verdict()
        if with_trial:
            self._try(example, self._evidence[tenant])
        self._examples.add(example)
        self._position = example.position
        crowded = self._examples.count(tenant) > MAX_PER_TENANT
        if crowded or len(self._examples) > self._room(example):
            oldest = self._examples.oldest(tenant if crowded else None)
            self._examples.remove(oldest.tenant, oldest.key)
            if left := self._examples.count(oldest.tenant):
                self._evidence[oldest.tenant].keep_latest(left)
            else:
                del self._evidence[oldest.tenant]

    def _try(self, example: Example, evidence: Evidence) -> None:
        prediction = self._predict_offline(example.tenant, example.vector)
        entry = example.audits or next(iter(prediction.ranking()), None)
        # A judge that chose no other entry and never saw this one has not ruled on it.
        if entry and (example.match not in (None, entry) or prediction.weighed(example, entry)):
            evidence.record(
                entry,
                prediction.margin(entry),
                example.match != entry,
                audit=example.audits is not None,
                position=example.position,
                at=example.decided_at,
            )

    def _predict_offline(self, tenant: str, vector: Vector) -> Prediction:
        neighbours = self._store.nearest_curated(vector, self._policy.shortlist)
        return self._predict(tenant, vector, neighbours, self._catalogue)

    def _predict(
        self, tenant: str, vector: Vector, neighbours: Sequence[Neighbour], catalogue: Catalogue
    ) -> Prediction:
        evidence = self._evidence.get(tenant)
        return Prediction(
            vector,
            self._examples.nearest(tenant, vector, _EXAMPLES_PER_PREDICTION),
            neighbours[: self._policy.shortlist],
            catalogue,
            evidence.distrusted if evidence else {},
        )
