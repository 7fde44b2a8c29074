"""The methods of `Krites` about the questions that got no curated answer."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from krites_core.audiences import as_audience
from krites_core.curation.grouping import group
from krites_core.curation.mining import SIMILARITY
from krites_core.facade.base import Facade
from krites_core.facade.explanation import Explanation, explain
from krites_core.lookup.unserved import CAPACITY, DISMISSED, MISS, Miss
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.storage import codec, layout
from krites_core.storage.contract import Backend, Record, RecordKey, lots, purge, walk
from krites_core.storage.records import Entry
from krites_core.types import Curated, Vector

# A list of over 1,000 gaps is slow to make, so it is reused for 30 times as long as that took.
_FEW, _REUSE = 1_000, 30


@dataclass(slots=True)
class Gap:
    """A question that got no curated answer, from one audience and any number of tenants."""

    id: str
    asks: int = 0
    dismissed: bool = False
    vector: Vector | None = field(default=None, repr=False)
    misses: list[tuple[RecordKey, Miss]] = field(default_factory=list, repr=False)

    @property
    def latest(self) -> Miss:
        return self.misses[-1][1]

    @property
    def question(self) -> str:
        return self.latest.question

    @property
    def audience(self) -> dict[str, list[str]]:
        return as_audience(self.latest.audience)


class Unanswered(Facade):
    def gaps(self, text: str = "", *, dismissed: bool = False) -> list[list[Gap]]:
        """Groups of similar questions that hold the words of `text`, the most asked first.

        With thousands of questions, the list may be a few seconds old; `gaps_by_id` is always
        current. A question may have an answer by now, which `why_unanswered` checks.
        """
        runtime, words = self._ready, text.casefold().split()
        runtime.flush_if_possible()
        groups = (
            [
                gap
                for gap in gaps
                if gap.dismissed == dismissed
                and (not words or all(word in gap.question.casefold() for word in words))
            ]
            for gaps in self._gap_list.groups(runtime)
        )
        return sorted(filter(None, groups), key=lambda gaps: -sum(gap.asks for gap in gaps))

    def has_gaps(self) -> bool:
        """Whether `gaps` may have any. It is much quicker."""
        backend = self._ready.store.backend
        return backend.count(MISS) > backend.count(MISS, tag=DISMISSED)

    def gaps_by_id(self, ids: Iterable[str]) -> list[Gap]:
        backend = self._ready.store.backend
        found = (record for at in dict.fromkeys(ids) for record in walk(backend, MISS, tag=at))
        return [
            *_merged((at, codec.decode(Miss, at.body), None) for at in found if at.body).values()
        ]

    def why_unanswered(self, gap: Gap) -> Explanation | None:
        """Explain why a question would still get no curated answer.

        If it would get one now, this deletes the gap and returns None. A gap whose answer was
        withheld stays until a real call is served, since the call itself was the obstacle.
        """
        runtime, backend = self._ready, self._ready.store.backend

        def ask(tenant: str) -> Explanation:
            request = Request(
                gap.question, "", tenant, audience=gap.audience, reuse_generated=False
            )
            return explain(runtime, request, warm=True)

        for key, miss in reversed(gap.misses):
            found = ask(miss.tenant)
            if miss.withheld or not found.hit:
                gap.misses = gap.misses[: gap.misses.index((key, miss)) + 1]
                return found
            if len(gap.misses) > 1 and ask("").hit:
                break
            backend.commit(delete=[key], journal=False, patient=True)
        purge(backend, MISS, tag=gap.id, journal=False)
        return None

    def nearest_to(self, gap: Gap) -> tuple[Curated, float] | None:
        """The nearest entry and its similarity, even if it is a draft or for another audience."""
        vector = self._ready.reader.vector_of(gap.question)
        found = [] if vector is None else self._runtime.store.nearest_curated(vector, 1)
        return (found[0].entry, found[0].similarity) if found else None

    def generated_for(self, gaps: Sequence[Gap]) -> str:
        """The model's answer to the first of these that still has one, or ""."""
        runtime = self._ready
        keys = [RecordKey(layout.ENTRY, gap.latest.generated) for gap in gaps]
        records = runtime.store.backend.read(keys, patient=True).records
        for record in filter(None, map(records.get, keys)):
            if record.body and runtime.clock() < (record.expires_at or float("inf")):
                return codec.decode(Entry, record.body).answer
        return ""

    def dismiss(self, gap_id: str, *, dismissed: bool = True) -> None:
        """Keep a question out of `gaps`, even if it is asked again, or bring it back."""
        backend, tags = self._ready.store.backend, (gap_id, DISMISSED) if dismissed else (gap_id,)
        while todo := [at for at in walk(backend, MISS, tag=gap_id) if at.tags != tags and at.body]:
            for lot in lots(todo):
                put, seen = (
                    [at._replace(tags=tags) for at in lot],
                    {at.key: at.version for at in lot},
                )
                backend.commit(put, expect=seen, journal=False, patient=True)
        self._gap_list.listed_until = 0.0

    @cached_property
    def _gap_list(self) -> "_GapList":
        return _GapList()


