"""What a call inherits from its callers: the tenant, the opt-out, and the calls around it.

LlamaIndex may start a model only when a stream is first read, which can be in another thread and
after the caller's `with` block has ended. So streams carry the context they were made in.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar
from uuid import UUID

from krites_core import ConfigError, Hit, Krites
from krites_llamaindex._outcome import Outcome
from krites_llamaindex._steps import Step

T = TypeVar("T")


@dataclass(slots=True)
class Watch:
    """A query that the handler follows. A wrapper that takes it up leaves its `Krites` here."""

    question: str
    taken_by: Krites | None = None
    hit: Hit | None = None

    @property
    def served(self) -> bool:
        return bool(self.hit and self.taken_by and not self.taken_by.shadow)


@dataclass(slots=True)
class Enclosing:
    """A wrapper's call, as seen from the code that runs inside it."""

    krites: Krites
    outcome: Outcome
    hit: Hit | None = None


@dataclass(frozen=True, slots=True)
class Context:
    tenant: str = ""
    cache: bool = True
    enclosing: tuple[Enclosing, ...] = ()
    watch: Watch | None = None
    step: Step | None = None


EMPTY = Context()
current = ContextVar("krites_llamaindex", default=EMPTY)


@contextmanager
def krites_context(*, tenant: str | int | UUID | None = None, cache: bool = True) -> Iterator[None]:
    """Name the tenant of the calls in a `with` block, or keep them from the cache altogether.

    It holds for this thread or task and the tasks it starts. Inner blocks inherit both.
    """
    if not isinstance(tenant, str | int | UUID | None):
        raise ConfigError(f"tenant is {type(tenant).__name__}; pass a string, a number or a UUID")
    outer = current.get()
    name = outer.tenant if tenant is None else str(tenant)
    with using(replace(outer, tenant=name, cache=cache and outer.cache)):
        yield


@contextmanager
def using(context: Context) -> Iterator[None]:
    token = current.set(context)
    try:
        yield
    finally:
        current.reset(token)


def carry(items: Iterator[T], context: Context) -> Generator[T, None, None]:
    """Make each item under `context`, which does not leak to the reader between items."""
    try:
        while True:
            with using(context):
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item
    finally:
        if isinstance(items, Generator):
            items.close()


async def acarry(items: AsyncIterator[T], context: Context) -> AsyncGenerator[T, None]:
    try:
        while True:
            with using(context):
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        if isinstance(items, AsyncGenerator):
            await items.aclose()
