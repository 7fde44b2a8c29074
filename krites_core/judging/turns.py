"""Spreads background work over requests, so that no request pays for several steps at once.

Both need the interpreter lock and the same cores. So while lookups are under way, one background
step starts for each that ends. All caches in a process share the interpreter, and so the turns.
"""

import threading

from krites_core.forks import PerProcess

# A lookup that lasts longer is waiting for a network, and leaves the interpreter free.
_LONGEST_WAIT_SECONDS = 0.03


class Turns:
    """A lookup runs inside it, as a context manager, and never waits for a step."""

    _changed = PerProcess(threading.Condition)
    _lookups, _open = PerProcess(int), PerProcess(bool)

    def __init__(self, longest_wait_seconds: float = _LONGEST_WAIT_SECONDS) -> None:
        self._longest_wait_seconds = longest_wait_seconds

    def __enter__(self) -> None:
        with self._changed:
            self._lookups += 1

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._lookups, self._open = max(self._lookups - 1, 0), True
            self._changed.notify()

    def wait(self) -> None:
        """Call this before a background step, while holding no lock."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._open or not self._lookups, self._longest_wait_seconds
            )
            self._open = False
            if not self._lookups:
                self._changed.notify()


turns = Turns()
