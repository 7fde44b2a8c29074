"""Races one model call against the judge, for `first_ask="race"`.

The call stays in its caller's thread or task. The race is decided once, at the last moment that
nothing has been shown: when the call ends, or a stream has its first text. An approval that has
come by then wins. Only a call that can be cancelled ends sooner, as soon as the approval comes.
"""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from krites_core.cache import Krites
from krites_core.request import Request
from krites_core.types import Hit


class RaceLostError(BaseException):
    """Ends a model call that the judge has beaten. A client's retries do not catch it."""


class Race:
    """One missed request's race. Make it after `begin`, or with None for no race."""

    def __init__(self, krites: Krites, request: Request | None) -> None:
        self._krites, self._request = krites, request
        self._verdict = krites.race(request) if request else None
        self._lock = threading.RLock()
        self.open = self._verdict is not None
        self.hit: Hit | None = None

    def close(self) -> None:
        """Leave the reply to the model, as when a tool starts, unless the judge has won already."""
        self._settle(None)

    def decide(self) -> Hit | None:
        """End the race now, and return the hit if the judge has won."""
        return self._settle(self._approval())

    def check(self, *, last: bool = False) -> Hit | None:
        """`decide` if an approval has come, or this is its `last` chance."""
        return self.decide() if last or self._approval() else self.hit

    @asynccontextmanager
    async def cancelling(self, *, cancel: bool) -> AsyncIterator[None]:
        """With `cancel`, an approval ends the block with `TimeoutError`, within its own task."""
        loop = asyncio.get_running_loop()

        def stop() -> None:
            if self.open and self.check():
                limit.reschedule(0)

        def judged(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(stop)

        async with asyncio.timeout(None) as limit:
            if cancel and self._verdict:
                self._verdict.add_done_callback(judged)
            yield

    def _approval(self) -> Hit | None:
        verdict = self._verdict
        return verdict.result() if self.open and verdict and verdict.done() else None

    def _settle(self, approval: Hit | None) -> Hit | None:
        with self._lock:
            if self.open and self._request:
                self.open = False
                if approval:
                    self.hit = self._krites.won(self._request, approval)
                else:
                    self._krites.lost(self._request)
        return self.hit
