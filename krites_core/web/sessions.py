"""Who is using the console. A cookie holds a random token, and the store holds what it means."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from krites_core.storage.base import Records
from krites_core.text import digest
from krites_core.web.access import Role, Tokens
from krites_core.web.users import User, Users

SESSION_SECONDS = 7 * 86_400

_MOST_SESSIONS = 10_000


@dataclass(frozen=True, slots=True)
class Visitor:
    """Who sent a request.

    name: the user's name, or "" for the holder of the admin token.
    form_token: the token that their forms must carry, or "" if they use no cookie.
    """

    name: str
    role: Role
    form_token: str = ""
    by_proxy: bool = False

    @classmethod
    def of(cls, user: User, proof: str, *, by_proxy: bool = False) -> "Visitor":
        return cls(user.name, Role[user.role.upper()], digest("form", proof), by_proxy)


NOBODY = Visitor("", Role.ANYONE)


@dataclass(frozen=True, slots=True)
class _Session:
    name: str
    until: float
    mark: str
    """A digest of the user's secret, or of the admin token. Changing either ends the session."""


class Sessions:
    def __init__(
        self, records: Records, tokens: Tokens, clock: Callable[[], float] = time.time
    ) -> None:
        self._sessions = records.table("session", _Session, capacity=_MOST_SESSIONS)
        self._users, self._tokens, self._clock = Users(records), tokens, clock

    def open(self, request: Request, reply: Response, user: User | None) -> None:
        """Sign in as `user`, or with None as the holder of the admin token."""
        if earlier := cookie(request, "session"):
            self._sessions.delete(digest(earlier))
        token, until = secrets.token_urlsafe(32), self._clock() + SESSION_SECONDS
        session = _Session(user.name if user else "", until, self._mark(user, token))
        self._sessions.put(digest(token), session, expires_at=until)
        set_cookie(request, reply, "session", token, SESSION_SECONDS)

    def close(self, request: Request, reply: Response) -> None:
        self._sessions.delete(digest(cookie(request, "session")))
        set_cookie(request, reply, "session", "", 0)

    def visitor(self, token: str) -> Visitor | None:
        session = self._sessions.get(digest(token))
        if session is None or self._clock() >= session.until:
            return None
        user = self._users.find(session.name) if session.name else None
        if session.mark != self._mark(user, token):
            return None
        return Visitor.of(user, token) if user else Visitor("", Role.ADMIN, digest("form", token))

    def _mark(self, user: User | None, token: str) -> str:
        # The cookie's token is mixed in, so a copy of the store cannot be used to guess the secret.
        return digest(user.secret if user else self._tokens.admin, token)


def cookie(request: Request, name: str) -> str:
    return request.cookies.get(_cookie_name(request, name), "")


def set_cookie(request: Request, reply: Response, name: str, value: str, seconds: int) -> None:
    secure = request.scope["scheme"] == "https"
    reply.set_cookie(_cookie_name(request, name), value, seconds, secure=secure, httponly=True)


def _cookie_name(request: Request, name: str) -> str:
    """Cookies ignore ports, and two servers on one machine should not sign each other out."""
    return f"krites-{name}-{digest(request.headers.get('host', ''))[:6]}"
