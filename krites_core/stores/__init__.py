"""The record: SQLite on one machine, Redis for a fleet."""

import os
import re
from pathlib import Path

from krites_core.errors import ConfigError
from krites_core.indexes.base import Index
from krites_core.stores.base import OnFault, Store

Location = str | os.PathLike[str]


def store_at(
    location: Location, *, index: Index | None, timeout_seconds: float, on_fault: OnFault
) -> Store:
    """The store that `location` names, not yet opened."""
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise ConfigError('store must be a folder, ":memory:" or a redis:// address')
    scheme, is_url, _ = os.fspath(location).partition("://")
    if not is_url:
        if isinstance(location, str) and re.fullmatch(r"[\w.-]{2,}:\d+", location):
            raise ConfigError(f"for a server, write redis://{location}; for a folder, ./{location}")
        from krites_core.stores.sqlite import SqliteStore

        folder = None if location == ":memory:" else Path(location).expanduser().absolute()
        return SqliteStore(folder, index, timeout_seconds, on_fault)
    if not scheme.startswith("redis"):
        raise ConfigError(f'no store speaks {scheme}://; use a folder, ":memory:" or redis://')
    if index is not None:
        raise ConfigError("a Redis store searches its own vector sets; leave out index=")
    from krites_core.stores.redis import RedisStore

    return RedisStore(os.fspath(location), timeout_seconds, on_fault)
