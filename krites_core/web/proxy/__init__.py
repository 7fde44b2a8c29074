"""`krites serve --upstream`: a provider's API with the cache in front. It sits behind the gate."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from krites_core import Caller, ConfigError, Hit, Krites
from krites_core.adapter import Answer, CachedCall, tolerated
from krites_core.web.access import PROXIED
from krites_core.web.proxy import chat_completions, messages
from krites_core.web.proxy.reading import ChatRequest, Dialect, caller_of, read_request
from krites_core.web.proxy.upstream import Exchange, Upstream, UpstreamError, new_session
from krites_core.web.refusals import refusal
from krites_core.web.site import site_of

log = logging.getLogger("krites.web")

_DIALECTS: dict[str, Dialect] = {"/v1/chat/completions": chat_completions, "/v1/messages": messages}
# Reading more than this on the event loop would hold up every open stream.
_SMALL_BYTES = 100_000


class Proxy:
    def __init__(self, app: ASGIApp, upstream: Upstream) -> None:
        self._app, self._upstream = app, upstream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            async with new_session() as self._session:
                return await self._app(scope, receive, send)
        path = scope["path"]
        method = "GET" if path.startswith("/v1/models") else "POST"
        if not (PROXIED.fullmatch(path) and scope.get("method") == method):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            caller = caller_of(request.headers)
        except ConfigError as error:
            return await refusal(request, 400, str(error))(scope, receive, send)
        exchange = Exchange(self._upstream, self._session, request, await request.body())
        try:
            async with asyncio.timeout(None) as limit:
                watching = asyncio.create_task(_cancel_on_hang_up(receive, exchange, limit))
                try:
                    await self._answer(exchange, caller, send)
                finally:
                    watching.cancel()
        except TimeoutError:
            if not limit.expired():
                raise
        except UpstreamError as error:
            log.warning("%s", error)
            # Otherwise the reply stays unfinished, so that the client sees that it was cut.
            if not exchange.started:
                await refusal(request, error.status, str(error))(scope, receive, send)
        return None

    async def _answer(self, exchange: Exchange, caller: Caller, send: Send) -> None:
        krites = site_of(exchange.request).attachment.krites
        chat = await self._read(krites, exchange, caller) if krites and caller.cache else None
        if krites is None or chat is None:
            return await exchange.send(exchange.chunks(), send)
        call = _ProxiedCall(krites, chat, exchange)
        await exchange.send(call.astream(call.chunks), send)
        if call.served:
            await call.served(exchange.request.scope, exchange.request.receive, send)
        return None

    async def _read(self, krites: Krites, exchange: Exchange, caller: Caller) -> ChatRequest | None:
        if dialect := _DIALECTS.get(exchange.request.scope["path"]):
            read = partial(read_request, dialect, exchange, caller)
            with tolerated(krites):
                return (
                    await asyncio.to_thread(read) if len(exchange.body) > _SMALL_BYTES else read()
                )
        return None


async def _cancel_on_hang_up(receive: Receive, exchange: Exchange, limit: asyncio.Timeout) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    # An SDK hangs up as soon as it has read the last event, and that reply is worth storing.
    if not exchange.ended:
        limit.reschedule(0)


class _ProxiedCall(CachedCall[Response]):
    def __init__(self, krites: Krites, chat: ChatRequest, exchange: Exchange) -> None:
        super().__init__(krites)
        self.request, self.may_race = chat.request, chat.may_race
        self._chat, self._exchange = chat, exchange
        self._reply: dict[str, object] = {}

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        exchange = self._exchange
        async for chunk in exchange.chunks(keep=True):
            yield chunk
        if exchange.succeeded and exchange.kept is not None:
            whole = partial(self._chat.whole_reply, bytes(exchange.kept), streamed=exchange.streams)
            with tolerated(self.krites):
                large = len(exchange.kept) > _SMALL_BYTES
                self._reply = await asyncio.to_thread(whole) if large else whole()

    def serve(self, hit: Hit) -> Response:
        headers = {"X-Krites-Origin": hit.origin, "X-Krites-Hit-Id": hit.id}
        kind = "text/event-stream" if self._chat.streams else "application/json"
        return Response(self._chat.replay(hit), headers=headers, media_type=kind)

    def answer(self, result: object) -> Answer | None:
        return self._chat.answer(self._reply)

    def shows(self, chunk: bytes) -> bool:
        streams = self._exchange.succeeded and self._exchange.streams
        return not streams or self._chat.shows_content(self._exchange.kept)

    def replay(self, served: Response) -> list[bytes]:
        """A hit is sent as a response of its own."""
        return []
