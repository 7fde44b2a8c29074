"""Who may use the server: its two tokens, the names it answers to, and what each path needs."""

import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from urllib.parse import urlsplit

from krites_core import ConfigError

API_TOKEN = "KRITES_API_TOKEN"
ADMIN_TOKEN = "KRITES_ADMIN_TOKEN"


class Role(IntEnum):
    """Each role may do all that the ones before it may."""

    ANYONE = 0
    APP = 1
    ADMIN = 2


_APP_PATHS = frozenset(["/v1/lookup", "/v1/update", "/v1/feedback", "/openapi.json"])


def role_needed(path: str) -> Role:
    """A path that is not named here needs the admin token, so a new route starts out closed."""
    if path in ("/healthz", "/sign-in") or path.startswith("/static/"):
        return Role.ANYONE
    return Role.APP if path in _APP_PATHS else Role.ADMIN


def same_secret(given: str, secret: str) -> bool:
    """Compare in constant time. An empty secret matches nothing."""
    return bool(secret) and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


@dataclass(frozen=True, slots=True)
class Tokens:
    """The admin token, and the API token or "". Raises `ConfigError` for ones that cannot work."""

    admin: str = field(repr=False)
    api: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        for name, token in ((ADMIN_TOKEN, self.admin), (API_TOKEN, self.api)):
            if not (token.isascii() and token.isprintable()):
                raise ConfigError(f"{name} cannot travel in a header; use printable ASCII only")
        if self.admin == self.api:
            raise ConfigError(f"{API_TOKEN} and {ADMIN_TOKEN} are the same; give each its own")

    def role(self, token: str) -> Role:
        if same_secret(token, self.admin):
            return Role.ADMIN
        return Role.APP if same_secret(token, self.api) else Role.ANYONE

    def derive(self, purpose: str) -> str:
        """A secret that every worker agrees on, and that changes with the admin token."""
        return hmac.new(self.admin.encode(), purpose.encode(), "sha256").hexdigest()


@dataclass(frozen=True, slots=True)
class Hosts:
    """The Host headers that the server answers.

    Another site can point a name of its own at this machine, and a browser would then let its
    scripts read the replies. So a name must be listed. An address cannot be re-pointed, so a
    server that listens beyond loopback accepts any, as a load balancer's health check needs.
    """

    listening_on: str = "127.0.0.1"
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self.names:
            if not _address(name) and ("/" in name or "*" in name or not _hostname(name)):
                raise ConfigError(f"{name!r} is not a host name, such as krites.example.com")

    @property
    def local(self) -> bool:
        return _is_loopback(self.listening_on)

    def accepts(self, header: str) -> bool:
        name = _hostname(header)
        if _is_loopback(name) or (_address(name) and not self.local):
            return True
        listed = (self.listening_on, *self.names)
        return bool(name) and any(name in (each, _hostname(each)) for each in listed)


def is_cross_site(headers: Mapping[str, str]) -> bool:
    """Whether a browser says that another site, or another port, caused this request."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _hostname(header: str) -> str:
    try:
        return "" if "@" in header else urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
