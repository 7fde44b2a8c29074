"""Krites for LlamaIndex: an LLM wrapper, a query-engine wrapper and a callback handler."""

try:
    import llama_index.core  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "llama-index-core is not installed; add the 'llamaindex' extra: krites-cache[llamaindex]"
    ) from error

from krites_core import krites_context
from krites_llamaindex._engine import KritesQueryEngine
from krites_llamaindex._handler import KritesCallbackHandler, QueryReport
from krites_llamaindex._llm import KritesLLM

__all__ = [
    "KritesCallbackHandler",
    "KritesLLM",
    "KritesQueryEngine",
    "QueryReport",
    "krites_context",
]
