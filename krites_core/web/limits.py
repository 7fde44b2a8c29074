"""How much a request may hold. The docs state the same numbers."""

from typing import Annotated

from fastapi import Query

from krites_core.web.access import PROXIED, Role, role_needed

MAX_BODY_BYTES = 4_000_000
MAX_UPLOAD_BYTES = 50_000_000
MAX_FILES = 5_000
MAX_PROXIED_BYTES = 50_000_000
MAX_PAGE_ITEMS = 500
UPLOAD_PATH = "/answers/upload"

_MAX_ANONYMOUS_BYTES = 10_000

Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_ITEMS)]


def body_limit(path: str) -> int:
    if role_needed(path) == Role.ANYONE:
        return _MAX_ANONYMOUS_BYTES
    if PROXIED.fullmatch(path):
        return MAX_PROXIED_BYTES
    return MAX_UPLOAD_BYTES if path == UPLOAD_PATH else MAX_BODY_BYTES


def size_in_words(size: int) -> str:
    return f"{size / 1e6:g} MB" if size >= 1e6 else f"{size / 1e3:g} kB"
