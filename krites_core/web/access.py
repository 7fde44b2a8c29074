"""Who may use the server: its two tokens, the names it answers to, and what each path needs."""

import hmac
import ipaddress
import re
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
    REVIEWER = 2
    EDITOR = 3
    ADMIN = 4


_APP_PATHS = frozenset(["/v1/lookup", "/v1/update", "/v1/feedback", "/openapi.json"])
# All that the proxy passes on. No part of a model's name starts with a dot, so none is "..".
PROXIED = re.compile(
    r"/v1/(chat/completions|messages(/count_tokens)?|responses(/input_tokens)?|embeddings"
    r"|models(/\w[\w.:@+-]*)*)",
    re.ASCII,
)
_SCREENS = frozenset(["", "review", "answers", "gaps", "checks", "try", "sign-out"])
_EDITORS_PAGES = ("/answers/new", "/answers/upload", "/answers/preview", "/answers/import")
_REVIEWERS_POSTS = frozenset(
    ["/review/decide", "/review/reject", "/review/undo", "/try", "/sign-out"]
)
READS = ("GET", "HEAD")


def role_needed(path: str, method: str = "GET") -> Role:
    """The least role for a path. An unlisted screen needs an admin, and a change an editor."""
    if path in ("/healthz", "/sign-in", "/welcome") or path.startswith("/static/"):
        return Role.ANYONE
    if path in _APP_PATHS or PROXIED.fullmatch(path):
        return Role.APP
    if path[1:].partition("/")[0] not in _SCREENS:
        return Role.ADMIN
    if method in READS:
        return Role.EDITOR if path.startswith(_EDITORS_PAGES) else Role.REVIEWER
    return Role.REVIEWER if path in _REVIEWERS_POSTS else Role.EDITOR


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


@dataclass(frozen=True, slots=True)
class SignOn:
    """The header in which a single sign-on proxy names the user, and that proxy's addresses."""

    header: str = ""
    proxies: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.header and not self.proxies:
            raise ConfigError("--user-header needs --trusted-proxy, or anyone could name any user")
        for proxy in self.proxies:
            try:
                everyone = ipaddress.ip_network(proxy, strict=False).prefixlen == 0
            except ValueError:
                raise ConfigError(f"{proxy!r} is not an address, or a network") from None
            if everyone:
                raise ConfigError(f"{proxy} would trust everyone; give the proxy's own address")

    def trusts(self, peer: str) -> bool:
        if not (self.header and (address := _address(peer))):
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in ipaddress.ip_network(at, strict=False) for at in self.proxies)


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
