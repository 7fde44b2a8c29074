"""The errors Krites raises. Their messages never hold questions, answers or secrets."""

import importlib
import traceback
from pathlib import Path
from types import ModuleType

from krites_core.usage import Usage


class KritesError(Exception):
    """Base of every error that Krites raises."""


class ConfigError(KritesError, ValueError):
    """A setting or an input cannot be used. The message names the value and the fix."""


class StaleEditError(ConfigError):
    """An edit began from a version of an entry that is no longer the latest. Nothing was saved."""


class TakenError(ConfigError):
    """The entry `existing` already answers one of these wordings. Nothing was saved."""

    def __init__(self, message: str, existing: str = "") -> None:
        super().__init__(message)
        self.existing = existing


class StoreError(KritesError):
    """The store or its index failed."""


class UnavailableError(KritesError):
    """A store or an embedder did not answer, and may later."""


class JudgeError(KritesError):
    """A judge reached no verdict.

    `retry_after_seconds` holds all calls for that long. `permanent` says that later calls will fail
    too, as with bad credentials, so judging pauses and is only tried now and then. `usage` is what
    the failed call cost.
    """

    def __init__(
        self,
        message: str,
        *,
        retry_after_seconds: float | None = None,
        permanent: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds
        self.permanent = permanent
        self.usage = usage


class AbstentionError(JudgeError):
    """A judge cannot decide this case. It stays open to another judge or a person."""


def describe(error: BaseException) -> str:
    """An error in words that are safe to log: others' messages can hold a question or a key."""
    if isinstance(error, KritesError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    where = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{where}"


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an `ImportError` that names its extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{error.name} is not installed; add the '{extra}' extra: krites-cache[{extra}]"
        ) from error
