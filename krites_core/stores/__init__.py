"""The record: SQLite on one machine, Redis for a fleet."""

import os
import re
from pathlib import Path

from krites_core.errors import ConfigError
from krites_core.search.indexes.base import Index
from krites_core.stores.base import OnFault, Store

Location = str | os.PathLike[str]


# Text that was meant as a server's address: "redis:/host", "user:password@host", "host:6379/0".
_MISTYPED_ADDRESS = re.compile(
    r"(?i)\s*(?:rediss?(?::|//)|[^/\\:]*:(?![/\\])[^@]*@|[\w.-]{2,}:\d+(?:$|[/?]))"
)


def is_address(location: object) -> bool:
    """Whether this looks like a server's address. It may hold a password, so never quote it."""
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str) or text == ":memory:":
        return False
    return "://" in text or _MISTYPED_ADDRESS.match(text) is not None


def store_at(
    location: Location,
    *,
    index: Index | None,
    timeout_seconds: float,
    on_fault: OnFault,
    may_be_read_only: bool = False,
) -> Store:
    """The store that `location` names, not yet opened.

    With `may_be_read_only`, a folder that cannot be written opens for reading.
    """
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise ConfigError('store must be a folder, ":memory:" or a redis:// address')
    if not is_address(location):
        from krites_core.stores.sqlite import SqliteStore

        folder = None if location == ":memory:" else Path(location).expanduser().absolute()
        return SqliteStore(
            folder, index, timeout_seconds, on_fault, may_be_read_only=may_be_read_only
        )
    scheme, is_url, _ = os.fspath(location).strip().partition("://")
    if not (is_url and re.fullmatch(r"[\w+]+", scheme)):
        raise ConfigError(
            "the store looks like a server's address that is mistyped. For a server, write"
            " redis://[user:password@]host:port, as a string; for a folder, start it with ./"
        )
    if not scheme.startswith("redis"):
        raise ConfigError(f'no store speaks {scheme}://; use a folder, ":memory:" or redis://')
    if index is not None:
        raise ConfigError("a Redis store searches its own vector sets; leave out index=")
    from krites_core.stores.redis import RedisStore

    return RedisStore(os.fspath(location), timeout_seconds, on_fault)
