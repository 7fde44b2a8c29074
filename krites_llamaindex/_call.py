"""One call's way through the cache, for every wrapper: sync and async, whole and streamed."""

import functools
import logging
import threading
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterator,
)
from contextlib import aclosing, closing, contextmanager
from dataclasses import replace
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from krites_core import Hit, Krites, Request
from krites_llamaindex._context import Enclosing, current
from krites_llamaindex._outcome import Outcome
from krites_llamaindex._replies import Codec

T = TypeVar("T")
Chunk = TypeVar("Chunk")

logger = logging.getLogger("krites.llamaindex")

# Curated answers lately given to a synthesizer, which must not have the model refine them.
_given: LRUCache[tuple[int, str, str, str], Hit] = LRUCache(1_024)
_given_lock = threading.Lock()


@functools.lru_cache(128)
def warn_once(message: str) -> None:
    logger.warning(message)


@contextmanager
def never_failing(consequence: str) -> Iterator[None]:
    """An error's text may quote a prompt or a key, so only its class is logged."""
    try:
        yield
    except Exception as error:
        warn_once(f"{consequence} ({type(error).__name__})")


class Call(Generic[T]):
    """Reads the caller's context when it is made, however much later it runs.

    Inside another call on the same `Krites` it only passes through: that one is the request.
    """

    def __init__(
        self, krites: Krites, describe: Callable[[], Request], codec: Codec[T], model: str
    ) -> None:
        self._krites, self._codec, self._model = krites, codec, model
        self._outer = outer = current()
        self.outcome = Outcome()
        enclosing = (*outer.enclosing, Enclosing(krites, self.outcome))
        self.context = replace(outer, enclosing=enclosing, step=None)
        self._request: Request | None = None
        self._open = False
        self._deltas: list[str] = []
        if outer.watch:
            outer.watch.taken_by = krites
        if outer.cache and not any(call.krites is krites for call in outer.enclosing):
            with never_failing("a call is not cached: its arguments are not plain data"):
                self._request = replace(describe(), tenant=outer.tenant, shadow=krites.shadow)

    def run(self, ask: Callable[[], T]) -> T:
        if (result := self.begin()) is None:
            with self.asking():
                result = ask()
            self.finish(result)
        return result

    async def arun(self, ask: Callable[[], Awaitable[T]]) -> T:
        if (result := await self.abegin()) is None:
            with self.asking():
                result = await ask()
            await self.afinish(result)
        return result

    def stream(self, ask: Callable[[], Iterator[T]]) -> Generator[T, None, None]:
        """Nothing begins until the first chunk is read, so an unread stream holds up no one."""
        if (result := self.begin()) is not None:
            yield result
            return
        with self.asking():
            chunks = ask()
        yield from self.record(chunks, lambda last: last)

    async def astream(
        self, ask: Callable[[], Awaitable[AsyncIterator[T]]]
    ) -> AsyncGenerator[T, None]:
        if (result := await self.abegin()) is not None:
            yield result
            return
        with self.asking():
            chunks = await ask()
        async with aclosing(self.arecord(chunks, lambda last: last)) as recorded:
            async for chunk in recorded:
                yield chunk

    def record(
        self, chunks: Iterator[Chunk], result: Callable[[Any], T]
    ) -> Generator[Chunk, None, None]:
        """Relay a stream. Only one that is read to its end stores `result(last chunk)`."""
        last = None
        with closing(self), closing(self.context.carry(chunks)) as carried:
            for last in carried:
                self._see(last)
                yield last
            self.finish(result(last))

    async def arecord(
        self, chunks: AsyncIterator[Chunk], result: Callable[[Any], T]
    ) -> AsyncGenerator[Chunk, None]:
        last = None
        with closing(self):
            async with aclosing(self.context.acarry(chunks)) as carried:
                async for last in carried:
                    self._see(last)
                    yield last
            await self.afinish(result(last))

    def begin(self) -> T | None:
        if self._request is None:
            return None
        return self._load(self._curated_draft() or self._krites.begin(self._request))

    async def abegin(self) -> T | None:
        if self._request is None:
            return None
        return self._load(self._curated_draft() or await self._krites.abegin(self._request))

    @contextmanager
    def asking(self) -> Iterator[None]:
        try:
            with self.context.entered():
                yield
        except BaseException:
            self.close()
            raise

    def finish(self, result: T) -> None:
        with closing(self):
            if arguments := self._save(result):
                self._krites.finish(**arguments)

    async def afinish(self, result: T) -> None:
        with closing(self):
            if arguments := self._save(result):
                await self._krites.afinish(**arguments)

    def close(self) -> None:
        """Let identical calls go ahead. The answer can still be stored afterwards."""
        was_open, self._open = self._open, False
        if was_open and self._request:
            self._krites.abandon(self._request)

    def _curated_draft(self) -> Hit | None:
        step = self._outer.step
        if step is None or step.draft is None:
            return None
        with _given_lock:
            return _given.get(self._key(step.draft))

    def _load(self, hit: Hit | None) -> T | None:
        assert self._request
        result = None
        if hit and not self._request.shadow:
            with never_failing("a stored entry is damaged or of another format, so it is a miss"):
                result = self._codec.load(hit)
            if result is None:
                hit = None
            elif hit.origin != "generated" and self._outer.step:
                with _given_lock:
                    _given[self._key(hit.answer)] = hit
        self._open = result is None
        self.context.enclosing[-1].hit = hit
        if watch := self._outer.watch:
            watch.hit = hit if watch.question == self._request.question else None
        return result

    def _key(self, answer: str) -> tuple[int, str, str, str]:
        assert self._request
        return id(self._krites), self._request.tenant, self._request.question, answer

    def _see(self, chunk: object) -> None:
        self.outcome.see(chunk)
        if isinstance(delta := getattr(chunk, "delta", chunk), str):
            self._deltas.append(delta)

    def _save(self, result: T) -> dict[str, Any] | None:
        if self._request is None or result is None:
            return None
        with never_failing("an answer is not cached: it cannot be stored as plain data"):
            self.outcome.end(result)
            if self.outcome.whole and (stored := self._codec.save(result, "".join(self._deltas))):
                return {
                    "request": self._request,
                    "answer": stored.answer,
                    "data": stored.data,
                    "exact": stored.exact,
                    "usage": self.outcome.usage(self._model),
                }
        return None
