"""Listens to LlamaIndex's instrumentation, for what its arguments and return values leave out.

An LLM is not told that an agent, a chat engine or a reranker is calling it. A query engine's
response says nothing of errors, tools, cut-off replies, tokens or empty retrievals.
"""

import functools
from contextlib import ExitStack
from dataclasses import replace
from inspect import BoundArguments
from typing import Any

from llama_index.core import response_synthesizers as synthesizers
from llama_index.core.agent.workflow import AgentSetup, AgentWorkflow, BaseWorkflowAgent
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import BaseEvent, exception, llm, retrieval, synthesis
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.tools import BaseTool, QueryEngineTool, RetrieverTool
from llama_index.core.types import BaseOutputParser
from llama_index_instrumentation import get_dispatcher

from krites_core.adapter import tolerated
from krites_llamaindex._call import Synthesis, Watch, Whereabouts, current, drop_unparsed
from krites_llamaindex._compat import reveal_stop_reasons

# The others use an answering template for something else, such as one reply for each document.
ANSWERING = (
    synthesizers.Refine,
    synthesizers.TreeSummarize,
    synthesizers.SimpleSummarize,
    synthesizers.Generation,
)
_ASIDE = BaseNodePostprocessor | BaseRetriever | synthesizers.BaseSynthesizer
_READING = QueryEngineTool | RetrieverTool

_blocks: dict[str, ExitStack] = {}  # By the id of an open span.


@functools.cache
def listen() -> None:
    """Start listening, once."""
    get_dispatcher().add_event_handler(_Events())
    get_dispatcher().add_span_handler(_Spans())


class _Events(BaseEventHandler):
    def handle(self, event: BaseEvent, **kwargs: Any) -> None:
        context = current()
        for models in (call.models for call in context.enclosing):
            match event:
                case llm.LLMChatInProgressEvent() | llm.LLMCompletionInProgressEvent():
                    models.see(event.response)
                case llm.LLMChatEndEvent() | llm.LLMCompletionEndEvent():
                    models.end(event.response)
                case exception.ExceptionEvent():
                    models.spoiled = True
                case retrieval.RetrievalEndEvent(nodes=[]):
                    models.found_nothing = True
                case synthesis.SynthesizeEndEvent() if not event.response.source_nodes:
                    models.found_nothing = True
        match event:
            case synthesis.SynthesizeEndEvent() if context != Whereabouts():
                context.keep(event.response)
            # A chat engine has the question rewritten, and its query engine sees no earlier turn.
            case llm.LLMPredictStartEvent(template_args={"chat_history": str(turns)}):
                for watch in context.watches[-1:] if context.chatting else ():
                    watch.last_reply = turns.rpartition("\nassistant: ")[2]


class _Spans(NullSpanHandler):
    def span_enter(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **more: Any
    ) -> None:
        context, inside = current(), None
        for call in context.enclosing:
            if isinstance(instance, LLM):
                with tolerated(call.krites):
                    reveal_stop_reasons(instance)
                    call.models.start(instance)
            elif isinstance(instance, BaseTool) and not isinstance(instance, _READING):
                call.models.used_tools = True
                call.end_race()

        if isinstance(instance, BaseChatEngine):
            inside = replace(context, watches=(*context.watches, Watch()), chatting=True)
        elif isinstance(instance, ANSWERING):
            if not (context.synthesis and context.synthesis.synthesizer is instance):
                inside = replace(context, synthesis=Synthesis(instance))
        elif isinstance(instance, _ASIDE):
            inside = replace(context, aside=True)
        elif "predict_and_call" in id_ and bound_args.arguments.get("error_on_no_tool_call", True):
            inside = replace(context, needs_call=True)
        elif isinstance(instance, BaseWorkflowAgent | AgentWorkflow):
            agents: list[Any] = [instance, *getattr(instance, "agents", {}).values()]
            if any(each.output_cls or each.structured_output_fn for each in agents):
                inside = replace(context, aside=True)
        elif isinstance(setup := bound_args.arguments.get("ev"), AgentSetup):
            inside = replace(context, agent_input=tuple(setup.input))
        if inside:
            _blocks[id_] = block = ExitStack()
            block.enter_context(inside.entered())

    def span_exit(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **more: Any
    ) -> None:
        if isinstance(instance, BaseChatEngine) and hasattr(more["result"], "source_nodes"):
            current().watches[-1].attach(more["result"])
        _blocks.pop(id_, ExitStack()).close()

    def span_drop(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **more: Any
    ) -> None:
        _blocks.pop(id_, ExitStack()).close()
        for call in current().enclosing:
            call.models.spoiled = True  # What follows may be a fallback's apology.
        if isinstance(instance, BaseOutputParser):
            drop_unparsed(next(iter(bound_args.arguments.values())))
