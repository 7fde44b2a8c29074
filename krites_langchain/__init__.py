"""Krites for LangChain: an LLM cache, a wrapper for any Runnable, and agent middleware."""

from importlib import import_module
from typing import TYPE_CHECKING

try:
    import langchain  # noqa: F401
    import langchain_core  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        f"{error.name} is not installed; add the 'langchain' extra: krites-cache[langchain]"
    ) from error

from krites_core import krites_context
from krites_langchain._cache import KritesCache

if TYPE_CHECKING:
    from krites_langchain._middleware import KritesMiddleware
    from krites_langchain._runnable import KritesRunnable

__all__ = ["KritesCache", "KritesMiddleware", "KritesRunnable", "krites_context"]

# These import LangGraph, which an app that only sets the LLM cache need not wait for.
_LAZY = {"KritesMiddleware": "_middleware", "KritesRunnable": "_runnable"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
