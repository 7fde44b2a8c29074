"""Reads a redis:// address. No message quotes it, since any part may be a misplaced password."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from krites_core.errors import ConfigError

_FORM = "redis://[user:password@]host[:port][/database][?prefix=name], or rediss:// for TLS"
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    prefix: str
    database: int
    options: dict[str, Any] = field(repr=False)
    """The client's credentials and TLS settings."""

    def __str__(self) -> str:
        return f"Redis at {self.host}:{self.port}"


def parse(url: str) -> Address:
    malformed = ConfigError(
        f"cannot read the Redis address; write {_FORM}, and percent-encode the password"
    )
    try:
        parts = urlsplit(url.strip())
        port, database = parts.port or 6379, int(parts.path.strip("/") or 0)
    except ValueError:
        raise malformed from None
    cut_short = parts.fragment or "@" in parts.query
    if parts.scheme not in ("redis", "rediss") or not parts.hostname or cut_short:
        raise malformed
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    prefix = query.pop("prefix", "krites")
    if not re.fullmatch(r"[\w.:-]{1,100}", prefix):
        raise ConfigError("the Redis prefix must be 1 to 100 letters, digits, or any of _ . : -")
    tls = parts.scheme == "rediss"
    for name, path in query.items():
        if not (tls and name in _TLS_FILES):
            raise ConfigError(
                "the Redis address has an unknown option; it takes prefix and, with rediss://,"
                f" {', '.join(_TLS_FILES)}"
            )
        if not Path(path).is_file():
            raise ConfigError(f"{name} in the Redis address names no file")
    credentials = {"username": parts.username, "password": parts.password}
    options = {name: unquote(value) for name, value in credentials.items() if value}
    return Address(parts.hostname, port, prefix, database, {**options, **query, "ssl": tls})
