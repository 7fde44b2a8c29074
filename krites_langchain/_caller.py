"""Who is asking, and whether they want the cache."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import UUID

from krites_langchain._faults import UncacheableError

Tenant = str | int | UUID


class Caller(NamedTuple):
    tenant: str
    cache: bool


_ambient: ContextVar[tuple[Tenant | None, bool]] = ContextVar("krites", default=(None, True))

# Set beneath a KritesRunnable that caches the whole run. Caching its model calls as well would
# count each request twice, and carry an answer past a new `version`.
covered: ContextVar[bool] = ContextVar("krites_covered", default=False)


@contextmanager
def krites_context(*, tenant: Tenant | None = None, cache: bool = True) -> Iterator[None]:
    """Name the tenant of the calls made in this block, or keep them out of the cache.

    Completion LLMs need this, since LangChain consults the cache before it shows their metadata
    to anyone. For other calls, a tenant in the metadata wins over this one.
    """
    outer_tenant, outer_cache = _ambient.get()
    token = _ambient.set((outer_tenant if tenant is None else tenant, cache and outer_cache))
    try:
        yield
    finally:
        _ambient.reset(token)


def caller(metadata: Mapping[str, Any]) -> Caller:
    """The caller that a call's metadata and the surrounding `krites_context` describe."""
    tenant, cache = _ambient.get()
    if metadata.get("krites_tenant") is not None:
        tenant = metadata["krites_tenant"]
    if not isinstance(tenant, Tenant | None):
        raise UncacheableError(f"a tenant is a str, int or UUID, not {type(tenant)}")
    wanted = cache and bool(metadata.get("krites_cache", True))
    return Caller("" if tenant is None else str(tenant), wanted)
