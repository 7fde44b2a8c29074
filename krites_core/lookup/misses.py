"""Remembers each miss until it is answered, so that a late answer is not stored.

An answer is late if an edit, `clear` or `forget` came after its miss. It answers its caller's own
miss: that of the request that was begun, or the last on its question in the same thread or task.
Any other may answer any open miss, so it is judged by the oldest of those, and closes the newest.

Open misses are counted in the store. To spare a write for each, a cache keeps them in memory until
upkeep, once it has left a notice in the store that it does. A notice stands for a miss on anything.
"""

import secrets
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial

from cachetools import FIFOCache

from krites_core.forks import PerProcess
from krites_core.policy import Policy
from krites_core.request import OpenMisses, Request
from krites_core.storage.base import Transaction
from krites_core.storage.codec import encode
from krites_core.storage.contract import Record, RecordKey, lots
from krites_core.storage.records import Entry
from krites_core.storage.store import ANSWER_SECONDS, Store

_NOTICE_SECONDS = 30
"""A cache relies on its notice for this long, and the others heed it for twice as long."""
_MOST_OPEN, _MOST_OWN = 20_000, 32
_MISSED = "missed"
_NOTICES = RecordKey(_MISSED, "notices")

_Count = tuple[int, int, float]
"""A generation, its misses less their answers, and until when they are open."""

CALLERS_MISSES = ContextVar[OpenMisses]("krites_misses")


def next_misses() -> OpenMisses:
    """Where a `lookup` notes its miss. It is a copy, since a task inherits its parent's."""
    CALLERS_MISSES.set(misses := dict([*CALLERS_MISSES.get({}).items()][-_MOST_OWN:]))
    return misses


class Misses:
    _lock, _saving = PerProcess(threading.Lock), PerProcess(threading.Lock)
    _name = PerProcess(partial(secrets.token_hex, 8))
    _unsaved = PerProcess(lambda: FIFOCache[str, list[_Count]](_MOST_OPEN))
    _notice: PerProcess[tuple[int, float] | None] = PerProcess(lambda: None)
    """The generation whose misses may wait in memory, and until when."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.saves_at_once = False
        """For a server, whose updates often come to another worker."""

    def note(self, request: Request, key: str, generation: int, now: float) -> None:
        request.missed_at[:] = [generation]
        if self._store.backend.read_only:
            return
        request.open_misses[self._name, key] = miss = generation, 1, now + ANSWER_SECONDS
        self._add(key, [miss], now)
        if request.plain and self.saves_at_once:
            self._save(self._notice, now)
        elif not ((notice := self._notice) and notice[0] == generation and now < notice[1]):
            self._save((generation, now + _NOTICE_SECONDS), now)

    def answer(
        self, request: Request, entry: Entry, policy: Policy, now: float, *, unless: str
    ) -> bool:
        """`Store.put_entry`, unless the answer is late."""
        key, store = entry.asked.key, self._store

        def anybodys(step: Transaction) -> int:
            unsaved = self._add(key, [], now)
            found = step.read(at := RecordKey(_MISSED, key), _NOTICES, likely_there=True)
            saved, notices = self._saved(found.get(at)), self._notices(found.get(_NOTICES), now)
            seen = [each for each in _summed(saved + unsaved, now) if each[1] > 0]
            unseen = sorted((store.era + at, 1, until) for at, until in notices.values())[:1]
            for generation, _, until in (seen or unseen)[-1:]:
                self._write(step, key, [*saved, (generation, -1, until)], now)
            oldest = seen[0][0] if seen else store.unasked_since(request.tenant, now)
            return min([oldest, *(each[0] for each in unseen)])

        own = request.open_misses.pop((self._name, key), None)
        since = request.missed_at[0] if request.missed_at else None
        if own and now < own[2]:
            self._add(key, [(since := own[0], -1, own[2])], now)
        return store.put_entry(entry, policy, now, unless=unless, since=since or anybodys)

    def flush(self, now: float, *, closing: bool = False) -> None:
        """Save the misses in memory, and withdraw a notice that an edit has outdated."""
        notice = self._notice
        if notice and (closing or now >= notice[1] or notice[0] != self._store.generation()):
            self._save(None, now)
        elif self._unsaved:
            self._save(notice, now)

    def _save(self, notice: tuple[int, float] | None, now: float) -> None:
        def save(lot: list[tuple[str, list[_Count]]], step: Transaction) -> None:
            found = step.read(*(RecordKey(_MISSED, key) for key, _ in lot))
            for key, counts in lot:
                saved = self._saved(found.get(RecordKey(_MISSED, key)))
                self._write(step, key, saved + counts, now)

        def announce(step: Transaction) -> None:
            notices = self._notices(step.get(_NOTICES), now)
            if notice:
                notices[self._name] = notice[0] - self._store.era, notice[1] + _NOTICE_SECONDS
            step.puts.append(Record(_NOTICES, encode(notices)))

        transact = partial(self._store.transact, patient=False, durable=False, journal=False)
        with self._saving:
            with self._lock:
                if is_news := notice != self._notice:
                    self._notice = None
                unsaved = list(self._unsaved.items())
            for lot in lots(unsaved):
                transact(partial(save, lot), likely_new=True)
                for key, counts in lot:
                    self._add(key, [(at, -count, until) for at, count, until in counts], now)
                self._store.grew(_MISSED, _MOST_OPEN, len(lot))
            if is_news:
                transact(announce)
                self._notice = notice

    def _add(self, key: str, counts: list[_Count], now: float) -> list[_Count]:
        with self._lock:
            if total := _summed(self._unsaved.pop(key, []) + counts, now):
                self._unsaved[key] = total
            return total

    # A generation means nothing to another process, so the store has positions in the journal.

    def _saved(self, record: Record | None) -> list[_Count]:
        stored = self._store.decoded(list, record) or ()
        return [(self._store.era + at, count, until) for at, count, until in stored]

    def _write(self, step: Transaction, key: str, counts: list[_Count], now: float) -> None:
        if total := _summed(counts, now):
            body = encode([(at - self._store.era, count, until) for at, count, until in total])
            until = max(until for _, _, until in total)
            step.puts.append(Record(RecordKey(_MISSED, key), body, expires_at=until))
        else:
            step.deletes.append(RecordKey(_MISSED, key))

    def _notices(self, record: Record | None, now: float) -> dict[str, tuple[int, float]]:
        """The other caches'."""
        stored = self._store.decoded(dict, record) or {}
        return {name: at for name, at in stored.items() if name != self._name and now < at[1]}


def _summed(counts: Iterable[_Count], now: float) -> list[_Count]:
    """One for each generation that has any left, oldest first."""
    total: dict[int, _Count] = {}
    for at, count, until in counts:
        if now < until:
            _, others, latest = total.get(at, (at, 0, until))
            total[at] = at, count + others, max(until, latest)
    return sorted(each for each in total.values() if each[1])
