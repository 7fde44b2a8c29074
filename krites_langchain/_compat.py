"""Every use of a name that LangChain or LangGraph keeps private, but for the hooks on models.

Each has a canary in tests/langchain/test_compat.py. If a name goes, its function raises or gives
the cautious answer, so the call is a miss.
"""

from collections.abc import Mapping
from inspect import getclosurevars
from typing import Any

from langchain_core.language_models import BaseLanguageModel

# Private attributes that only repeat public ones.
DERIVED = frozenset({"_base_url_from_gateway", "_openai_api_default", "_repr"})


def relays_tokens(handler: object) -> bool:
    """Whether models stream for this handler's sake, as for `astream_events`."""
    return hasattr(handler, "tap_output_iter")


def declared_settings(model: BaseLanguageModel[Any]) -> Mapping[str, Any]:
    return model._identifying_params


def is_bookkeeping(key: str) -> bool:
    """Whether a key of `config["configurable"]` is LangGraph's own."""
    return key.startswith(("__", "checkpoint_"))


def has_response_format(graph: Any) -> bool:
    """Every agent's state has the key. Only its model node knows whether it is ever filled."""
    if "structured_response" not in graph.output_channels:
        return False
    node = getattr(getattr(graph.nodes.get("model"), "bound", None), "func", None)
    return not node or bool(getclosurevars(node).nonlocals.get("initial_response_format", True))
