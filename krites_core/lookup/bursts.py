"""Lets one model call answer a burst of one identical question, within a process."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from cachetools import TTLCache

from krites_core.forks import PerProcess
from krites_core.request import Request
from krites_core.types import Hit

WAIT_SECONDS = 30.0
_MAX_BURSTS = 10_000
# After a failed leader one waiter takes over. If that fails too the model is likely down, and
# taking turns would only line the callers up behind each other's timeouts.
_ELECTIONS = 2


@dataclass(slots=True)
class _Burst:
    thread: int
    task: object
    deadline: float
    answered: Future[bool] = field(default_factory=Future)

    def seconds_left(self, own_deadline: float) -> float:
        return max(min(self.deadline, own_deadline) - time.monotonic(), 0.0)

    @property
    def failed(self) -> bool:
        return self.answered.done() and not self.answered.result()


class Bursts:
    """Merges identical concurrent requests: the first calls the model, and the rest wait for it.

    The first is chosen before the lookup. Otherwise a caller could miss just before the answer is
    stored, and call the model again.
    """

    # Re-entrant, since the finaliser of an abandoned stream can land a burst at any point.
    _lock = PerProcess(threading.RLock)
    _bursts: PerProcess[TTLCache[tuple[str, ...], _Burst]] = PerProcess(
        lambda: TTLCache(_MAX_BURSTS, WAIT_SECONDS)
    )

    def lead_or_follow(self, request: Request, lookup: Callable[[bool], Hit | None]) -> Hit | None:
        """`lookup` is told whether the request has waited for another."""
        deadline = time.monotonic() + WAIT_SECONDS
        for election in range(_ELECTIONS):
            burst = self._join(request, None)
            if burst is None:
                return self._land_if_hit(request, lookup(election > 0))
            wait([burst.answered], burst.seconds_left(deadline))
            if not burst.failed:
                break
        return lookup(True)

    async def alead_or_follow(
        self, request: Request, lookup: Callable[[bool], Awaitable[Hit | None]]
    ) -> Hit | None:
        """Waiters hold no thread, or a burst would fill the pool that its leader needs."""
        deadline = time.monotonic() + WAIT_SECONDS
        for election in range(_ELECTIONS):
            burst = self._join(request, asyncio.current_task())
            if burst is None:
                try:
                    return self._land_if_hit(request, await lookup(election > 0))
                except asyncio.CancelledError:
                    self.land(request, answered=False)
                    raise
            landed = asyncio.wrap_future(burst.answered)
            await asyncio.wait([landed], timeout=burst.seconds_left(deadline))
            if not burst.failed:
                break
        return await lookup(True)

    def _land_if_hit(self, request: Request, hit: Hit | None) -> Hit | None:
        if hit:
            self.land(request, answered=True)
        return hit

    def _join(self, request: Request, task: object) -> _Burst | None:
        """The burst to wait for, or None if the caller now leads."""
        key, thread = _key(request), threading.get_ident()
        with self._lock:
            burst = self._bursts.get(key)
            if burst is None:
                self._bursts[key] = led = _Burst(thread, task, time.monotonic() + WAIT_SECONDS)
                # A running future cannot be cancelled, so one waiter's leaving spares the others.
                led.answered.set_running_or_notify_cancel()
                return None
        # Waiting for one's own call, or blocking the event loop that runs it, would never end.
        own = burst.task is task if task else burst.thread == thread
        return None if own else burst

    def land(self, request: Request, *, answered: bool) -> None:
        with self._lock:
            burst = self._bursts.pop(_key(request), None)
        if burst:
            burst.answered.set_result(answered)


def _key(request: Request) -> tuple[str, ...]:
    parts = request.question, request.scope, request.tenant, request.system_prompt, request.audience
    return tuple(map(str, parts))
