"""All that has been learned from the verdicts up to some position, within one memory limit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from krites_core.learning.examples import Examples, example_of
from krites_core.learning.forecast import Trial
from krites_core.learning.reliability import Reliability
from krites_core.policy import Policy
from krites_core.storage.records import StoredVerdict

_MAX_PER_POOL = 10_000
_MAX_FLOATS = 50_000 * 384
_TRIMMED_SHARE = 0.9


@dataclass(slots=True)
class Pool:
    """What one tenant's verdicts have taught, or everyone's under `share_verdicts`."""

    reliability: Reliability
    examples: Examples = field(default_factory=Examples)


class Knowledge:
    """One thread teaches it, and any may read.

    position: of the last verdict learned. erasures: the store's count before the first was read.
    whole: no verdict was skipped to save time.
    generation: the store's latest at which no edit or erasure was still to be taken in.
    """

    def __init__(self, policy: Policy, erasures: int, position: float = 0) -> None:
        self.erasures, self.position, self.whole = erasures, position, position == 0
        self.generation: int | None = None
        self._policy = policy
        self.empty = self._new_pool()
        self._pools: dict[str, Pool] = {}
        self._size, self._room = 0, policy.verdict_capacity

    def pool(self, tenant: str) -> Pool:
        return self._pools.get(self._name(tenant), self.empty)

    def learn(self, rows: Sequence[tuple[float, StoredVerdict]]) -> None:
        """Take in verdicts, in the order written."""
        by_pool: dict[str, dict[str, StoredVerdict]] = defaultdict(dict)
        for _, verdict in rows:
            pool, key = self.pool(verdict.asked.tenant), verdict.asked.key
            pool.examples.remove(key)
            pool.reliability.discard(key)
            if verdict.asked.vector is not None:
                by_pool[self._name(verdict.asked.tenant)][key] = verdict
        for name, own in by_pool.items():
            self._add(name, list(own.values()))
        self.position = rows[-1][0]
        if self._size > self._room:
            self._make_room()

    def _name(self, tenant: str) -> str:
        return "" if self._policy.share_verdicts else tenant

    def _new_pool(self) -> Pool:
        return Pool(Reliability(self._policy.max_error or 0.0))

    def _add(self, name: str, verdicts: Sequence[StoredVerdict]) -> None:
        pool = self._pools.get(name) or self._pools.setdefault(name, self._new_pool())
        for verdict in verdicts:
            if trial := Trial.of(verdict):
                pool.reliability.record(verdict.asked.key, trial)
        pool.reliability.fit()
        vectors = np.array([verdict.asked.vector for verdict in verdicts], np.float32)
        pool.examples.add(list(map(example_of, verdicts)), vectors)
        self._size += len(verdicts)
        self._room = min(self._room, _MAX_FLOATS // vectors.shape[1])
        if len(pool.examples) > _MAX_PER_POOL:
            self._trim(name, int(_MAX_PER_POOL * _TRIMMED_SHARE))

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
        pool.reliability.keep_newest(size)
        self._size += len(pool.examples)
