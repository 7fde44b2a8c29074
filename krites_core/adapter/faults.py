"""Keeps an adapter's own troubles from failing a call."""

from collections.abc import Iterator
from contextlib import contextmanager

from krites_core.cache import Krites
from krites_core.errors import KritesError


class UncacheableError(KritesError):
    """A call has to go around the cache. The message is logged, so it holds no user text."""


@contextmanager
def tolerated(krites: Krites) -> Iterator[None]:
    """Swallow what the block raises: `UncacheableError` warns once, and any other is a fault."""
    try:
        yield
    except UncacheableError as error:
        krites.warn_once(f"a call was not cached: {error}")
    except Exception as error:
        krites.fault(error)
