"""Holds repeat asks in memory, so that a hit costs no write."""

import threading

from krites_core.forks import ForkAware

_MAX_KEYS = 100_000


class AskBuffer(ForkAware):
    """Counts by key, the latest last. Losing them in a crash only blurs an ordering."""

    _counts: dict[str, int]

    def __init__(self) -> None:
        self.after_fork_in_child()
        self.watch_forks()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, key: str) -> None:
        with self._lock:
            if key in self._counts or len(self._counts) < _MAX_KEYS:
                self._counts[key] = self._counts.pop(key, 0) + 1

    def take(self) -> dict[str, int]:
        with self._lock:
            counts, self._counts = self._counts, {}
        return counts

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self._counts = {}
