"""Shows a hit to those who watch a stream, as a model's reply would reach them."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, dispatch_custom_event
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import AddableDict, RunnableConfig

from krites_core import Hit, krites_context
from krites_langchain._compat import relays_tokens
from krites_langchain._messages import answer_message

EVENT = "krites"


def as_chunk(output: Any) -> Any:
    """`output` as the only chunk of a stream."""
    if isinstance(output, dict):
        return AddableDict({key: as_chunk(value) for key, value in output.items()})
    if type(output) is not AIMessage:
        return output
    calls = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=n)
        for n, call in enumerate(output.tool_calls)
    ]
    fields = {key: value for key, value in output if key not in ("type", "tool_calls")}
    return AIMessageChunk(**fields, tool_call_chunks=calls, chunk_position="last")


def listening(handlers: Iterable[Any]) -> list[Any]:
    """The handlers that want a model's tokens."""
    deaf = BaseCallbackHandler.on_llm_new_token
    return [handler for handler in handlers if type(handler).on_llm_new_token is not deaf]


def _listeners(config: RunnableConfig, models: Sequence[Any]) -> list[Any]:
    holders: list[Any] = [config.get("callbacks"), *(model.callbacks for model in models)]
    return listening(each for held in holders for each in getattr(held, "handlers", held) or ())


def announce(
    hit: Hit, reply: object, config: RunnableConfig, models: Sequence[Any], stream: bool = False
) -> None:
    """Send the custom event, and the answer as a token if `models` would have sent tokens."""
    dispatch_custom_event(EVENT, hit.provenance, config=config)
    heard = _listeners(config, models)
    streams = stream or any(getattr(model, "streaming", None) for model in models)
    if reply is not None and heard and (streams or any(map(relays_tokens, heard))):
        message = reply if isinstance(reply, AIMessage) else answer_message(hit)
        own = list({id(each): each for each in _listeners({}, models)}.values())
        relay = Relay(chunks=[as_chunk(message)], streaming=True, callbacks=own)
        # LangGraph sends out each message whose id it has not yet seen in a stream.
        with krites_context(cache=False):
            message.id = relay.invoke("", config).id


class Relay(BaseChatModel):
    """A chat model that says what it is given, so that LangChain sends out the usual events."""

    name: str | None = "Krites"
    cache: bool | None = False
    streaming: bool = False
    chunks: Any
    achunks: Any = None

    @property
    def _llm_type(self) -> str:
        return "krites"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=each) for each in self.chunks])

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        return (ChatGenerationChunk(message=chunk) for chunk in self.chunks)

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        async for chunk in self.achunks:
            yield ChatGenerationChunk(message=chunk)
