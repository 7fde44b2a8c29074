"""Listens to LlamaIndex's instrumentation, for what its return values leave out.

A query engine's response says nothing of cut-off replies, tokens or empty retrievals.
"""

import functools
from typing import Any

from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import BaseEvent, llm, retrieval, synthesis
from llama_index_instrumentation import get_dispatcher

from krites_llamaindex._context import EMPTY, current


class _Listener(BaseEventHandler):
    def handle(self, event: BaseEvent, **kwargs: Any) -> None:
        context = current()
        if context == EMPTY:
            return
        for call in context.enclosing:
            match event:
                case llm.LLMChatInProgressEvent() | llm.LLMCompletionInProgressEvent():
                    call.outcome.see(event.response)
                case llm.LLMChatEndEvent() | llm.LLMCompletionEndEvent():
                    call.outcome.end(event.response)
                case retrieval.RetrievalEndEvent(nodes=[]):
                    call.outcome.found_nothing = True
                case synthesis.SynthesizeEndEvent() if not event.response.source_nodes:
                    call.outcome.found_nothing = True
        if isinstance(event, synthesis.SynthesizeEndEvent):
            response = event.response
            if isinstance(response, StreamingResponse):
                response.response_gen = context.carry(response.response_gen)
            elif isinstance(response, AsyncStreamingResponse):
                response.response_gen = context.acarry(response.response_gen)


@functools.cache
def listen() -> None:
    """Start listening, once. Calls made outside any Krites context are left alone."""
    get_dispatcher().add_event_handler(_Listener())
