"""Answers a well-formed lookup without FastAPI's routing, which costs more than the lookup does.

It sits behind the gate, and calls the route's own function with the route's own model. Any other
request goes on to FastAPI, so errors and the OpenAPI description still come from one place.
"""

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from krites_core import KritesError
from krites_core.web.api.serving import lookup
from krites_core.web.api.shapes import Asking

_JSON = "application/json"


class LookupShortcut:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("POST", "/v1/lookup"):
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        if request.headers.get("content-type", "").partition(";")[0] != _JSON:
            return await self._app(scope, receive, send)
        body = await request.body()
        try:
            found = await lookup(request, Asking.model_validate_json(body))
        except (ValidationError, KritesError):
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            return await self._app(scope, receive_again, send)
        return await Response(found.model_dump_json(), media_type=_JSON)(scope, receive, send)
