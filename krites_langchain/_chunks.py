"""Between whole outputs and streams of them."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.callbacks import BaseCallbackManager, dispatch_custom_event
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import AddableDict, RunnableConfig

from krites_core import Hit
from krites_langchain._plain import answer_message
from krites_langchain._watcher import EVENT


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


def join(whole: Any, chunk: Any) -> Any:
    """As LangChain sums a stream: chunks that cannot be added each replace the last."""
    if whole is None:
        # The caller gets this chunk too, and may change it.
        return type(chunk)(chunk) if type(chunk) in (dict, AddableDict, list) else chunk
    try:
        return whole + chunk
    except TypeError:
        return chunk


def announce(hit: Hit | None, reply: object, config: RunnableConfig) -> None:
    """Tell callbacks of a hit. Those that relay a model's tokens get the answer as a model's."""
    if hit is None:
        return
    dispatch_custom_event(EVENT, hit.provenance, config=config)
    callbacks = config.get("callbacks")
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else []
    if reply is not None and any(hasattr(handler, "tap_output_iter") for handler in handlers):
        message = reply if isinstance(reply, AIMessage) else answer_message(hit)
        _Reciter(reply=message, cache=False, name="Krites").invoke("", config)


class _Reciter(BaseChatModel):
    reply: AIMessage

    @property
    def _llm_type(self) -> str:
        return "krites"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.reply)])

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        yield ChatGenerationChunk(message=as_chunk(self.reply))
