"""Races one model call against the judge, for `first_ask="race"`.

The call stays in its caller's thread or task. The race is decided once, at the last moment that
nothing has been shown: when the call ends, or a stream has its first text. An approval that has
come by then wins. Only a call that can be cancelled ends sooner, as soon as the approval comes.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import suppress
from typing import TypeVar

from krites_core.cache import Krites
from krites_core.request import Request
from krites_core.types import Hit

T = TypeVar("T")


class RaceLostError(BaseException):
    """Ends a model call that the judge has beaten. A client's retries do not catch it."""


class Race:
    """One missed request's race. Make it after `begin`, with None for a call that must not race.

    After `run`, `arun`, `stream` or `astream`, serve `hit` if there is one.
    """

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

    def check(self) -> Hit | None:
        """`decide` if an approval has come. Otherwise the race goes on."""
        return self.decide() if self._approval() else self.hit

    def run(self, ask: Callable[[], T]) -> T | None:
        """The result of `ask`, or None if the judge won before there was one."""
        try:
            return None if self.check() else ask()
        except (Exception, RaceLostError):
            if not self.decide():
                raise
            return None
        except BaseException:
            self.close()
            raise
        finally:
            self.decide()

    async def arun(self, ask: Callable[[], Awaitable[T]], *, cancel: bool = True) -> T | None:
        loop, running = asyncio.get_running_loop(), True

        def stop() -> None:
            if running and self.check():
                limit.reschedule(0)

        def judged(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(stop)

        try:
            # The call stays in the caller's task. A timeout is how a task cancels part of itself.
            async with asyncio.timeout(None) as limit:
                if cancel and self._verdict:
                    self._verdict.add_done_callback(judged)
                return None if self.check() else await ask()
        except (Exception, RaceLostError):
            if not self.decide():
                raise
            return None
        except BaseException:
            self.close()
            raise
        finally:
            running = False
            self.decide()

    def stream(
        self, ask: Callable[[], Iterator[T]], is_text: Callable[[T], bool]
    ) -> Generator[T, None, None]:
        """The chunks, or none if the judge wins. Those before the first text are held back."""
        chunks = _lazily(ask)

        def opening() -> list[T]:
            held = []
            for chunk in chunks:
                held.append(chunk)
                if self.check() or not self.open or is_text(chunk):
                    break
            return held

        try:
            held = self.run(opening)
            if not self.hit:
                yield from held or ()
                yield from chunks
        finally:
            chunks.close()

    async def astream(
        self,
        ask: Callable[[], AsyncIterator[T]],
        is_text: Callable[[T], bool],
        *,
        cancel: bool = True,
    ) -> AsyncGenerator[T, None]:
        chunks = ask()

        async def opening() -> list[T]:
            held = []
            async for chunk in chunks:
                held.append(chunk)
                if self.check() or not self.open or is_text(chunk):
                    break
            return held

        try:
            held = await self.arun(opening, cancel=cancel)
            if not self.hit:
                for chunk in held or ():
                    yield chunk
                async for chunk in chunks:
                    yield chunk
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()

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


def _lazily(ask: Callable[[], Iterator[T]]) -> Generator[T, None, None]:
    yield from ask()
