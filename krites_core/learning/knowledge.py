"""All that has been learned from the verdicts up to some position, within one memory limit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from krites_core.learning.evidence import Evidence
from krites_core.learning.examples import Examples, example_of, teaches
from krites_core.learning.forecast import Forecast, Trial
from krites_core.policy import Policy
from krites_core.storage.records import Asked, StoredVerdict

MAX_PER_POOL = 10_000
"""Every lookup searches all of a pool's examples."""

_MAX_FLOATS = 50_000 * 384
_TRIMMED_SHARE = 0.9

_Lesson = tuple[int, StoredVerdict, Forecast | None]


@dataclass(slots=True)
class Pool:
    """What one tenant's verdicts have taught, or everyone's under `share_verdicts`."""

    examples: Examples = field(default_factory=Examples)
    evidence: Evidence = field(default_factory=Evidence)


EMPTY_POOL = Pool()


class Knowledge:
    """One thread teaches it, and any may read.

    position: of the last verdict learned. erasures: the store's count before the first was read.
    whole: no verdict was skipped to save time.
    generation: the store's latest at which no edit or erasure was still to be taken in.
    """

    def __init__(self, policy: Policy, erasures: int, position: int = 0) -> None:
        self.erasures, self.position, self.whole = erasures, position, position == 0
        self.generation: int | None = None
        self._policy = policy
        self._pools: dict[str, Pool] = {}
        self._size, self._room = 0, policy.verdict_capacity

    def pool(self, tenant: str) -> Pool:
        return self._pools.get(self._name(tenant), EMPTY_POOL)

    def learn(
        self,
        rows: Sequence[tuple[int, StoredVerdict]],
        foresee: Callable[[Asked], Forecast | None],
        foresee_from: int,
    ) -> None:
        """Take in verdicts, in the order written.

        Those from position `foresee_from` that came without a forecast get one from `foresee`.
        """
        waiting: list[_Lesson] = []
        for position, verdict in rows:
            pool, key = self.pool(verdict.asked.tenant), verdict.asked.key
            pool.examples.remove(key)
            pool.evidence.discard(key)
            if not teaches(verdict):
                continue
            forecast = Forecast.decode(verdict.forecast)
            if forecast is None and position >= foresee_from:
                self._add(waiting)
                waiting, forecast = [], foresee(verdict.asked)
            waiting.append((position, verdict, forecast))
        self._add(waiting)
        self.position = rows[-1][0]
        if self._size > self._room:
            self._make_room()

    def _name(self, tenant: str) -> str:
        return "" if self._policy.share_verdicts else tenant

    def _add(self, lessons: Sequence[_Lesson]) -> None:
        by_pool = defaultdict(list)
        for lesson in lessons:
            by_pool[self._name(lesson[1].asked.tenant)].append(lesson)
        for name, own in by_pool.items():
            pool = self._pools.get(name) or self._pools.setdefault(name, Pool())
            for position, verdict, forecast in own:
                if forecast and (trial := Trial.of(forecast, verdict)):
                    pool.evidence.record(verdict.asked.key, position, forecast, trial)
            pool.evidence.fit(self._policy.max_error or 0.0)
            vectors = np.array([verdict.asked.vector for _, verdict, _ in own], np.float32)
            pool.examples.add([example_of(*lesson) for lesson in own], vectors)
            self._size += len(own)
            self._room = min(self._room, _MAX_FLOATS // vectors.shape[1])
            if len(pool.examples) > MAX_PER_POOL:
                self._trim(name, int(MAX_PER_POOL * _TRIMMED_SHARE))

    def _make_room(self) -> None:
        """Trim the largest pools to one size, so that a busy tenant pushes out no quiet one."""
        sizes = {name: len(pool.examples) for name, pool in self._pools.items()}
        room, ordered = int(self._room * _TRIMMED_SHARE), sorted(sizes.values())
        below = zip(accumulate(ordered, initial=0), range(len(ordered), 0, -1), strict=False)
        fair = max((room - taken) // larger for taken, larger in below)
        for name, size in sizes.items():
            if size > fair and self._size > room:
                self._trim(name, fair)

    def _trim(self, name: str, size: int) -> None:
        pool = self._pools[name]
        self._size -= len(pool.examples)
        if not size:
            del self._pools[name]
            return
        pool.examples = pool.examples.trimmed(size)
        pool.evidence.keep_newest(size)
        self._size += len(pool.examples)
