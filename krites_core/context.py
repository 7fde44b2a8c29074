"""Who is asking, and whether they want the cache. One variable holds it for every framework."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self, TypeVar, cast

from krites_core.conditions import Audience, known_audience
from krites_core.errors import ConfigError
from krites_core.text import Tenant, tenant_name

T = TypeVar("T")


def checked_life(ttl_seconds: object) -> float:
    """Raises `ConfigError` unless this is a number of seconds. 0 means that nothing is stored."""
    is_number = isinstance(ttl_seconds, Real) and not isinstance(ttl_seconds, bool)
    if not (is_number and 0 <= (seconds := cast(float, ttl_seconds)) <= 1e18):
        raise ConfigError(f"ttl_seconds={ttl_seconds!r} is out of range; use a number, 0 or more")
    return float(seconds)


@dataclass(frozen=True, slots=True)
class Caller:
    """What the surrounding `krites_context` blocks say. An adapter may subclass it to pass more."""

    tenant: str = ""
    cache: bool = True
    audience: Audience | None = field(default=None, kw_only=True, hash=False)
    ttl_seconds: float | None = field(default=None, kw_only=True)

    @staticmethod
    def current() -> "Caller":
        return _blocks.get()[-1][0]

    def within(
        self,
        *,
        tenant: object = None,
        cache: bool = True,
        audience: object = None,
        ttl_seconds: object = None,
    ) -> Self:
        """The caller inside one more block. Raises `ConfigError` for a value that is unusable."""
        if tenant is None and cache and audience is None and ttl_seconds is None:
            return self
        if not isinstance(tenant, Tenant | None):
            raise ConfigError(
                f"tenant is {type(tenant).__name__}; pass a string, an integer or a UUID"
            )
        name = self.tenant if tenant is None else tenant_name(tenant)
        if name:
            _namings.count += 1
        known = {**(self.audience or {}), **known_audience(audience)}
        life = self.ttl_seconds if ttl_seconds is None else checked_life(ttl_seconds)
        return replace(
            self, tenant=name, cache=cache and self.cache, audience=known or None, ttl_seconds=life
        )

    @contextmanager
    def entered(self) -> Iterator[None]:
        """A block in a generator may end in another context, or after the block around it.

        So it ends only where it is still open. Resetting a token would raise in the first case, and
        in the second bring back a tenant whose block is over.
        """
        outer, block = _blocks.get(), [self]
        _blocks.set((*outer, block))
        try:
            yield
        finally:
            if any(each is block for each in _blocks.get()):
                _blocks.set(outer)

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


class _Namings:
    count = 0


class TenantWatch:
    """Tells whether the app has named a tenant since this object was made.

    A tenant travels in a context variable, which a new thread or a stream that is read later does
    not inherit. So in an app that has tenants, a call without one may be any tenant's.
    """

    def __init__(self) -> None:
        self.given = bool(Caller.current().tenant)
        self._namings = _namings.count

    @property
    def named(self) -> bool:
        return self.given or _namings.count != self._namings


_namings = _Namings()
_OUTERMOST = ([Caller()],)
_blocks = ContextVar[tuple[list[Caller], ...]]("krites_blocks", default=_OUTERMOST)
"""The caller of each open block, in a list that gives the block an identity."""


@contextmanager
def krites_context(
    *,
    tenant: Tenant | None = None,
    cache: bool = True,
    audience: Audience | None = None,
    ttl_seconds: float | None = None,
) -> Iterator[None]:
    """Name the tenant and audience of the framework calls in a `with` block, or skip the cache.

    `ttl_seconds` is how long their generated answers are kept; 0 keeps none.

    It holds for this thread or task and the tasks it starts. Inner blocks inherit it all, and add
    to the audience. Methods of `Krites` itself take `tenant=` and `audience=` instead.
    """
    inner = Caller.current().within(
        tenant=tenant, cache=cache, audience=audience, ttl_seconds=ttl_seconds
    )
    with inner.entered():
        yield
