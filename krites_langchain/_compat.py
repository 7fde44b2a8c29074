"""Every use of a name that LangChain or LangGraph keeps private, but for the hooks on models.

Each has a canary in tests/langchain/test_compat.py. If a name goes, its function raises or gives
the cautious answer, so the call is a miss.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from inspect import getclosurevars
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import RunnableConfig

Step = Callable[[RunnableConfig], Any]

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


def traced(runnable: Any, step: Step, input: Any, config: RunnableConfig | None) -> Any:
    """Run `step(config)` as the traced run of `runnable`, in a context of its own."""
    return runnable._call_with_config(lambda _, config: step(config), input, config)


def atraced(runnable: Any, step: Step, input: Any, config: RunnableConfig | None) -> Any:
    return runnable._acall_with_config(lambda _, config: step(config), input, config)


def traced_stream(runnable: Any, step: Step, input: Any, config: RunnableConfig | None) -> Any:
    inputs = iter([input])
    return runnable._transform_stream_with_config(inputs, lambda _, config: step(config), config)


def atraced_stream(runnable: Any, step: Step, input: Any, config: RunnableConfig | None) -> Any:
    async def inputs() -> AsyncIterator[Any]:
        yield input

    return runnable._atransform_stream_with_config(inputs(), lambda _, config: step(config), config)
