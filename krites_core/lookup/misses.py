"""Remembers when each miss happened, so that its answer is not stored after an erasure or edit."""

import threading

from cachetools import FIFOCache

from krites_core.forks import PerProcess
from krites_core.request import Request

_REMEMBERED = 20_000
# No model takes this long, so a later answer is not the answer to that miss.
_LONGEST_SECONDS = 900


class Misses:
    """An adapter finishes the request that it began. `update` only names the question, so it is
    taken to answer this thread's last miss on it, or else the last of any thread."""

    _lock = PerProcess(threading.Lock)
    _missed = PerProcess(lambda: FIFOCache[tuple[str, int], tuple[int, float]](_REMEMBERED))

    def note(self, request: Request, key: str, generation: int, now: float) -> None:
        request.missed_at[:] = [generation]
        with self._lock:
            self._missed[key, threading.get_ident()] = self._missed[key, 0] = generation, now

    def generation(self, request: Request, key: str, now: float) -> int | None:
        """The store's generation at the miss that this request answers, if there was one."""
        if request.missed_at:
            return request.missed_at[0]
        with self._lock:
            missed = self._missed.pop((key, threading.get_ident()), self._missed.get((key, 0)))
        return missed[0] if missed and now - missed[1] < _LONGEST_SECONDS else None
