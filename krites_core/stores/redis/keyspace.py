"""What each part of the Redis store is built on."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from krites_core.stores import rows
from krites_core.stores.base import OnFault
from krites_core.stores.buffer import AskBuffer
from krites_core.stores.redis.address import parse
from krites_core.stores.redis.link import Link
from krites_core.stores.redis.packing import batches, flat

T = TypeVar("T")


class Keyspace:
    def __init__(self, url: str, timeout_seconds: float, on_fault: OnFault) -> None:
        self._link = Link(parse(url), timeout_seconds)
        self._on_fault = on_fault
        self._touched = AskBuffer()
        self._bumped = AskBuffer()

    def _sound(self, replies: Iterable[Any], decode: Callable[[Any], T]) -> list[T]:
        """Decode replies, leaving out the absent and the damaged."""
        return rows.sound(filter(None, replies), decode, self._on_fault)

    def _one(self, reply: Any, decode: Callable[[Any], T]) -> T | None:
        return next(iter(self._sound([reply], decode)), None)

    def _counter(self, name: str) -> int:
        return self._link.era + int(self._link.read("HGET", "meta", name))

    def _apply(self, script: str, asks: AskBuffer) -> None:
        for batch in batches(asks.take().items()):
            self._link.run(script, *flat(batch))
