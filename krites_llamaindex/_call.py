"""The kit's `Call`, made in LlamaIndex's context and told to those who follow it."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Protocol, TypeVar, cast
from weakref import ref

from cachetools import LRUCache

from krites_core import Hit, Krites, Request, adapter
from krites_core.adapter import Answer, drop_reply, tolerated
from krites_llamaindex._context import Context, current
from krites_llamaindex._outcome import Outcome

T = TypeVar("T")

# Curated answers lately given to a synthesizer, which must not have the model refine them.
_curated: LRUCache[tuple[int, str, str, str], Hit] = LRUCache(1_024)
# Generated answers lately given, by the hash of their text, in case they do not parse.
_generated: LRUCache[int, tuple[ref[Krites], Request, Hit | None]] = LRUCache(1_024)
_lock = threading.Lock()


class Codec(Protocol[T]):
    """Turns one kind of result into plain data and back."""

    def save(self, result: T, streamed: str) -> Answer | None:
        """`result` may be a stream's last chunk, and `streamed` is then all its deltas."""

    def load(self, hit: Hit) -> T:
        """Raises on data that it does not know."""


class Call(adapter.Call[T]):
    """A call that the cache may answer. It keeps the context in which it was made.

    Inside another call on the same `Krites` it only passes through: that one is the request.
    """

    def __init__(
        self,
        krites: Krites,
        describe: Callable[[Context, Outcome], tuple[Request, Codec[T]]],
        *,
        replay_tools: bool = False,
    ) -> None:
        super().__init__(krites, None, self._load, self._save)
        self._outer = outer = current()
        self._replay_tools = replay_tools
        self._deltas: list[str] = []
        self.outcome = Outcome(self)
        enclosing = (*outer.enclosing, self.outcome)
        self.context = replace(outer, enclosing=enclosing, step=None, agent_input=())
        for each in outer.enclosing:
            each.call.race.check()  # A run that has lost its race asks no more models.
        if outer.watch:
            outer.watch.taken_by = krites
        if outer.cache and not any(each.call.krites is krites for each in outer.enclosing):
            with tolerated(krites):
                request, self._codec = describe(outer, self.outcome)
                self.request = replace(request, shadow=krites.shadow)

    def result(self, ask: Callable[[], T]) -> T:
        if self._curated_draft() or self.begin(race=True) is not None:
            return cast(T, self.served)
        with self.context.entered():
            return cast(T, self.run(ask))

    async def aresult(self, ask: Callable[[], Any]) -> T:
        if self._curated_draft() or await self.abegin(race=True) is not None:
            return cast(T, self.served)
        with self.context.entered():
            return cast(T, await self.arun(ask))

    def chunks(self, ask: Callable[[], Any]) -> Generator[T, None, None]:
        """Nothing begins until the first chunk is read, so an unread stream holds up no one."""
        if not self._curated_draft() and self.begin(race=True) is None:
            yield from self.context.carry(self.stream(ask, _has_text, self.see))
        if self.served is not None:
            yield self.served

    async def achunks(self, ask: Callable[[], Any]) -> AsyncGenerator[T, None]:
        async def opened() -> AsyncGenerator[T, None]:
            async with aclosing(self.context.acarry(await ask())) as chunks:
                async for chunk in chunks:
                    yield chunk

        if not self._curated_draft() and await self.abegin(race=True) is None:
            raced = self.astream(opened, _has_text, self.see)
            async with aclosing(self.context.acarry(raced)) as chunks:
                async for chunk in chunks:
                    yield chunk
        if self.served is not None:
            yield self.served

    def see(self, _: object, chunk: object) -> object:
        self.outcome.see(chunk)
        if isinstance(delta := getattr(chunk, "delta", chunk), str):
            self._deltas.append(delta)
        return chunk

    def _curated_draft(self) -> bool:
        """Start as a miss, unless this step is to refine a curated answer, which stays as it is."""
        if self.request:
            self._tell(None)
            step = self._outer.step
            with _lock:
                hit = _curated.get(self._key(step.draft)) if step and step.draft else None
            self.served = self._load(hit) if hit else None
        return self.served is not None

    def _load(self, hit: Hit) -> T | None:
        result = None if self.krites.shadow else self._codec.load(hit)
        self._tell(hit)
        if result is not None:
            self._remember(hit.answer, hit)
        return result

    def _save(self, result: Any) -> Answer | None:
        self.outcome.end(result)
        answer = None if result is None else self._codec.save(result, "".join(self._deltas))
        if answer is None or self.outcome.is_unfounded(result):
            return None
        if answer := self.outcome.storable(answer, replay_tools=self._replay_tools):
            self._remember(answer.answer, None)
        return answer

    def _tell(self, hit: Hit | None) -> None:
        """Tell the handler's watch, and the chat engine's response, who has answered."""
        request, watch, metadata = self.request, self._outer.watch, self._outer.chat_metadata
        assert request
        if watch:
            watch.hit = hit if watch.question == request.question else None
        if metadata is not None:
            metadata.pop("krites", None)
            if hit and not (request.shadow or request.exact):
                metadata["krites"] = hit.provenance

    def _key(self, answer: str) -> tuple[int, str, str, str]:
        assert self.request
        return id(self.krites), self.request.tenant, self.request.question, answer

    def _remember(self, answer: str, hit: Hit | None) -> None:
        assert self.request
        with _lock:
            if hit and hit.origin != "generated":
                _curated[self._key(answer)] = hit
            else:
                _generated[hash(answer)] = ref(self.krites), self.request, hit


def drop_unparsed(text: str) -> None:
    """Remove a generated answer that a parser refused, so that a retry reaches the model."""
    with _lock:
        found = _generated.pop(hash(text), None)
    if found and (krites := found[0]()):
        drop_reply(krites, *found[1:])


def _has_text(chunk: object) -> bool:
    return bool(getattr(chunk, "delta", True))
