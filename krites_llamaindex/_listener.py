"""Listens to LlamaIndex's instrumentation, for what its arguments and return values leave out.

An LLM is not told that an agent, a chat engine or a reranker is calling it. A query engine's
response says nothing of errors, tools, cut-off replies, tokens or empty retrievals.
"""

import functools
from contextlib import ExitStack, suppress
from dataclasses import replace
from inspect import BoundArguments
from typing import Any
from weakref import WeakValueDictionary

from llama_index.core import response_synthesizers as synthesizers
from llama_index.core.agent.workflow import AgentSetup, AgentWorkflow, BaseWorkflowAgent
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import BaseEvent, exception, llm, retrieval, synthesis
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.tools import BaseTool, QueryEngineTool, RetrieverTool
from llama_index.core.types import BaseOutputParser
from llama_index_instrumentation import get_dispatcher

from krites_core.adapter import RaceLostError, tolerated
from krites_llamaindex._call import drop_unparsed
from krites_llamaindex._compat import reveal_stop_reasons
from krites_llamaindex._context import Context, current

# The others use an answering template for something else, such as one reply for each document.
_ANSWERING = (
    synthesizers.Refine,
    synthesizers.TreeSummarize,
    synthesizers.SimpleSummarize,
    synthesizers.Generation,
)
_READING = QueryEngineTool | RetrieverTool

# Both are by the id of an open span.
_blocks: dict[str, ExitStack] = {}
_prose_agents: WeakValueDictionary[str, object] = WeakValueDictionary()


@functools.cache
def listen() -> None:
    """Start listening, once."""
    get_dispatcher().add_event_handler(_Events())
    get_dispatcher().add_span_handler(_Spans())


class _Events(BaseEventHandler):
    def handle(self, event: BaseEvent, **kwargs: Any) -> None:
        context = current()
        for outcome in context.enclosing:
            match event:
                case llm.LLMChatInProgressEvent() | llm.LLMCompletionInProgressEvent():
                    outcome.see(event.response, event.span_id)
                case llm.LLMChatEndEvent() | llm.LLMCompletionEndEvent():
                    outcome.end(event.response, event.span_id)
                case exception.ExceptionEvent():
                    outcome.raised()
                case retrieval.RetrievalEndEvent(nodes=[]):
                    outcome.found_nothing = True
                case synthesis.SynthesizeEndEvent() if not event.response.source_nodes:
                    outcome.found_nothing = True
        if isinstance(event, synthesis.SynthesizeEndEvent) and context != Context():
            context.keep(event.response)


class _Spans(NullSpanHandler):
    def span_enter(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **more: Any
    ) -> None:
        context, inside = current(), None
        for outcome in context.enclosing:
            if isinstance(instance, LLM):
                with tolerated(outcome.call.krites):
                    reveal_stop_reasons(instance)
                    outcome.start(instance, id_)
            elif isinstance(instance, BaseTool) and not isinstance(instance, _READING):
                outcome.used_tools = True
                with suppress(RaceLostError):
                    outcome.call.race.close()

        if isinstance(instance, BaseChatEngine):
            inside = replace(context, chat_metadata={})
        elif isinstance(instance, BaseNodePostprocessor | synthesizers.BaseSynthesizer):
            inside = None if isinstance(instance, _ANSWERING) else replace(context, aside=True)
        elif isinstance(instance, BaseWorkflowAgent | AgentWorkflow):
            if _answers_in_prose(instance):
                _prose_agents[id_] = instance
        elif isinstance(setup := bound_args.arguments.get("ev"), AgentSetup):
            given = tuple(setup.input) if more.get("parent_id") in _prose_agents else ()
            inside = replace(context, agent_input=given)
        if inside:
            _blocks[id_] = block = ExitStack()
            block.enter_context(inside.entered())

    def span_exit(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **more: Any
    ) -> None:
        metadata, response = current().chat_metadata, more["result"]
        _leave(id_)
        if isinstance(instance, BaseChatEngine) and hasattr(response, "source_nodes"):
            # The dict itself, since who answers a stream is known only at its first token.
            own = getattr(response, "metadata", None)
            response.metadata = own | metadata if own else metadata

    def span_drop(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **more: Any
    ) -> None:
        _leave(id_)
        for outcome in current().enclosing:
            outcome.raised()
        if isinstance(instance, BaseOutputParser):
            drop_unparsed(next(iter(bound_args.arguments.values())))


def _leave(span: str) -> None:
    _blocks.pop(span, ExitStack()).close()
    _prose_agents.pop(span, None)


def _answers_in_prose(agent: BaseWorkflowAgent | AgentWorkflow) -> bool:
    agents: list[Any] = [agent, *getattr(agent, "agents", {}).values()]
    return not any(each.output_cls or each.structured_output_fn for each in agents)
