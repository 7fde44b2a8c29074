"""What a call's config says: who is asking, and what else can shape the answer."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig

from krites_core import Caller, ConfigError
from krites_core.adapter import UncacheableError, exactly
from krites_langchain._compat import is_bookkeeping

# These only say where a conversation is kept. Its turns are compared instead.
_MEMORY_KEYS = ("message_history", "session_id", "thread_id")


def caller_of(metadata: Mapping[str, Any], tenant: object = None) -> Caller:
    """The caller of a run. The metadata wins over `tenant`, which wins over the context."""
    named = metadata.get("krites_tenant")
    try:
        return Caller.current().within(
            tenant=tenant if named is None else named,
            cache=bool(metadata.get("krites_cache", True)),
            audience=metadata.get("krites_audience"),
            ttl_seconds=metadata.get("krites_ttl_seconds"),
        )
    except ConfigError as error:
        raise UncacheableError(str(error)) from error


def runtimes(config: RunnableConfig) -> list[Any]:
    """The runtime of the graph in whose node this call is made, if there is one."""
    from langgraph.runtime import Runtime  # An app that only sets the LLM cache need not load it.

    return [each for each in config.get("configurable", {}).values() if isinstance(each, Runtime)]


def configuration(config: RunnableConfig) -> object:
    """A call's configurable fields and runtime context."""
    given = config.get("configurable", {})
    chosen = {k: v for k, v in given.items() if not (is_bookkeeping(k) or k in _MEMORY_KEYS)}
    return exactly(
        [chosen, [each.context for each in runtimes(config) if each.context is not None]]
    )
