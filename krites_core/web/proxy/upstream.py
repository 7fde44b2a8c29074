"""The one server that the proxy calls, and the passing of a request and its reply."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Literal

import aiohttp
from starlette.requests import Request
from starlette.types import Send
from yarl import URL

from krites_core import ConfigError

UPSTREAM_KEY = "KRITES_UPSTREAM_KEY"

_ONE_HOP = "connection|content-length|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade"
_NOT_SENT = re.compile(
    f"{_ONE_HOP}|accept-encoding|authorization|cookie|expect|host|(x-)?api-key|x-krites-.*".encode()
)
_NOT_RETURNED = re.compile(
    f"{_ONE_HOP}|alt-svc|content-encoding|date|server|set-cookie|x-krites-.*".encode()
)
_LAST_EVENT = re.compile(rb'(data: ?\[DONE\]|"type": ?"message_stop"\s*\})\s*$')
# A model may think for minutes before it sends anything. The providers' SDKs wait as long.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=600)
_MAX_KEPT_BYTES = 16_000_000
# A shorter key is a placeholder for a local server, and may occur in any text.
_MIN_SECRET_CHARS = 8


class UpstreamError(Exception):
    """The upstream gave no reply that can be passed on. The message holds no key or user text."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Upstream:
    """`url` is the provider's address before /v1. Raises `ConfigError` for one that cannot work."""

    url: str
    key: str = field(default="", repr=False)
    curated_for: Literal["all"] | None = None

    def __post_init__(self) -> None:
        try:
            url = URL(self.url)
        except ValueError:
            url = URL()
        if url.user or url.password or "?" in self.url or "#" in self.url:
            raise ConfigError(f"--upstream takes no password or query; put a key in {UPSTREAM_KEY}")
        if url.scheme not in ("http", "https") or not url.host:
            raise ConfigError("--upstream is not an address, such as https://api.openai.com")
        if url.path.rstrip("/").endswith("/v1"):
            raise ConfigError("--upstream is the address before /v1; leave that part out")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ConfigError(f"{UPSTREAM_KEY} cannot travel in a header; use printable ASCII only")
        object.__setattr__(self, "url", str(url).rstrip("/"))


def new_session() -> aiohttp.ClientSession:
    """It keeps no cookie, which would pass between customers, and adds no header of its own."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["accept", "accept-encoding", "content-type", "user-agent"],
        timeout=_TIMEOUT,
    )


class Exchange:
    """One request on its way to the upstream, and its reply on the way back.

    kept: the reply's bytes so far, if they were asked for and are not too many.
    started: the client has been sent the status.
    ended: the reply's last bytes have come.
    """

    def __init__(
        self, upstream: Upstream, session: aiohttp.ClientSession, request: Request, body: bytes
    ) -> None:
        self.upstream, self._session, self.request, self.body = upstream, session, request, body
        self.headers = [pair for pair in request.headers.raw if not _NOT_SENT.fullmatch(pair[0])]
        self.kept: bytearray | None = None
        self.succeeded = self.streams = self.started = self.ended = False
        self._status = 0
        self._returned: list[tuple[bytes, bytes]] = []

    async def chunks(self, *, keep: bool = False) -> AsyncGenerator[bytes, None]:
        """Call the upstream. A stream comes as it arrives, and any other reply in one piece."""
        self.kept = bytearray() if keep else None
        try:
            async with await self._call() as reply:
                self._take_head(reply)
                if not self.streams:
                    body = self._relayed(await reply.read())
                    self._returned.append((b"content-length", b"%d" % len(body)))
                    self.ended = True
                    yield body
                    return
                yield b""  # So that the status goes out at once.
                async for chunk in reply.content.iter_any():
                    self.ended = self.ended or bool(_LAST_EVENT.search(chunk[-100:]))
                    yield self._relayed(chunk)
                self.ended = True
        except aiohttp.ClientError as error:
            status = 504 if isinstance(error, TimeoutError) else 502
            problem = f"The call to the upstream failed ({type(error).__name__})."
            raise UpstreamError(problem, status) from None

    async def send(self, chunks: AsyncGenerator[bytes, None], send: Send) -> None:
        """Pass the reply on. With no chunks, as when the judge wins the race, nothing is sent."""
        async with aclosing(chunks):
            async for chunk in chunks:
                if not self.started:
                    self.started = True
                    head = {"status": self._status, "headers": self._returned}
                    await send({"type": "http.response.start", **head})
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        if self.started:
            await send({"type": "http.response.body"})

    async def _call(self) -> aiohttp.ClientResponse:
        scope, key, given = self.request.scope, self.upstream.key, self.request.headers
        headers = [(name.decode(), value.decode(errors="replace")) for name, value in self.headers]
        headers.append(("accept-encoding", "identity"))
        # The key goes where the app put its token, since that is where its provider looks.
        if key and "authorization" in given:
            headers.append(("authorization", f"Bearer {key}"))
        if key and ("x-api-key" in given or scope["path"].startswith("/v1/messages")):
            headers.append(("x-api-key", key))
        target = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))
        url = URL(self.upstream.url + target.decode(errors="replace"), encoded=True)
        return await self._session.request(
            scope["method"], url, headers=headers, data=self.body or None, allow_redirects=False
        )

    def _take_head(self, reply: aiohttp.ClientResponse) -> None:
        # Passed on, a redirect would take the client and its token to another address.
        if 300 <= reply.status < 400 and "location" in reply.headers:
            raise UpstreamError(
                "The upstream redirects elsewhere. Give --upstream its new address."
            )
        self._status, self.succeeded = reply.status, reply.status == 200
        kind = reply.headers.get("content-type", "")
        self.streams = self.succeeded and kind.startswith("text/event-stream")
        named = ((name.lower(), self._without_key(value)) for name, value in reply.raw_headers)
        self._returned = [pair for pair in named if not _NOT_RETURNED.fullmatch(pair[0])]

    def _relayed(self, chunk: bytes) -> bytes:
        # Gateways also report errors with a 200. The model's own text is left as it is.
        if not self.succeeded or b'"error"' in chunk:
            chunk = self._without_key(chunk)
        if self.kept is not None:
            self.kept += chunk
            self.kept = self.kept if len(self.kept) <= _MAX_KEPT_BYTES else None
        return chunk

    def _without_key(self, text: bytes) -> bytes:
        key = self.upstream.key.encode()
        return text.replace(key, b"[key]") if len(key) >= _MIN_SECRET_CHARS else text
