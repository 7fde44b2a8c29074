"""What each part of the Redis store is built on."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from krites_core.stores import rows
from krites_core.stores.base import DamageCount, OnFault, batches
from krites_core.stores.buffer import AskBuffer
from krites_core.stores.redis.address import parse
from krites_core.stores.redis.link import Link
from krites_core.stores.redis.packing import flat

T = TypeVar("T")


class Keyspace:
    def __init__(self, url: str, timeout_seconds: float, on_fault: OnFault) -> None:
        self._link = Link(parse(url), timeout_seconds)
        self._damage = DamageCount(on_fault)
        self._on_fault: OnFault = self._damage
        self._touched = AskBuffer()
        self._bumped = AskBuffer()

    def damage_seen(self) -> int:
        return self._damage.count

    def _sound(self, replies: Iterable[Any], decode: Callable[[Any], T]) -> list[T]:
        """Decode replies, leaving out the absent and the damaged."""
        return rows.sound(filter(None, replies), decode, self._on_fault)

    def _one(self, reply: Any, decode: Callable[[Any], T]) -> T | None:
        return next(iter(self._sound([reply], decode)), None)

    def _apply(self, script: str, asks: AskBuffer) -> None:
        for batch in batches(asks.take().items()):
            self._link.run(script, *flat(batch))
