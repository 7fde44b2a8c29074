"""Lets one model call answer a burst of one identical question, within a process."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from cachetools import TTLCache

from krites_core.forks import ForkAware
from krites_core.request import Request
from krites_core.types import Hit

WAIT_SECONDS = 30.0
_MAX_FLIGHTS = 10_000
# After a failed leader one waiter takes over. If that fails too the model is likely down, and
# taking turns would only line the callers up behind each other's timeouts.
_ELECTIONS = 2


@dataclass(slots=True)
class _Flight:
    thread: int
    task: object
    deadline: float
    answered: Future[bool] = field(default_factory=Future)

    def seconds_left(self, own_deadline: float) -> float:
        return max(min(self.deadline, own_deadline) - time.monotonic(), 0.0)

    @property
    def failed(self) -> bool:
        return self.answered.done() and not self.answered.result()


class Bursts(ForkAware):
    """The lead is taken before the lookup, or a caller could miss just before the answer lands and
    take the lead just after."""

    def __init__(self) -> None:
        self.after_fork_in_child()
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        # Re-entrant, since the finaliser of an abandoned stream can land a flight at any point.
        self._lock = threading.RLock()
        self._flights: TTLCache[tuple[str, ...], _Flight] = TTLCache(_MAX_FLIGHTS, WAIT_SECONDS)

    def lead_or_follow(self, request: Request, lookup: Callable[[], Hit | None]) -> Hit | None:
        deadline = time.monotonic() + WAIT_SECONDS
        for _ in range(_ELECTIONS):
            flight = self._join(request, None)
            if flight is None:
                return self._land_if_hit(request, lookup())
            wait([flight.answered], flight.seconds_left(deadline))
            if not flight.failed:
                break
        return lookup()

    async def alead_or_follow(
        self, request: Request, lookup: Callable[[], Awaitable[Hit | None]]
    ) -> Hit | None:
        """Waiters hold no thread, or a burst would fill the pool that its leader needs."""
        deadline = time.monotonic() + WAIT_SECONDS
        for _ in range(_ELECTIONS):
            flight = self._join(request, asyncio.current_task())
            if flight is None:
                try:
                    return self._land_if_hit(request, await lookup())
                except asyncio.CancelledError:
                    self.land(request, answered=False)
                    raise
            landed = asyncio.wrap_future(flight.answered)
            await asyncio.wait([landed], timeout=flight.seconds_left(deadline))
            if not flight.failed:
                break
        return await lookup()

    def _land_if_hit(self, request: Request, hit: Hit | None) -> Hit | None:
        if hit:
            self.land(request, answered=True)
        return hit

    def _join(self, request: Request, task: object) -> _Flight | None:
        """The flight to wait for, or None if the caller now leads."""
        key, thread = _key(request), threading.get_ident()
        with self._lock:
            flight = self._flights.get(key)
            if flight is None:
                self._flights[key] = led = _Flight(thread, task, time.monotonic() + WAIT_SECONDS)
                # A running future cannot be cancelled, so one waiter's leaving spares the others.
                led.answered.set_running_or_notify_cancel()
                return None
        # Waiting for one's own call, or blocking the event loop that runs it, would never end.
        own = flight.task is task if task else flight.thread == thread
        return None if own else flight

    def land(self, request: Request, *, answered: bool) -> None:
        with self._lock:
            flight = self._flights.pop(_key(request), None)
        if flight:
            flight.answered.set_result(answered)


def _key(request: Request) -> tuple[str, ...]:
    return tuple(map(str, (request.question, request.scope, request.tenant, request.system_prompt)))
