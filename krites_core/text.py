"""Limits on text, and the digests that key it."""

import hashlib
import unicodedata

from krites_core.errors import ConfigError

MAX_QUESTION_CHARS = 100_000
MAX_ANSWER_CHARS = 1_000_000
EMPTY = "is empty"


def normalise(question: str) -> str:
    """The form under which two questions are the same one.

    Case and inner spacing stay: "US" is not "us", and code depends on its indentation.
    """
    return unicodedata.normalize("NFC", question.strip())


def digest(*parts: str) -> str:
    """A key for a sequence of strings. Lengths are included, so parts cannot run together."""
    joined = "".join(f"{len(part)}:{part}" for part in parts)
    return hashlib.blake2b(joined.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def checked_name(name: str, what: str) -> str:
    """An id or a tenant that is safe to hand to a store. Raises `ConfigError` if it is not."""
    problem = flaw(name, MAX_QUESTION_CHARS)
    if problem and problem != EMPTY:
        raise ConfigError(f"the {what} {problem}")
    return name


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
