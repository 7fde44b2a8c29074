"""All that has been learned from the verdicts up to some position, within one memory limit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from krites_core.learning.evidence import Evidence
from krites_core.learning.examples import Examples, example_of, packed, teaches
from krites_core.learning.forecast import Forecast, Trial
from krites_core.policy import Policy
from krites_core.records import Asked, StoredVerdict

MAX_PER_POOL = 20_000
_MAX_FLOATS = 50_000 * 384
_TRIMMED_SHARE = 0.95
_NO_EVIDENCE = Evidence()

Row = tuple[int, StoredVerdict]
_Lesson = tuple[int, StoredVerdict, Forecast | None]


class Knowledge:
    """One thread teaches it, and any may read.

    position: of the last verdict learned. erasures: the store's count before the first was read.
    whole: no verdict was skipped to save time.
    """

    def __init__(self, policy: Policy, erasures: int, position: int = 0) -> None:
        self.erasures, self.position, self.whole = erasures, position, position == 0
        self.examples = Examples()
        self._policy = policy
        self._room = policy.verdict_capacity
        self._evidence: dict[str, Evidence] = {}

    def pool(self, tenant: str) -> str:
        return "" if self._policy.share_verdicts else tenant

    def evidence(self, pool: str) -> Evidence:
        return self._evidence.get(pool, _NO_EVIDENCE)

    def learn(
        self, rows: Sequence[Row], foresee: Callable[[Asked], Forecast | None], foresee_from: int
    ) -> None:
        """Take in verdicts, in the order written.

        Those from position `foresee_from` that came without a forecast get one from `foresee`.
        """
        waiting: list[_Lesson] = []
        for position, verdict in rows:
            pool, key = self.pool(verdict.asked.tenant), verdict.asked.key
            self.examples.remove(pool, key)
            self.evidence(pool).discard(key)
            if not teaches(verdict):
                continue
            forecast = Forecast.decode(verdict.forecast)
            if forecast is None and position >= foresee_from:
                self._add(waiting)
                waiting, forecast = [], foresee(verdict.asked)
            waiting.append((position, verdict, forecast))
        self._add(waiting)
        self.position = rows[-1][0]
        if len(self.examples) > self._room:
            self._make_room()

    def _add(self, lessons: Sequence[_Lesson]) -> None:
        by_pool = defaultdict(list)
        for lesson in lessons:
            by_pool[self.pool(lesson[1].asked.tenant)].append(lesson)
        for pool, own in by_pool.items():
            evidence = self._evidence.get(pool) or self._evidence.setdefault(pool, Evidence())
            for position, verdict, forecast in own:
                if forecast and (trial := Trial.of(forecast, verdict)):
                    evidence.record(verdict.asked.key, position, forecast, trial)
            vectors = np.array([verdict.asked.vector for _, verdict, _ in own], np.float32)
            examples = [
                example_of(*each, row) for each, row in zip(own, packed(vectors), strict=True)
            ]
            self.examples.add(pool, examples, vectors)
            self._room = min(self._room, _MAX_FLOATS // vectors.shape[1])
            self._trim(pool, MAX_PER_POOL)
            evidence.fit(self._policy.max_error or 0.0)

    def _make_room(self) -> None:
        """Trim the largest pools to one size, so that a busy tenant pushes out no quiet one."""
        sizes, room = self.examples.sizes(), int(self._room * _TRIMMED_SHARE)
        ordered = sorted(sizes.values())
        below = zip(accumulate(ordered, initial=0), range(len(ordered), 0, -1), strict=False)
        fair = max((room - taken) // larger for taken, larger in below)
        for pool, size in sizes.items():
            if size > fair and len(self.examples) > room:
                self._trim(pool, fair)

    def _trim(self, pool: str, size: int) -> None:
        for key in self.examples.trim(pool, size):
            self._evidence[pool].discard(key)
        if not size:
            del self._evidence[pool]
