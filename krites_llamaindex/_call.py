"""One call's way through the cache, for every wrapper: sync and async, whole and streamed."""

import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import aclosing, closing, contextmanager
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast
from weakref import ref

from cachetools import LRUCache

from krites_core import Hit, Krites, Request
from krites_core.adapter import Race, tolerated
from krites_llamaindex._context import Context, current
from krites_llamaindex._outcome import Outcome

T = TypeVar("T")
Chunk = TypeVar("Chunk")

# Curated answers lately given to a synthesizer, which must not have the model refine them.
_given: LRUCache[tuple[int, str, str, str], Hit] = LRUCache(1_024)
# Generated answers lately given, by the hash of their text, in case they do not parse.
_generated: LRUCache[int, tuple[ref[Krites], Request]] = LRUCache(1_024)
_lock = threading.Lock()


class Stored(NamedTuple):
    answer: str
    data: dict[str, Any]
    exact: bool = False


class Codec(Protocol[T]):
    """Turns one kind of result into plain data and back."""

    def save(self, result: T, streamed: str) -> Stored | None:
        """`result` may be a stream's last chunk, and `streamed` is then all its deltas."""

    def load(self, hit: Hit) -> T:
        """Raises on data that it does not know."""


class Call(Generic[T]):
    """A call to `ask` that the cache may answer. It keeps the context in which it was made.

    Inside another call on the same `Krites` it only passes through: that one is the request.
    """

    def __init__(
        self,
        krites: Krites,
        describe: Callable[[Context, Outcome], tuple[Request, Codec[T]]],
        ask: Callable[[], Any],
        *,
        replay_tools: bool = False,
    ) -> None:
        self._krites, self._ask, self._replay_tools = krites, ask, replay_tools
        self._outer = outer = current()
        self.outcome = Outcome(krites)
        enclosing = (*outer.enclosing, self.outcome)
        self.context = replace(outer, enclosing=enclosing, step=None, agent_input=())
        self._request: Request | None = None
        self._open = False
        self._deltas: list[str] = []
        if outer.watch:
            outer.watch.taken_by = krites
        if outer.cache and not any(call.krites is krites for call in outer.enclosing):
            with tolerated(krites):
                request, self._codec = describe(outer, self.outcome)
                self._request = replace(request, shadow=krites.shadow)

    def run(self) -> T:
        self.finish(result := self.answer())
        return result

    async def arun(self) -> T:
        await self.afinish(result := await self.aanswer())
        return result

    def answer(self) -> T:
        """The cache's result or else `ask`'s, which is left to `finish` or `close`."""
        if (hit := self._begin()) is not None:
            return hit
        for outer in self._outer.enclosing:
            outer.race.check()
        with self._asking():
            result = self.outcome.race.run(self._ask)
        return self._or_winner(result)

    async def aanswer(self) -> T:
        if (hit := await self._abegin()) is not None:
            return hit
        with self._asking():
            result = await self.outcome.race.arun(self._ask)
        return self._or_winner(result)

    def stream(self) -> Generator[T, None, None]:
        """Nothing begins until the first chunk is read, so an unread stream holds up no one."""
        if (hit := self._begin()) is None:
            yield from self.record(self.outcome.race.stream(self._ask, _text), lambda last: last)
            hit = self._or_winner(None)
        if hit is not None:
            yield hit

    async def astream(self) -> AsyncGenerator[T, None]:
        async def ask() -> AsyncGenerator[T, None]:
            async with aclosing(self.context.acarry(await self._ask())) as chunks:
                async for chunk in chunks:
                    yield chunk

        if (hit := await self._abegin()) is None:
            raced = self.outcome.race.astream(ask, _text)
            async with aclosing(self.arecord(raced, lambda last: last)) as recorded:
                async for chunk in recorded:
                    yield chunk
            hit = self._or_winner(None)
        if hit is not None:
            yield hit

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
        if was_open and self._request and not self.outcome.race.hit:
            self._krites.abandon(self._request)

    @property
    def served(self) -> bool:
        return bool(self.outcome.hit and not self._krites.shadow)

    def _begin(self) -> T | None:
        if self._request is None:
            return None
        return self._serve_or_race(self._curated_draft() or self._krites.begin(self._request))

    async def _abegin(self) -> T | None:
        if self._request is None:
            return None
        hit = self._curated_draft() or await self._krites.abegin(self._request)
        return self._serve_or_race(hit)

    def _serve_or_race(self, hit: Hit | None) -> T | None:
        if (result := self._serve(hit)) is None:
            self._open = True
            self.outcome.race = Race(self._krites, self._request)
        return result

    def _or_winner(self, result: object) -> T:
        return cast(T, self._serve(hit) if (hit := self.outcome.race.hit) else result)

    def _serve(self, hit: Hit | None) -> T | None:
        """The hit as the caller's kind of result. Those who follow the call are told."""
        request, outer, result = self._request, self._outer, None
        assert request
        if hit and not request.shadow:
            with tolerated(self._krites):
                result = self._codec.load(hit)
            hit = None if result is None else hit
        self.outcome.hit = hit
        if hit and self.served:
            self._remember(hit.answer, None if hit.origin == "generated" else hit)
        if outer.watch:
            outer.watch.hit = hit if outer.watch.question == request.question else None
        if outer.chat_metadata is not None:
            outer.chat_metadata.pop("krites", None)
            if hit and self.served and not request.exact:
                outer.chat_metadata["krites"] = hit.provenance
        return result

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            with self.context.entered():
                yield
        except BaseException:
            self.close()
            raise

    def _curated_draft(self) -> Hit | None:
        step = self._outer.step
        with _lock:
            return _given.get(self._key(step.draft)) if step and step.draft else None

    def _key(self, answer: str) -> tuple[int, str, str, str]:
        assert self._request
        return id(self._krites), self._request.tenant, self._request.question, answer

    def _remember(self, answer: str, curated: Hit | None) -> None:
        assert self._request
        with _lock:
            if curated:
                _given[self._key(answer)] = curated
            else:
                _generated[hash(answer)] = ref(self._krites), self._request

    def _see(self, chunk: object) -> None:
        self.outcome.see(chunk)
        if isinstance(delta := getattr(chunk, "delta", chunk), str):
            self._deltas.append(delta)

    def _save(self, result: T) -> dict[str, Any] | None:
        outcome = self.outcome
        if self._request is None or result is None or self.served:
            return None
        with tolerated(self._krites):
            outcome.end(result)
            acted = outcome.ran_tool and not self._replay_tools
            if outcome.whole and not (outcome.failed or acted):
                stored = self._codec.save(result, "".join(self._deltas))
                if stored:
                    self._remember(stored.answer, None)
                    return {"request": self._request, "usage": outcome.usage, **stored._asdict()}
        return None


def drop_unparsed(text: str) -> None:
    """Remove a generated answer that a parser refused, so that a retry reaches the model."""
    with _lock:
        found = _generated.pop(hash(text), None)
    if found and (krites := found[0]()):
        with tolerated(krites):
            krites.invalidate(found[1])


def _text(chunk: object) -> bool:
    return bool(getattr(chunk, "delta", True))
