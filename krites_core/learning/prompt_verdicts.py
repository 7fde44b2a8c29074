"""Feeds the verdicts that were given under a system prompt to `Prompts`."""

import threading

from krites_core.forks import PerProcess
from krites_core.learning.prompts import Prompts
from krites_core.storage.store import Store

# Prompts that are in use are audited, so their verdicts are among the newest.
_READ_AT_START = 3_000
_PAGE = 1_000


class PromptVerdicts:
    """Follows the store, so that every process comes to know the same prompts."""

    _lock = PerProcess(threading.Lock)

    def __init__(self, store: Store, prompts: Prompts) -> None:
        self._store, self._prompts = store, prompts
        self._position = 0.0
        self._erasures: int | None = None

    def start_over(self) -> None:
        self._erasures = None

    def catch_up(self) -> None:
        with self._lock:
            erasures = self._store.erasures()
            if erasures != self._erasures:
                page = self._store.verdicts_before(None, _READ_AT_START)[::-1]
                self._prompts.start_over()
                self._position, self._erasures = 0, erasures
            else:
                page = self._store.verdicts_after(self._position, _PAGE)
            while page:
                self._position = page[-1][0]
                for _, verdict in page:
                    if verdict.asked.instructions:
                        self._prompts.learn(verdict)
                page = self._store.verdicts_after(self._position, _PAGE)
