"""Puts one of LangChain's own objects in front of a wrapper, to do a job that only it can."""

from collections.abc import AsyncIterator, Callable, Iterator
from copy import copy
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.pregel import Pregel

from krites_core import Caller
from krites_core.adapter import kept
from krites_langchain._common.hits import Relay, as_chunk
from krites_langchain._compat import chain_behind_history
from krites_langchain._runnable.target import Options, Target


def with_history_outside(
    keeper: object, options: Options, wrap: Callable[..., Runnable[Any, Any]]
) -> Runnable[Any, Any] | None:
    """A `RunnableWithMessageHistory` again, with the wrapper inside, so that it saves hits too."""
    if type(keeper) is not RunnableWithMessageHistory or not (
        chain := chain_behind_history(keeper)
    ):
        return None
    options = options._replace(
        question_key=options.question_key or keeper.input_messages_key,
        answer_key=options.answer_key or keeper.output_messages_key,
    )
    return RunnableWithMessageHistory(
        wrap(chain, **options._asdict()),
        keeper.get_session_history,
        input_messages_key=keeper.input_messages_key,
        output_messages_key=keeper.output_messages_key,
        history_messages_key=keeper.history_messages_key,
        history_factory_config=keeper.history_factory_config,
    )


def event_source(
    wrapper: Runnable[Any, Any],
    target: Target,
    input: Any,
    config: RunnableConfig | None,
    kwargs: dict[str, Any],
    method: str,
) -> Any:
    """The wrapper's stream as v3 events. Only graphs and chat models can make those."""
    if isinstance(target.core, Pregel):
        graph: Any = copy(target.core)
        graph.stream, graph.astream = wrapper.stream, wrapper.astream
        return getattr(graph, method)(input, config, **kwargs)
    given = {key: value for key, value in kwargs.items() if key != "version"}
    config, caller = ensure_config(config), Caller.current()

    def text_of(chunk: Any) -> Any:
        if isinstance(chunk, dict):
            chunk = next((chunk[key] for key in target.answer_keys if key in chunk), "")
        return AIMessageChunk(content=chunk) if isinstance(chunk, str) else as_chunk(chunk)

    def chunks() -> Iterator[AIMessageChunk]:
        return map(text_of, kept(wrapper.stream(input, config, **given), caller))

    async def achunks() -> AsyncIterator[AIMessageChunk]:
        async for chunk in kept(wrapper.astream(input, config, **given), caller):
            yield text_of(chunk)

    # The app's callbacks hear the wrapper's own run, and would count the relay's tokens again.
    return getattr(Relay(chunks=chunks, achunks=achunks), method)(
        "", {"callbacks": []}, version="v3"
    )
