"""Krites for LlamaIndex: an LLM wrapper, a query-engine wrapper and a callback handler."""

from krites_core.errors import require

require("llama_index.core", extra="llamaindex")

from krites_llamaindex._context import krites_context  # noqa: E402
from krites_llamaindex._engine import KritesQueryEngine  # noqa: E402
from krites_llamaindex._handler import KritesCallbackHandler, QueryReport  # noqa: E402
from krites_llamaindex._llm import KritesLLM  # noqa: E402

__all__ = [
    "KritesCallbackHandler",
    "KritesLLM",
    "KritesQueryEngine",
    "QueryReport",
    "krites_context",
]
