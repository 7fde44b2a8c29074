"""Remembers when each miss happened, so that its answer is not stored after an erasure or edit."""

import asyncio
import threading
from contextlib import suppress

from cachetools import FIFOCache

from krites_core.forks import PerProcess
from krites_core.request import Request
from krites_core.storage.store import ANSWER_SECONDS, Store

_REMEMBERED = 20_000


def caller() -> str:
    """Names the running task, or else this thread."""
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            return task.get_name()
    return str(threading.get_ident())


class Misses:
    """An adapter finishes the request that it began. `update` only names the question, so it is
    taken to answer its caller's last miss on it, or else anybody's last.

    A server keeps that last one in the store, since the answer may come to another process.
    """

    _lock = PerProcess(threading.Lock)
    _missed = PerProcess(lambda: FIFOCache[tuple[str, str], tuple[int, float]](_REMEMBERED))

    def __init__(self, store: Store) -> None:
        self._store = store

    def note(self, request: Request, key: str, generation: int, now: float) -> None:
        request.missed_at[:] = [generation]
        shared = request.caller and self._store.shares_requests
        with self._lock:
            for name in [request.caller] if shared else [request.caller, ""]:
                self._missed[key, name] = generation, now
        if shared:
            self._store.await_answer(key, generation, now)

    def generation(self, request: Request, key: str, now: float) -> int:
        """The store's generation at the miss that this request answers."""
        if request.missed_at:
            return request.missed_at[0]
        with self._lock:
            own = self._missed.pop((key, request.caller), None) if request.caller else None
            missed = own or self._missed.get((key, ""))
        if missed and now - missed[1] < ANSWER_SECONDS:
            return missed[0]
        return self._store.awaited_since(key, request.tenant, now)
