"""The errors Krites raises. Their messages never hold questions, answers or secrets."""

import importlib
from types import ModuleType


class KritesError(Exception):
    """Base of every error that Krites raises."""


class ConfigError(KritesError, ValueError):
    """A setting or an input cannot be used. The message names the value and the fix."""


class StoreError(KritesError):
    """The store or its index failed."""


class UnavailableError(KritesError):
    """A store or an embedder did not answer, and may later."""


class JudgeError(KritesError):
    """A judge reached no verdict.

    `retry_after_seconds` asks the verifier to hold all calls for that long. `permanent` says that
    no later call can succeed, as with bad credentials, so this process stops judging.
    """

    def __init__(
        self, message: str, *, retry_after_seconds: float | None = None, permanent: bool = False
    ) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds
        self.permanent = permanent


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an `ImportError` that names its extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{error.name} is not installed; add the '{extra}' extra: krites-cache[{extra}]"
        ) from error
