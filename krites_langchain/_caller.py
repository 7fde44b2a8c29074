"""Who is asking, going by LangChain's metadata as well as `krites_context`."""

import functools
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from krites_core import Caller, ConfigError
from krites_langchain._faults import UncacheableError

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

# Set beneath a KritesRunnable that caches the whole run. Caching its model calls as well would
# count each request twice, and carry an answer past a new `version`.
covered: ContextVar[bool] = ContextVar("krites_covered", default=False)


def caller_of(metadata: Mapping[str, Any], tenant: object = None) -> Caller:
    """A tenant in the metadata wins over `tenant`, which wins over the context's."""
    named = metadata.get("krites_tenant")
    try:
        return Caller.current().within(
            tenant=tenant if named is None else named,
            cache=bool(metadata.get("krites_cache", True)),
        )
    except ConfigError as error:
        raise UncacheableError(str(error)) from error


def kept(stream: T, caller: Caller) -> T:
    """`stream`, run as `caller`. If that says nothing, the block it is read in still counts."""
    if caller.tenant or not caller.cache:
        if isinstance(stream, Generator):
            return cast(T, caller.carry(stream))
        if isinstance(stream, AsyncGenerator):
            return cast(T, caller.acarry(stream))
    return stream


def keeping_caller(method: Method) -> Method:
    """A generator method whose streams keep the block that they were opened in."""

    @functools.wraps(method)
    def opened(*args: Any, **kwargs: Any) -> Any:
        return kept(method(*args, **kwargs), Caller.current())

    return cast(Method, opened)
