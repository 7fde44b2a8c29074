"""Krites for LangChain: an LLM cache, a wrapper for any Runnable, and agent middleware."""

try:
    import langchain_core  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        f"{error.name} is not installed; add the 'langchain' extra: krites-cache[langchain]"
    ) from error

from krites_langchain._cache import KritesCache
from krites_langchain._caller import krites_context

__all__ = ["KritesCache", "krites_context"]
