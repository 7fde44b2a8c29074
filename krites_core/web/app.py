"""Puts the server together."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from importlib import resources
from pathlib import Path

from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from krites_core import Krites
from krites_core.monitoring.prices import Prices
from krites_core.web import api, console, refusals
from krites_core.web.access import Hosts, Tokens
from krites_core.web.api.shortcut import LookupShortcut
from krites_core.web.attachment import Attachment
from krites_core.web.gate import Envelope, Gate
from krites_core.web.jobs import Jobs
from krites_core.web.site import Site

_SESSION_SECONDS = 7 * 86_400
_UPKEEP_SECONDS = 2


def create_app(
    attach: Callable[[], Krites], tokens: Tokens, hosts: Hosts, work_folder: Path, prices: Prices
) -> FastAPI:
    """The ASGI app of one worker. It calls `attach` until that works, and closes the cache last.

    Workers share nothing but the store, the tokens and `work_folder`: a session is a signed cookie.
    """
    attachment = Attachment(attach)
    jobs = Jobs(work_folder, lambda: attachment.require().erasures)

    def keep_up(stopping: threading.Event) -> None:
        while not stopping.wait(_UPKEEP_SECONDS):
            attachment.try_again()
            with suppress(OSError):
                jobs.tidy()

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
            await asyncio.to_thread(jobs.stop)

    sessions = Middleware(
        SessionMiddleware,
        secret_key=tokens.derive("session"),
        # Cookies ignore ports, and two servers on one machine should not sign each other out.
        session_cookie=f"krites-{tokens.derive('cookie name')[:4]}",
        max_age=_SESSION_SECONDS,
    )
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
            sessions,
            Middleware(Gate, tokens, hosts),
            Middleware(LookupShortcut),
        ],
        exception_handlers=refusals.HANDLERS,  # type: ignore[arg-type]
    )
    app.state.site = Site(attachment, tokens, jobs, prices)
    api.add_to(app)
    console.add_to(app)
    shared = (resources.files("krites_core.reporting") / "templates" / "figures.css").read_bytes()

    @app.get("/static/figures.css", include_in_schema=False)
    async def styles_shared_with_the_report() -> Response:
        return Response(shared, media_type="text/css")

    app.mount("/static", StaticFiles(packages=[("krites_core.web", "static")]))
    return app
