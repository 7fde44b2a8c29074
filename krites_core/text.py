"""Limits on text, and the digests that key it."""

import hashlib
import re
import unicodedata
from enum import Enum
from uuid import UUID

from krites_core.errors import ConfigError

MAX_QUESTION_CHARS = 100_000
MAX_ANSWER_CHARS = 1_000_000
EMPTY = "is empty"

Tenant = str | int | UUID

_MARK = r"[^\w\s\x00-\x7f]"
_MANY_MARKS = re.compile(rf"((?<!{_MARK}){_MARK}{{64,}})")
_WORD = re.compile(r"[^\W\d_]{2}|[^\W\d_\x00-\u024f]")


def normalise(question: str) -> str:
    """The form under which two questions are the same one.

    Case and inner spacing stay: "US" is not "us", and code depends on its indentation.
    """
    question = question.strip()
    if question.isascii():
        return question
    # Sorting a run of combining marks is quadratic, so a run that no language has is left alone.
    parts = _MANY_MARKS.split(question)
    parts[::2] = [unicodedata.normalize("NFC", part) for part in parts[::2]]
    return "".join(parts)


def plain_form(question: str) -> str:
    """A normalised question without its case, spacing and final punctuation."""
    return " ".join(question.casefold().split()).rstrip("?!.？！。 ")


def has_words(text: str) -> bool:
    """False for text with nothing to match by meaning, such as "??" or a phone number."""
    return _WORD.search(text) is not None


def digest(*parts: str) -> str:
    """A key for a sequence of strings. Lengths are included, so parts cannot run together."""
    joined = "".join([f"{len(part)}:{part}" for part in parts])
    return hashlib.blake2b(joined.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def checked_name(name: str, what: str) -> str:
    """An id or a tenant that is safe to hand to a store. Raises `ConfigError` if it is not."""
    problem = flaw(name, MAX_QUESTION_CHARS)
    if problem and problem != EMPTY:
        raise ConfigError(f"the {what} {problem}")
    return name


def tenant_name(tenant: Tenant) -> str:
    """The text under which a tenant is stored. A member of an enum stands for its value."""
    tenant = tenant.value if isinstance(tenant, Enum) else tenant
    return str(tenant) if isinstance(tenant, int | UUID) else tenant


def flaw(text: object, limit: int) -> str | None:
    """Why `text` cannot be stored, or None if it can."""
    if not isinstance(text, str):
        return f"is {type(text).__name__}, not text"
    if len(text) > limit:
        return f"has {len(text):,} characters, over the limit of {limit:,}"
    if not text.strip():
        return EMPTY
    try:
        text.encode()
    except UnicodeEncodeError:
        return "is not valid Unicode"
    return None