_Read = tuple[int, Miss, Vector | None]


class _GapList:
    """The grouped gaps, cached. Each record is decoded once, and a long list is rebuilt seldom."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read: dict[RecordKey, _Read] = {}
        self._leaders: dict[str, str] = {}
        self._groups: list[list[Gap]] = []
        self.listed_until = self._grouped_until = 0.0
        self._erasures = 0

    def groups(self, runtime: Runtime) -> list[list[Gap]]:
        with self._lock:
            started, erasures = time.monotonic(), runtime.store.erasures()
            if started < self.listed_until and erasures == self._erasures:
                return self._groups
            records = runtime.store.backend.scan(MISS, limit=2 * CAPACITY, bodies=False)
            listing = time.monotonic() - started
            self._catch_up(runtime.store.backend, records, runtime.embedding.embedder.id)
            gaps = _merged((at, *self._read[at.key][1:]) for at in records if at.key in self._read)
            self.listed_until, self._erasures = _good_until(len(records), listing), erasures
            self._regroup([gap for gap in gaps.values() if gap.vector is not None])
            groups = defaultdict(list)
            for gap in sorted(gaps.values(), key=lambda gap: (-gap.asks, gap.question)):
                groups[self._leaders.get(gap.id, gap.id)].append(gap)
            self._groups = list(groups.values())
            return self._groups

    def _catch_up(self, backend: Backend, records: list[Record], embedder: str) -> None:
        known = ((at, self._read.get(at.key)) for at in records)
        self._read = {at.key: read for at, read in known if read and read[0] == at.version}
        for lot in lots(at.key for at in records if at.key not in self._read):
            for record in backend.read(lot, patient=True).records.values():
                if record.body:
                    miss = codec.decode(Miss, record.body)
                    raw = record.vector if miss.embedder == embedder else None
                    self._read[record.key] = (
                        record.version,
                        miss,
                        codec.unpack(raw) if raw else None,
                    )

    def _regroup(self, gaps: list[Gap]) -> None:
        started = time.monotonic()
        if started < self._grouped_until or all(gap.id in self._leaders for gap in gaps):
            return
        gaps.sort(key=lambda gap: gap.id)
        found = group(np.array([gap.vector for gap in gaps]), SIMILARITY)
        self._leaders = {gaps[at].id: gaps[rows[0]].id for rows in found for at in rows}
        self._grouped_until = _good_until(len(gaps), time.monotonic() - started)


def _good_until(size: int, took_seconds: float) -> float:
    return time.monotonic() + _REUSE * took_seconds if size > _FEW else 0.0


def _merged(read: Iterable[tuple[Record, Miss, Vector | None]]) -> dict[str, Gap]:
    gaps: dict[str, Gap] = {}
    for record, miss, vector in read:
        gap = gaps.get(record.tags[0]) or gaps.setdefault(record.tags[0], Gap(record.tags[0]))
        gap.asks += record.uses
        gap.dismissed |= DISMISSED in record.tags
        gap.vector = gap.vector if vector is None else vector
        gap.misses.append((record.key, miss))
    return gaps
