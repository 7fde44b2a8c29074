"""One call's way through the cache: look up, else ask the model in a race, then store."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, Generic, NamedTuple, TypeVar, cast

from krites_core.adapter.faults import tolerated
from krites_core.adapter.racing import Race, RaceLostError
from krites_core.cache import Krites
from krites_core.context import Caller
from krites_core.request import Request
from krites_core.types import Hit, Usage

T = TypeVar("T")
Chunk = TypeVar("Chunk")
IsText = Callable[[Any], bool]
Join = Callable[[Any, Any], Any]


class Answer(NamedTuple):
    """What there is to store, as `Krites.finish` takes it."""

    answer: str
    data: Any = None
    usage: Usage | None = None
    exact: bool = False


class Call(Generic[T]):
    """A call that the cache may answer. With no `request` it only passes through.

    serve: turns a hit into what the caller gets. If it raises or gives None, the call is a miss.
    answer: turns the model's result into what to store, or None.

    Set `may_race` to False before `begin` if the model's reply must not be thrown away.
    After `begin`, and again after the model's run, `served` is the hit as `serve` gave it, if any.
    """

    def __init__(
        self,
        krites: Krites,
        request: Request | None,
        serve: Callable[[Hit], T | None],
        answer: Callable[[Any], Answer | None],
    ) -> None:
        self.krites, self.request, self._serve, self._answer = krites, request, serve, answer
        self.hit: Hit | None = None
        self.served: T | None = None
        self.may_race = True
        self.race = Race(krites, None)

    def begin(self, *, wait: bool = True, race: bool = False) -> T | None:
        """Look the request up. With `race`, a miss starts the judge beside the model."""
        race = race and self.may_race
        hit = self.krites.begin(self.request, wait=wait, race=race) if self.request else None
        return self._take(hit, race=race)

    async def abegin(self, *, wait: bool = True, race: bool = False) -> T | None:
        race = race and self.may_race
        hit = await self.krites.abegin(self.request, wait=wait, race=race) if self.request else None
        return self._take(hit, race=race)

    def run(self, ask: Callable[[], T]) -> T | None:
        """The model's result, or the hit that beat it."""
        result = None
        with self._asking():
            result = None if self.race.check() else ask()
        self.finish(result)
        return self.served if self.race.hit else result

    async def arun(self, ask: Callable[[], Awaitable[T]], *, cancel: bool = True) -> T | None:
        """Pass `cancel=False` for a call that would go on in a thread if it were cancelled."""
        result = None
        with self._asking():
            async with self.race.cancelling(cancel=cancel):
                result = None if self.race.check() else await ask()
        await self.afinish(result)
        return self.served if self.race.hit else result

    def stream(
        self, ask: Callable[[], Iterator[Chunk]], is_text: IsText, join: Join
    ) -> Generator[Chunk, None, None]:
        """The model's chunks, or none if a hit beats the first text. Only a whole one is stored."""
        whole, held = None, list[Chunk]()
        with self._asking():
            for chunk in () if self.race.check() else ask():
                if self.race.open and self.race.check(last=is_text(chunk)):
                    break
                whole = join(whole, chunk)
                held.append(chunk)
                while held and not (self.race.open or self.race.hit):
                    yield held.pop(0)
        self.finish(None if self.race.hit else whole)
        yield from () if self.race.hit else held

    async def astream(
        self,
        ask: Callable[[], AsyncIterator[Chunk]],
        is_text: IsText,
        join: Join,
        *,
        cancel: bool = True,
    ) -> AsyncGenerator[Chunk, None]:
        whole, held = None, list[Chunk]()
        with self._asking():
            async with self.race.cancelling(cancel=cancel), AsyncExitStack() as ending:
                if self.race.check():
                    raise RaceLostError
                if isinstance(chunks := ask(), AsyncGenerator):
                    ending.push_async_callback(chunks.aclose)
                async for chunk in chunks:
                    if self.race.open and self.race.check(last=is_text(chunk)):
                        break
                    whole = join(whole, chunk)
                    held.append(chunk)
                    while held and not (self.race.open or self.race.hit):
                        yield held.pop(0)
        await self.afinish(None if self.race.hit else whole)
        for chunk in () if self.race.hit else held:
            yield chunk

    def finish(self, result: object) -> None:
        """Store the model's result if it may be, and let identical calls go on."""
        if (answer := self._to_store(result)) and self.request:
            self.krites.finish(self.request, **answer._asdict())

    async def afinish(self, result: object) -> None:
        if (answer := self._to_store(result)) and self.request:
            await self.krites.afinish(self.request, **answer._asdict())

    def abandon(self) -> None:
        self.race.close()
        if self.request:
            self.krites.abandon(self.request)

    def _take(self, hit: Hit | None, *, race: bool = False) -> T | None:
        self.hit = hit
        if hit:
            with tolerated(self.krites):
                self.served = self._serve(hit)
        elif race:
            self.race = Race(self.krites, self.request)
        return self.served

    def _to_store(self, result: object) -> Answer | None:
        answer = None
        with tolerated(self.krites):
            if self.request and not (self.race.hit and result is None):
                answer = self._answer(result)
        if self.race.hit:  # A reply that lost is not kept, but it was paid for.
            self._take(self.race.hit)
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
            if not (isinstance(error, Exception | RaceLostError) and self.race.decide()):
                self.abandon()
                raise
        self.race.decide()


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
