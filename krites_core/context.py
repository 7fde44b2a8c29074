"""Who is asking, and whether they want the cache. One variable holds it for every framework."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar
from uuid import UUID

from krites_core.conditions import Audience, known_audience
from krites_core.errors import ConfigError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Caller:
    """What the surrounding `krites_context` blocks say. An adapter may subclass it to pass more."""

    tenant: str = ""
    cache: bool = True
    audience: Audience | None = field(default=None, kw_only=True, hash=False)

    @staticmethod
    def current() -> "Caller":
        return _current.get()

    def within(self, *, tenant: object = None, cache: bool = True, audience: object = None) -> Self:
        """The caller inside one more block. Raises `ConfigError` for a bad tenant or audience."""
        if tenant is None and cache and audience is None:
            return self
        if not isinstance(tenant, str | int | UUID | None):
            raise ConfigError(
                f"tenant is {type(tenant).__name__}; pass a string, an integer or a UUID"
            )
        name = self.tenant if tenant is None else str(tenant)
        known = {**(self.audience or {}), **known_audience(audience)}
        return replace(self, tenant=name, cache=cache and self.cache, audience=known or None)

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def carry(
        self, items: Iterator[T], on_item: Callable[[], None] | None = None
    ) -> Generator[T, None, None]:
        """Make each item as this caller, who does not leak to the reader between items.

        A stream starts work when it is read, which can be in another thread and after the block
        that opened it has ended. `on_item` is called before each item is handed over.
        """
        try:
            while True:
                with self.entered():
                    try:
                        item = next(items)
                    except StopIteration:
                        return
                if on_item:
                    on_item()
                yield item
        finally:
            if isinstance(items, Generator):
                items.close()

    async def acarry(
        self, items: AsyncIterator[T], on_item: Callable[[], None] | None = None
    ) -> AsyncGenerator[T, None]:
        try:
            while True:
                with self.entered():
                    try:
                        item = await anext(items)
                    except StopAsyncIteration:
                        return
                if on_item:
                    on_item()
                yield item
        finally:
            if isinstance(items, AsyncGenerator):
                await items.aclose()


_ANYONE = Caller()
_current = ContextVar("krites_caller", default=_ANYONE)


@contextmanager
def krites_context(
    *, tenant: str | int | UUID | None = None, cache: bool = True, audience: Audience | None = None
) -> Iterator[None]:
    """Name the tenant and audience of the framework calls in a `with` block, or skip the cache.

    It holds for this thread or task and the tasks it starts. Inner blocks inherit it all, and add
    to the audience. Methods of `Krites` itself take `tenant=` and `audience=` instead.
    """
    with _current.get().within(tenant=tenant, cache=cache, audience=audience).entered():
        yield
