"""Remembers each miss until it is answered, so that a late answer is not stored.

An answer is late if an edit, `clear` or `forget` came after its miss. An adapter finishes the
request that it began, which knows when it missed. `update` only names the question, in any process,
so it may answer any open miss on it. It is judged by the oldest of those, and closes the newest.

Open misses are kept in the store. To spare a write for each, a cache may keep them in memory until
upkeep, once it has left a notice in the store that it does. An answer that finds no open miss is
judged by the other caches' notices.
"""

import secrets
import threading
from collections.abc import Iterable, Mapping
from functools import partial

from cachetools import FIFOCache

from krites_core.forks import PerProcess
from krites_core.policy import Policy
from krites_core.request import Request
from krites_core.storage.base import Transaction
from krites_core.storage.codec import encode
from krites_core.storage.contract import Record, RecordKey, lots
from krites_core.storage.records import Entry
from krites_core.storage.store import Store

ANSWER_SECONDS = 900
"""No model takes this long, so a miss is open for no longer."""
_NOTICE_SECONDS = 30
"""A cache relies on its notice for this long, and the others heed it for twice as long."""
_MOST_OPEN = 20_000
_MISSED = "missed"
_NOTICES = RecordKey(_MISSED, "notices")

_Open = tuple[int, int, float]
"""A generation, how many misses at it are open, and until when. A count below 0 is an answer that
came before its miss was saved."""


class Misses:
    _lock, _saving = PerProcess(threading.Lock), PerProcess(threading.Lock)
    _name = PerProcess(partial(secrets.token_hex, 8))
    _open = PerProcess(lambda: FIFOCache[str, list[_Open]](_MOST_OPEN))
    _unsaved = PerProcess(set[str])
    """The keys in `_open` that another process may answer."""
    _notice: PerProcess[tuple[int, float] | None] = PerProcess(lambda: None)
    """The generation whose misses may wait in memory, and until when."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.saves_at_once = False
        """For a server, whose answers often come to another worker."""

    def note(self, request: Request, key: str, generation: int, now: float) -> None:
        request.missed_at[:] = [generation]
        with self._lock:
            self._add(key, [(generation, 1, now + ANSWER_SECONDS)], now)
            if not request.plain or self._store.backend.read_only:
                return
            self._unsaved.add(key)
            if self._notice and self._notice[0] == generation and now < self._notice[1]:
                return
        self._save(None if self.saves_at_once else (generation, now + _NOTICE_SECONDS), now)

    def answer(
        self, request: Request, entry: Entry, policy: Policy, now: float, *, unless: str
    ) -> bool:
        """`Store.put_entry`, unless the answer is late."""
        key = entry.asked.key
        with self._lock:
            own = _summed(self._open.get(key, ()), now)
            self._add(key, _closing(own), now)

        def since(step: Transaction) -> int | None:
            if request.missed_at:
                return request.missed_at[0]
            if oldest := _oldest(own):
                saved = self._saved(step.read(RecordKey(_MISSED, key)), key, now)
                return min(oldest, _oldest(saved) or oldest)
            found = step.read(RecordKey(_MISSED, key), _NOTICES, likely_there=True)
            saved = self._saved(found, key, now)
            notices = self._notices(found, now).values()
            unseen = [(self._store.era + at, 1, until) for at, until in notices]
            answered = saved if _oldest(saved) else sorted(unseen)[:1]
            if answered:
                self._write(step, key, saved + _closing(answered), now)
            return _oldest(answered)

        return self._store.put_entry(entry, policy, now, unless=unless, since=since)

    def flush(self, now: float, *, closing: bool = False) -> None:
        """Save the misses in memory, and withdraw a notice that an edit has outdated."""
        notice = self._notice
        if notice and (closing or now >= notice[1] or notice[0] != self._store.generation()):
            self._save(None, now)
        elif self._unsaved:
            self._save(notice, now)

    def _save(self, notice: tuple[int, float] | None, now: float) -> None:
        def save(lot: list[tuple[str, list[_Open]]], step: Transaction) -> None:
            found = step.read(*(RecordKey(_MISSED, key) for key, _ in lot))
            for key, misses in lot:
                self._write(step, key, self._saved(found, key, now) + misses, now)

        def announce(step: Transaction) -> None:
            notices = self._notices(step.read(_NOTICES), now)
            if notice:
                notices[self._name] = notice[0] - self._store.era, notice[1] + _NOTICE_SECONDS
            step.puts.append(Record(_NOTICES, encode(notices)))

        transact = partial(self._store.transact, patient=False, durable=False, journal=False)
        with self._saving:
            with self._lock:
                if is_news := notice != self._notice:
                    self._notice = None
                unsaved = [(key, self._open[key]) for key in self._unsaved if key in self._open]
                self._unsaved.intersection_update(key for key, _ in unsaved)
            for lot in lots(unsaved):
                transact(partial(save, lot), likely_new=True)
                with self._lock:
                    for key, misses in lot:
                        self._add(key, [(at, -count, until) for at, count, until in misses], now)
                self._store.grew(_MISSED, _MOST_OPEN, len(lot))
            if is_news:
                transact(announce)
                self._notice = notice

    def _add(self, key: str, misses: list[_Open], now: float) -> None:
        if total := _summed([*self._open.get(key, ()), *misses], now):
            self._open[key] = total
        elif self._open.pop(key, None):
            self._unsaved.discard(key)

    # A generation means nothing to another process, so the store has positions in the journal.

    def _saved(self, found: Mapping[RecordKey, Record], key: str, now: float) -> list[_Open]:
        stored = self._store.decoded(list, found.get(RecordKey(_MISSED, key))) or ()
        return _summed(((self._store.era + at, count, until) for at, count, until in stored), now)

    def _write(self, step: Transaction, key: str, misses: list[_Open], now: float) -> None:
        if total := _summed(misses, now):
            body = encode([(at - self._store.era, count, until) for at, count, until in total])
            until = max(until for _, _, until in total)
            step.puts.append(Record(RecordKey(_MISSED, key), body, expires_at=until))
        else:
            step.deletes.append(RecordKey(_MISSED, key))

    def _notices(
        self, found: Mapping[RecordKey, Record], now: float
    ) -> dict[str, tuple[int, float]]:
        """The other caches'."""
        stored = self._store.decoded(dict, found.get(_NOTICES)) or {}
        return {name: at for name, at in stored.items() if name != self._name and now < at[1]}


def _summed(misses: Iterable[_Open], now: float) -> list[_Open]:
    """One for each generation that has any left, oldest first."""
    total: dict[int, _Open] = {}
    for at, count, until in misses:
        if now < until:
            _, others, latest = total.get(at, (at, 0, until))
            total[at] = at, count + others, max(until, latest)
    return sorted(each for each in total.values() if each[1])


def _oldest(misses: list[_Open]) -> int | None:
    return next((at for at, count, _ in misses if count > 0), None)


def _closing(misses: list[_Open]) -> list[_Open]:
    """What closes the newest of these when it is added to them."""
    return [(at, -1, until) for at, count, until in misses if count > 0][-1:]
