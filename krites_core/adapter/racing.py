"""Races a model's run against the judge, for `first_ask="race"`.

A race is open until one side takes it, and that happens once. The judge takes it with an approval.
The run takes it with its result or error, a stream's first text, or `close`, which an adapter calls
before anything that cannot be undone, such as a tool. With no race on, the run is simply called.

An async run that loses is cancelled. A sync run goes on a thread of its own, which cannot be
stopped from outside: it ends at its next `close` or `check`, or a stream's next chunk.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import Context, copy_context
from typing import TypeVar

from krites_core.cache import Krites
from krites_core.request import Request
from krites_core.types import Hit

T = TypeVar("T")


class RaceLostError(BaseException):
    """Ends a run whose caller has the curated answer. Retries and fallbacks do not catch it."""


class Race:
    """One missed request's race. Make it after `begin`, with None for a request that must not race.

    After `run`, `arun`, `stream` or `astream`, serve `hit` if there is one. The cache has then
    been told, so neither `finish` nor `abandon` follows.
    """

    def __init__(self, krites: Krites, request: Request | None) -> None:
        self._krites, self._request = krites, request
        self._winner: Future[Hit | None] = Future()
        if verdict := krites.race(request) if request else None:
            verdict.add_done_callback(self._judged)
        else:
            self._take(None)

    @property
    def open(self) -> bool:
        return not self._winner.done()

    @property
    def hit(self) -> Hit | None:
        """The curated answer, if the judge has won."""
        return None if self.open else self._winner.result()

    def close(self) -> None:
        """Take the race for the run. Raises `RaceLostError` if the judge has it already."""
        self._take(None)
        self.check()

    def check(self) -> None:
        """Raise `RaceLostError` if the judge has won."""
        if self.hit:
            raise RaceLostError

    def run(self, ask: Callable[[], T]) -> T | None:
        """The result of `ask`, or None as soon as the judge wins."""
        return self._run(ask, copy_context()) if self.open or self.hit else ask()

    async def arun(self, ask: Callable[[], Awaitable[T]]) -> T | None:
        if not (self.open or self.hit):
            return await ask()
        loop, racing = asyncio.get_running_loop(), True

        def cancel() -> None:
            if racing and self.hit:
                limit.reschedule(0)

        def decided(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(cancel)

        try:
            # The run stays in the caller's task. A timeout is how a task cancels part of itself.
            async with asyncio.timeout(None) as limit:
                self._winner.add_done_callback(decided)
                self.check()
                result = await ask()
                self.close()
                return result
        except (Exception, RaceLostError):
            if self._take(None) is None:
                raise
        finally:
            racing = False
            self._take(None)
        self._count_win()
        return None

    def stream(
        self, ask: Callable[[], Iterator[T]], is_text: Callable[[T], bool]
    ) -> Generator[T, None, None]:
        """The chunks, or none if the judge wins. Those before the first text are held back."""
        if not (self.open or self.hit):
            yield from ask()
            return
        # A generator that sets context variables has to be resumed in the same context.
        context, chunks = copy_context(), _lazily(ask)

        def opening() -> list[T]:
            held = []
            for chunk in chunks:
                held.append(chunk)
                if is_text(chunk) or not self.open:
                    break
            if self._take(None):
                chunks.close()
            return held

        held = self._run(opening, context)
        if held is None:
            return
        try:
            yield from held
            while rest := context.run(_next, chunks):
                yield rest[0]
        finally:
            context.run(chunks.close)

    async def astream(
        self, ask: Callable[[], AsyncIterator[T]], is_text: Callable[[T], bool]
    ) -> AsyncGenerator[T, None]:
        chunks = ask()

        async def opening() -> list[T]:
            held = []
            async for chunk in chunks:
                held.append(chunk)
                if not self.open or is_text(chunk):
                    break
            return held

        try:
            if (held := await self.arun(opening)) is not None:
                for chunk in held:
                    yield chunk
                async for chunk in chunks:
                    yield chunk
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()

    def _run(self, ask: Callable[[], T], context: Context) -> T | None:
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                self.check()
                outcome.set_result(ask())
            except BaseException as error:
                outcome.set_exception(error)
            self._take(None)

        threading.Thread(target=context.run, args=(work,), name="krites-race", daemon=True).start()
        if self._winner.result() is None:
            return outcome.result()
        self._count_win()
        return None

    def _judged(self, verdict: Future[Hit | None]) -> None:
        self._take(None if verdict.cancelled() or verdict.exception() else verdict.result())

    def _take(self, hit: Hit | None) -> Hit | None:
        """Decide the race, unless it is decided, and return the winning hit."""
        with suppress(InvalidStateError):
            self._winner.set_result(hit)
        return self.hit

    def _count_win(self) -> None:
        assert self._request
        assert self.hit
        self._krites.won(self._request, self.hit)


def _lazily(ask: Callable[[], Iterator[T]]) -> Generator[T, None, None]:
    yield from ask()


def _next(chunks: Iterator[T]) -> list[T]:
    for chunk in chunks:
        return [chunk]
    return []
