"""When to call a failing judge again. Times here come from `steady`, never from the wall clock."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from krites_core.errors import JudgeError
from krites_core.judging.judges.failures import UnusableReplyError

_log = logging.getLogger("krites")

MAX_ATTEMPTS = 4
PARKED_SECONDS = 3_600.0
_MAX_DELAY_SECONDS = 30.0
_MAX_RETRY_AFTER_SECONDS = 300.0
_OUTAGE_ROUNDS = 12
_PAUSE_SECONDS = (5.0, 20.0, 60.0, 300.0, 900.0)
_MAX_HUNG_CALLS = 32
_STUCK = f"{_MAX_HUNG_CALLS} calls to the judge have not returned; give it a timeout, and restart"


def steady(clock: Callable[[], float]) -> Callable[[], float]:
    """A clock that never goes back: the system's monotonic one, or a given one's forward steps."""
    if clock is time.time:
        return time.monotonic
    last, elapsed, lock = clock(), 0.0, threading.Lock()

    def read() -> float:
        nonlocal last, elapsed
        with lock:
            now = clock()
            last, elapsed = now, elapsed + max(now - last, 0.0)
            return elapsed

    return read


def retry_delay(attempts: int) -> float:
    """How long one case waits after its nth failure."""
    return 0.25 * 2.0 ** (attempts - 1)


class Backoff:
    """Holds back all calls to a failing judge, so that an outage does not spend the day's limit.

    until: no call starts before this time.
    stuck: so many calls have never returned that no more threads are started.
    """

    def __init__(self) -> None:
        self.until = 0.0
        self.stuck = False
        self._lasting: str | None = None
        self._rounds = self._pauses = 0
        self._lock = threading.RLock()
        self._logged: str | None = None

    @property
    def pause(self) -> str | None:
        """The cause, while the judge fails in a way that someone has to mend."""
        return _STUCK if self.stuck else self._lasting

    @property
    def failing(self) -> bool:
        """Whether the judge has failed since it last replied."""
        return self._rounds > 0 or self.pause is not None

    @property
    def outage(self) -> bool:
        """Whether one call at a time is enough, to find out when the judge is back."""
        return self._rounds >= _OUTAGE_ROUNDS or self.pause is not None

    def replied(self) -> None:
        with self._changing():
            self._rounds, self._pauses, self._lasting = 0, 0, None

    def note_hung(self, calls: int) -> None:
        with self._changing():
            self.stuck = calls >= _MAX_HUNG_CALLS

    def failed(self, error: BaseException, attempts: int, started_at: float, now: float) -> None:
        """Take note of a failure. Only signs of an outage count, so bad cases slow no others.

        An unusable reply shows that the judge is up, and a retry's failure may be its case's fault.
        Calls that were under way together fail together, and count as one round.
        """
        with self._changing():
            new_round = started_at >= self.until
            if isinstance(error, JudgeError) and error.permanent:
                if new_round or not self._lasting:
                    self.until = now + _PAUSE_SECONDS[self._pauses]
                    self._pauses = min(self._pauses + 1, len(_PAUSE_SECONDS) - 1)
                self._lasting = str(error)
            elif isinstance(error, UnusableReplyError) or getattr(error, "usage", None):
                self.replied()
            elif new_round and (attempts == 1 or self.outage):
                self._rounds = min(self._rounds + 1, 100)
                self.until = now + min(0.03 * 1.5**self._rounds, _MAX_DELAY_SECONDS)
            if isinstance(error, JudgeError) and error.retry_after_seconds:
                asked = min(error.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS)
                self.until = max(self.until, now + asked)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Holds the lock for a change, and logs it if judging pauses or resumes."""
        with self._lock:
            yield
            cause, before, self._logged = self.pause, self._logged, self.pause
        if cause and cause != before:
            _log.warning("Krites: judging is paused, cases wait, and caching goes on: %s", cause)
        elif before and not cause:
            _log.warning("Krites: judging has resumed")
