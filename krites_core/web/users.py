"""The console's users: their roles, invitations and passwords, as records in the store."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from krites_core import ConfigError, KritesError
from krites_core.errors import require
from krites_core.storage.base import Records
from krites_core.text import digest, normalise

ROLES = ("reviewer", "editor", "admin")
INVITATION_DAYS = 7
MIN_PASSWORD_CHARS = 10

_MAX_NAME_CHARS = 100
_MAX_USERS = 1_000
_FREE_GUESSES = 5
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 15, 900
# Argon2 takes 64 MB for each password, so a crowd of guesses has to queue.
_hashing = threading.Semaphore(2)


class TooManyGuessesError(KritesError):
    """A name has had too many wrong passwords, and has to wait."""


@dataclass(frozen=True, slots=True)
class User:
    """A user of the console.

    secret: sessions are tied to it, so a new one ends them all.
    password, invitation: hashes, or "".
    """

    name: str
    role: str
    secret: str
    password: str = ""
    invitation: str = ""
    invited_until: float = 0.0


def invitation_link(address: str, token: str) -> str:
    return f"{address.rstrip('/')}/welcome?token={token}"


class Users:
    """Names are compared without their case. A method that takes one raises if it is unknown."""

    def __init__(self, records: Records, clock: Callable[[], float] = time.time) -> None:
        self._users, self._clock = records.table("user", User), clock
        self._guesses = records.table("guesses", list[float])

    def all(self) -> list[User]:
        return sorted((user for _, user in self._users.items()), key=lambda at: at.name.casefold())

    def find(self, name: str) -> User | None:
        return self._users.get(_key(name))

    def add(self, name: str, role: str) -> str:
        """Returns the token of the new user's invitation."""
        name = normalise(name)
        if not (name and name.isprintable() and len(name) <= _MAX_NAME_CHARS):
            raise ConfigError(f"a name needs 1 to {_MAX_NAME_CHARS} characters, on one line")
        if len(self.all()) >= _MAX_USERS:
            raise ConfigError(f"there are {_MAX_USERS:,} users, which is the limit; remove one")
        token = _token(name)

        def new(known: User | None) -> User:
            if known:
                raise ConfigError(f"there is already a user called {known.name!r}")
            return self._invited(User(name, _role(role), ""), token)

        self._users.update(_key(name), new)
        return token

    def reset(self, name: str) -> str:
        """End the user's password and sessions, and return the token of a new invitation."""
        token = _token(name)
        self._change(name, lambda user: self._invited(user, token))
        return token

    def set_role(self, name: str, role: str) -> None:
        self._change(name, lambda user: replace(user, role=_role(role)))

    def remove(self, name: str) -> None:
        self._change(name, lambda _: None)

    def invited(self, token: str) -> User | None:
        """The user whose invitation this is, until it is used or expires."""
        user = self._users.get(token.partition(".")[0][:64])
        is_open = user and user.invitation == digest(token) and self._clock() < user.invited_until
        return user if is_open else None

    def accept(self, token: str, password: str) -> User:
        """Set the password of an invited user, which uses the invitation up."""
        if len(password) < MIN_PASSWORD_CHARS:
            raise ConfigError(f"use at least {MIN_PASSWORD_CHARS} characters")
        used = ConfigError("this link has been used or has expired; ask an admin for a new one")
        if (invited := self.invited(token)) is None:
            raise used
        accepted = replace(invited, password=_hash(password), invitation="", invited_until=0.0)

        def with_password(user: User) -> User:
            if user != invited:
                raise used
            return accepted

        self._change(invited.name, with_password)
        self._guesses.delete(_key(invited.name))
        return accepted

    def verify(self, name: str, password: str) -> User | None:
        """The user, if this is their password. Raises `TooManyGuessesError`.

        An unknown name takes as long and waits as often, so that neither gives away who exists.
        """
        user, now = self.find(name), self._clock()

        def counted(so_far: list[float] | None) -> list[float]:
            count, last = so_far or (0, 0)
            wait = _FIRST_WAIT_SECONDS * 2 ** min(count - _FREE_GUESSES, 10)
            left = last + min(wait, _LONGEST_WAIT_SECONDS) - now
            if count >= _FREE_GUESSES and left > 0:
                when = f"{left // 60 + 1:.0f} minutes" if left > 60 else "a minute"
                raise TooManyGuessesError(f"too many wrong passwords; try again in {when}")
            return [count + 1, now]

        # Unknown names share a few thousand counts, so that trying many cannot fill the store.
        key = _key(name) if user else _key(name)[:3]
        # Counted first, so that guesses which are sent together cannot all be free.
        self._guesses.update(key, counted, expires_at=now + 86_400)
        argon2, hashed = require("argon2", extra="server"), (user and user.password) or _decoy()
        try:
            with _hashing:
                argon2.PasswordHasher().verify(hashed, _as_bytes(password))
        except argon2.exceptions.VerificationError:
            return None
        self._guesses.delete(key)
        return user

    def _invited(self, user: User, token: str) -> User:
        until = self._clock() + INVITATION_DAYS * 86_400
        return User(user.name, user.role, secrets.token_hex(16), "", digest(token), until)

    def _change(self, name: str, change: Callable[[User], User | None]) -> None:
        def if_known(user: User | None) -> User | None:
            if user is None:
                raise ConfigError(f"there is no user called {name!r}")
            return change(user)

        self._users.update(_key(name), if_known)


def _key(name: str) -> str:
    return digest(normalise(name).casefold())


def _token(name: str) -> str:
    return f"{_key(name)}.{secrets.token_urlsafe(24)}"


def _role(role: str) -> str:
    if role not in ROLES:
        raise ConfigError(f"a role is one of {', '.join(ROLES)}")
    return role


def _as_bytes(password: str) -> bytes:
    return normalise(password).encode(errors="replace")


def _hash(password: str) -> str:
    with _hashing:
        return str(require("argon2", extra="server").PasswordHasher().hash(_as_bytes(password)))


@cache
def _decoy() -> str:
    return _hash(secrets.token_hex(16))
