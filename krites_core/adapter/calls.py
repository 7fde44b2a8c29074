"""One call's way through the cache: look up, else ask the model in a race, then store.

The model stays in its caller's thread or task. A race against the judge is decided once, at the
last moment that nothing has been shown: when the call ends, or a stream has its first text. An
approval that has come by then wins. Only a call that can be cancelled ends sooner.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar, cast

from krites_core.adapter.pieces import tolerated
from krites_core.cache import Krites
from krites_core.context import Caller
from krites_core.judging.endings import total_usage
from krites_core.request import Request
from krites_core.types import Hit, Usage

T = TypeVar("T")


class Answer(NamedTuple):
    """What there is to store, as `Krites.finish` takes it. With no text, only the cost counts."""

    answer: str
    data: Any = None
    usage: Usage | None = None
    exact: bool = False


class RaceLostError(BaseException):
    """Ends a model call that the judge has beaten. A client's retries do not catch it."""


class CachedCall(Generic[T]):
    """A call that the cache may answer. An adapter subclasses it, with `serve` and `answer`.

    request: with None, the call only passes through.
    looks: False only stores the reply.
    waits: it waits for an identical call, and is waited for.
    may_race: the model's reply may be thrown away.
    on_trial: `serve` needs the result of one run, which is then held back for the hit's sake.
    announce: called once a hit is served. An async call runs it in a thread.
    """

    request: Request | None = None
    looks = waits = may_race = True
    on_trial = False
    announce: Callable[[], object] | None = None
    hit: Hit | None = None
    served: T | None = None
    won = False

    def __init__(self, krites: Krites) -> None:
        self.krites = krites
        self._verdict: Future[Hit | None] | None = None
        self._lock = threading.RLock()
        self._held: list[Any] = []
        self._whole: Any = None

    def serve(self, hit: Hit) -> T | None:
        """What the caller gets for a hit. If this raises or gives None, the call is a miss."""
        raise NotImplementedError

    def answer(self, result: Any) -> Answer | None:
        """What to store of the model's result, if anything."""
        raise NotImplementedError

    def shows(self, chunk: Any) -> bool:
        """Whether an app may show this chunk, which ends the race."""
        return bool(chunk)

    def join(self, whole: Any, chunk: Any) -> Any:
        """A stream's result so far, from None at first."""
        return chunk

    def replay(self, served: T) -> list[Any]:
        """A hit as the chunks of a stream."""
        return [served]

    def result(self, ask: Callable[[], T]) -> T:
        """A hit, or else the model's result."""
        result = None
        if self.begin() is None:
            with self._asking():
                result = ask()
            self.finish(result)
        return cast(T, result if self.served is None else self.served)

    async def aresult(self, ask: Callable[[], Awaitable[T]], *, cancel: bool = True) -> T:
        """Pass `cancel=False` for a call that would go on in a thread if it were cancelled."""
        result = None
        if await self.abegin() is None:
            async with self._aasking(cancel=cancel):
                result = await ask()
            await self.afinish(result)
        return cast(T, result if self.served is None else self.served)

    def stream(self, ask: Callable[[], Iterator[Any]]) -> Generator[Any, None, None]:
        """A hit's chunks, or else the model's. Nothing begins until the first is read."""
        if self.begin() is None:
            with self._asking():
                for chunk in ask():
                    yield from self._released(chunk)
            self.finish(None if self.won else self._whole)
        yield from self._held if self.served is None else self.replay(self.served)

    async def astream(
        self, ask: Callable[[], Any], *, cancel: bool = True
    ) -> AsyncGenerator[Any, None]:
        """`ask` gives the chunks, or a coroutine that does."""
        if await self.abegin() is None:
            async with self._aasking(cancel=cancel):
                chunks = await opened if asyncio.iscoroutine(opened := ask()) else opened
                try:
                    async for chunk in chunks:
                        for each in self._released(chunk):
                            yield each
                finally:
                    if isinstance(chunks, AsyncGenerator):
                        await chunks.aclose()
            await self.afinish(None if self.won else self._whole)
        for each in self._held if self.served is None else self.replay(self.served):
            yield each

    def begin(self) -> T | None:
        """Look the request up. A miss starts the judge beside the model."""
        if self.request and self.looks:
            self._take(self.krites.begin(self.request, wait=self.waits, race=self.may_race))
            self._tell()
        return self.served

    async def abegin(self) -> T | None:
        if self.request and self.looks:
            self._take(await self.krites.abegin(self.request, wait=self.waits, race=self.may_race))
            await self._atell()
        return self.served

    def finish(self, result: object) -> None:
        """Store the model's result if it may be, and let identical calls go on."""
        if (answer := self._to_store(result)) and self.request:
            self.krites.finish(self.request, **answer._asdict())
        self._tell()

    async def afinish(self, result: object) -> None:
        if (answer := self._to_store(result)) and self.request:
            await self.krites.afinish(self.request, **answer._asdict())
        await self._atell()

    def abandon(self) -> None:
        self.end_race()
        if self.request:
            self.krites.abandon(self.request)

    @property
    def racing(self) -> bool:
        return self._verdict is not None

    def check(self, *, last: bool = False) -> None:
        """Raise `RaceLostError` if the judge has won. `last` is its last chance."""
        if self._decide(last=last):
            raise RaceLostError

    def end_race(self, approval: Hit | None = None) -> None:
        """With no approval, leave the reply to the model, as when a tool starts."""
        with self._lock:
            verdict, self._verdict = self._verdict, None
            if verdict and self.request and approval:
                self.hit = self.krites.won(self.request, approval)
                self.won = self.hit is not None
            elif verdict and self.request:
                self.krites.lost(self.request)

    def _decide(self, *, last: bool) -> bool:
        with self._lock:
            verdict = self._verdict
            approval = verdict.result() if verdict and verdict.done() else None
            if approval or last:
                self.end_race(approval)
            return self.won

    def _take(self, hit: Hit | None) -> None:
        assert self.request
        self.hit = hit
        if self.request.tenant:
            self.krites.expect_tenants()
        if hit is None and self.may_race:
            self._verdict = self.krites.race(self.request)
            self._decide(last=False)
        self._serve()

    def _serve(self) -> None:
        if self.hit:
            with tolerated(self.krites):
                self.served = self.serve(self.hit)

    def _tell(self) -> None:
        if self.announce and self.served is not None:
            self.announce()

    async def _atell(self) -> None:
        if self.announce and self.served is not None:
            await asyncio.to_thread(self.announce)

    def _released(self, chunk: Any) -> list[Any]:
        """The chunks that the caller may have now. Those before a race's end are held back."""
        self.check(last=self.racing and self.shows(chunk))
        self._whole = self.join(self._whole, chunk)
        self._held.append(chunk)
        if self.racing or self.on_trial:
            return []
        released, self._held = self._held, []
        return released

    def _to_store(self, result: object) -> Answer | None:
        answer = None
        self._decide(last=True)
        with tolerated(self.krites):
            if self.request and not (self.won and result is None):
                answer = self.answer(result)
        if self.won or self.on_trial:  # A reply that lost is not kept, but it was paid for.
            self._serve()
            return answer and Answer("", usage=answer.usage)
        if answer is None:
            self.abandon()
        return answer

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Around the model's work. If the judge has won, the model's error does not matter."""
        try:
            yield
        except BaseException as error:
            if not (isinstance(error, Exception | RaceLostError) and self._decide(last=True)):
                self.abandon()
                raise
        self._decide(last=True)

    @asynccontextmanager
    async def _aasking(self, *, cancel: bool) -> AsyncIterator[None]:
        """With `cancel`, an approval ends the block at once, within its own task."""
        loop = asyncio.get_running_loop()

        def stop() -> None:
            if self.racing and self._decide(last=False):
                limit.reschedule(0)

        def judged(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(stop)

        with self._asking():
            async with asyncio.timeout(None) as limit:
                if cancel and (verdict := self._verdict):
                    verdict.add_done_callback(judged)
                yield


@dataclass(slots=True)
class RunRecord:
    """What happened in a run, such as a chain's or an agent's, that its output does not show.

    spoiled: a reply was cut off, or a step failed, after which the output may be an apology.
    costs: the tokens of each model call.
    """

    spoiled: bool = False
    used_tools: bool = False
    costs: list[Usage | None] = field(default_factory=list)

    def storable(self, answer: Answer, *, replay_tools: bool) -> Answer | None:
        """`answer` with the run's tokens, or None. It is prose unless it comes marked `exact`."""
        is_blank = not (answer.exact or answer.answer.strip())
        if self.spoiled or is_blank or (self.used_tools and not replay_tools):
            return None
        # A tool's result was a reply to those very words.
        return answer._replace(usage=total_usage(self.costs), exact=answer.exact or self.used_tools)


def drop_reply(krites: Krites, request: Request, hit: Hit | None) -> None:
    """Remove a generated answer that a later step refused, so that a retry reaches the model."""
    with tolerated(krites):
        krites.invalidate(request)
        if hit and hit.origin == "generated" and hit.similarity < 1:
            krites.feedback(hit.id, helpful=False)  # It is stored under other words.


def kept(stream: T, caller: Caller) -> T:
    """`stream`, run as `caller`. If that says nothing, the block it is read in still counts."""
    if caller.tenant or caller.audience or caller.ttl_seconds is not None or not caller.cache:
        if isinstance(stream, Generator):
            return cast(T, caller.carry(stream))
        if isinstance(stream, AsyncGenerator):
            return cast(T, caller.acarry(stream))
    return stream
