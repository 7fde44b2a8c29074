"""The checks that every request passes before its body is read, and every reply's headers."""

import logging
from functools import lru_cache
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from krites_core.errors import ConfigError, KritesError, describe
from krites_core.web.access import PROXIED, READS, Hosts, Role, SignOn, is_cross_site, role_needed
from krites_core.web.limits import body_limit, size_in_words
from krites_core.web.refusals import refusal, wants_json
from krites_core.web.sessions import Visitor, cookie
from krites_core.web.site import Site

log = logging.getLogger("krites.web")

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        b" connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_PEER = "krites.peer"
_HOSTS_REMEMBERED = 32


class RequestGate:
    """Refuses a foreign Host, a cross-site write, too low a role and an oversized body."""

    def __init__(self, app: ASGIApp, site: Site, hosts: Hosts, sign_on: SignOn) -> None:
        self._app, self._site, self._sign_on = app, site, sign_on
        self._accepts_host = lru_cache(_HOSTS_REMEMBERED)(hosts.accepts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = body_limit(scope["path"])
        refused = await self._refusal(Request(scope), limit)
        await (refused or RequestBodyLimitMiddleware(self._app, limit))(scope, receive, send)
        return None

    async def _refusal(self, request: Request, limit: int) -> Response | None:
        headers, needed = request.headers, role_needed(request.scope["path"], request.method)
        if not self._accepts_host(headers.get("host", "")):
            problem = "This server does not answer to that host name. Start it with --allow-host."
            return refusal(request, 400, problem)
        if request.method not in READS and is_cross_site(headers):
            return refusal(request, 403, "Another site sent this request, so it was refused.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer = scheme.lower() == "bearer"
        role = self._site.tokens.role(token.strip()) if bearer else Role.ANYONE
        if PROXIED.fullmatch(request.scope["path"]):  # Anthropic's SDKs send their key this way.
            role = max(role, self._site.tokens.role(headers.get("x-api-key", "")))
        visitor = Visitor("", role)
        # The API takes no cookie, so a browser never sends it a credential unasked.
        if needed > role == Role.ANYONE and not wants_json(request):
            try:
                known = await run_in_threadpool(self._visitor, request)
                visitor = known or visitor
            except KritesError as error:
                return refusal(request, 403 if isinstance(error, ConfigError) else 503, str(error))
        request.state.visitor = visitor
        if visitor.role < needed:
            return _unauthorised(request, visitor.role, needed, bearer=bearer)
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > limit:
            return refusal(request, 413, f"That is over the limit of {size_in_words(limit)}.")
        return None

    def _visitor(self, request: Request) -> Visitor | None:
        """Whom a trusted proxy names, or else whose session it is."""
        trusted = self._sign_on.trusts(request.scope[_PEER])
        names = request.headers.getlist(self._sign_on.header) if trusted else []
        if len(names) > 1:
            raise ConfigError("the proxy named several users; it has to replace that header")
        name = names[0].encode("latin-1").decode(errors="replace").strip() if names else ""
        if name and (user := self._site.users.find(name)):
            return Visitor.of(user, user.secret, by_proxy=True)
        token = cookie(request, "session")
        visitor = self._site.sessions.visitor(token) if token else None
        if name and not visitor:
            raise ConfigError(f"ask an admin to add {name[:100]!r} as a user of this console")
        return visitor


def _unauthorised(request: Request, role: Role, needed: Role, *, bearer: bool) -> Response:
    if role > Role.APP:
        problem = f"This needs an {needed.name.lower()}, and your role is {role.name.lower()}."
        return refusal(request, 403, problem)
    if role == Role.APP:
        return refusal(request, 403, "This needs the admin token, not the API token.")
    if bearer or wants_json(request):
        reply = refusal(request, 401, "Send a valid token, as Authorization: Bearer TOKEN.")
    elif request.method in READS:
        here = f"{request.url.path}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': here})}", 303)
    else:
        problem = "You are signed out. Go back and sign in. What you typed is kept in this tab."
        reply = refusal(request, 401, problem)
    reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


class Envelope:
    """Adds the security headers, logs changes, and turns an unexpected error into a 500.

    The log names the route and the kind of error. A URL, or another library's message, could
    hold a token or a customer's question.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Noted before X-Forwarded-For, which a client can write, takes its place.
        status, scope[_PEER] = 0, (scope.get("client") or [""])[0]

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(raw=[*message.get("headers", ()), *_HEADERS])
                static = scope["path"].startswith("/static/")
                headers["cache-control"] = "no-cache" if static else "no-store"
                message["headers"] = headers.raw
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None
        except Exception as error:
            log.error("%s failed: %s", _route(scope), describe(error))
            if not status:
                reply = refusal(Request(scope), 500, "The server failed. Its log says where.")
                await reply(scope, receive, send_with_headers)
        changes = scope["method"] not in READS and role_needed(scope["path"]) != Role.APP
        by_link = scope["path"] == "/sign-in" and b"token=" in scope["query_string"]
        if (changes or by_link) and "route" in scope:
            log.info("%s %d", _route(scope), status)
        return None


def _route(scope: Scope) -> str:
    return f"{scope['method']} {getattr(scope.get('route'), 'path', 'request')}"
