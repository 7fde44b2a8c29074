"""Puts the server together."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib import resources

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from krites_core import Krites
from krites_core.monitoring.prices import Prices
from krites_core.web import api, console, refusals
from krites_core.web.access import Hosts, SignOn, Tokens
from krites_core.web.api.shortcut import LookupShortcut
from krites_core.web.gate import Envelope, RequestGate
from krites_core.web.proxy import Proxy
from krites_core.web.proxy.upstream import Upstream
from krites_core.web.site import Attachment, Site
from krites_core.web.uploads import Uploads

_UPKEEP_SECONDS = 2


def create_app(
    attach: Callable[[], Krites],
    tokens: Tokens,
    hosts: Hosts,
    prices: Prices,
    sign_on: SignOn | None = None,
    upstream: Upstream | None = None,
) -> FastAPI:
    """The ASGI app of one worker. It calls `attach` until that works, and closes the cache last.

    Workers share nothing but the store and the tokens. Run it without uvicorn's
    `proxy_headers`, which would hide the address that a request came from.
    """
    attachment = Attachment(attach)
    uploads, sign_on = Uploads(lambda: attachment.require().records.backend), sign_on or SignOn()
    site = Site(attachment, tokens, uploads, prices)
    proxies = ",".join([os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1"), *sign_on.proxies])

    def keep_up(stopping: threading.Event) -> None:
        while not stopping.wait(_UPKEEP_SECONDS):
            attachment.try_again()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(attachment):
            attachment.try_again()
            stopping = threading.Event()
            upkeep = threading.Thread(target=keep_up, args=(stopping,), daemon=True)
            upkeep.start()
            yield
            stopping.set()
            await asyncio.to_thread(upkeep.join)
            await asyncio.to_thread(uploads.stop)

    app = FastAPI(
        title="Krites",
        version="1",
        description=api.DESCRIPTION,
        # FastAPI's own documentation pages load scripts from the network.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # A query can hold the token or a customer's words, and so can an exception's message.
        telemetry={
            "exclude": lambda scope: bool(scope["query_string"]),
            "operation_spans": False,
            "logs": False,
        },
        lifespan=lifespan,
        middleware=[
            Middleware(Envelope),
            Middleware(ProxyHeadersMiddleware, proxies),
            Middleware(RequestGate, site, hosts, sign_on),
            Middleware(LookupShortcut),
            *([Middleware(Proxy, upstream)] if upstream else []),
        ],
        exception_handlers=refusals.HANDLERS,  # type: ignore[arg-type]
    )
    app.state.site = site
    api.add_to(app)
    console.add_to(app)
    shared = (resources.files("krites_core.reporting") / "templates" / "figures.css").read_bytes()

    @app.get("/static/figures.css", include_in_schema=False)
    async def styles_shared_with_the_report() -> Response:
        return Response(shared, media_type="text/css")

    app.mount("/static", StaticFiles(packages=[("krites_core.web", "static")]))
    return app
