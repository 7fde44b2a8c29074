"""The three backends, and which of them a `store=` names."""

import os
import re
from pathlib import Path

from krites_core.errors import ConfigError
from krites_core.storage.contract import Backend, OnFault

Location = str | os.PathLike[str]

_CHOICES = 'a folder, ":memory:", or a postgresql:// or redis:// address'
# Text that was meant as a server's address: "redis:/host", "user:password@host", "host:6379/0",
# "host=db password=secret".
_MISTYPED_ADDRESS = re.compile(
    r"(?i)\s*(?:(?:rediss?|postgres(?:ql)?)(?::|//)|[^/\\:]*:(?![/\\])[^@]*@"
    r"|[\w.-]{2,}:\d+(?:$|[/?])|(?:host|dbname|user|password)\s*=)"
)


def is_address(location: object) -> bool:
    """Whether this looks like a server's address. It may hold a password, so never quote it."""
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str) or text == ":memory:":
        return False
    return "://" in text or _MISTYPED_ADDRESS.match(text) is not None


def backend_at(
    location: Location,
    *,
    timeout_seconds: float,
    on_fault: OnFault,
    may_be_read_only: bool = False,
) -> Backend:
    """The backend that `location` names, not yet opened.

    With `may_be_read_only`, a folder that cannot be written opens for reading.
    """
    if not isinstance(location, str | os.PathLike) or not os.fspath(location):
        raise ConfigError(f"store must be {_CHOICES}")
    if not is_address(location):
        from krites_core.storage.backends.sqlite import SqliteBackend

        folder = None if location == ":memory:" else Path(location).expanduser().absolute()
        return SqliteBackend(folder, timeout_seconds, on_fault, may_be_read_only)
    address = os.fspath(location).strip()
    scheme, is_url, _ = address.partition("://")
    if not (is_url and re.fullmatch(r"[\w+]+", scheme)):
        raise ConfigError(
            "the store looks like a server's address that is mistyped. For a server, write"
            " postgresql://user@host/database or redis://host:port, as a string; for a folder,"
            " start it with ./"
        )
    if scheme.startswith("postgres"):
        from krites_core.storage.backends.postgres import PostgresBackend

        return PostgresBackend(address, timeout_seconds, on_fault)
    if scheme.startswith(("redis", "valkey")):
        from krites_core.storage.backends.redis import RedisBackend

        return RedisBackend(address, timeout_seconds, on_fault)
    raise ConfigError(f"no store speaks {scheme}://; use {_CHOICES}")
