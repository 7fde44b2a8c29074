"""Every use of a name that LlamaIndex keeps private. tests/llamaindex/test_compat.py checks each.

If a name goes, what depends on it must become a miss, and never a wrong hit.
"""

from collections.abc import Iterator
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.llms import LLM
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.response_synthesizers import BaseSynthesizer
from pydantic import BaseModel

# How an LLM turns a template into a prompt, and its reply into a result.
PROMPT_METHODS = frozenset({"_get_messages", "_get_prompt", "_parse_output"})


class LLMWrapper(FunctionCallingLLM):
    """The private side of an LLM that stands in for another."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """LlamaIndex would give each method a span: twice for a miss, and hiding its caller's."""

    def _prepare_chat_with_tools(self, *args: Any, **kwargs: Any) -> Any:
        return unwrapped(self)._prepare_chat_with_tools(*args, **kwargs)


class EngineWrapper(BaseQueryEngine):
    """The private side of a query engine that shows another's prompts as its own."""

    def _get_prompt_modules(self) -> Any:
        return unwrapped(self)._get_prompt_modules()

    def _get_prompts(self) -> Any:
        return unwrapped(self)._get_prompts()

    def _update_prompts(self, prompts: Any) -> None:
        unwrapped(self)._update_prompts(prompts)


def unwrapped(part: Any) -> Any:
    """The thing inside a Krites wrapper, or else `part`."""
    is_wrapper = LLMWrapper in (bases := type(part).__mro__) or EngineWrapper in bases
    return part.wrapped if is_wrapper else part


def llm_of(synthesizer: BaseSynthesizer) -> LLM:
    llm: LLM = unwrapped(synthesizer._llm)
    return llm


def output_of(synthesizer: BaseSynthesizer) -> tuple[bool, type[BaseModel] | None]:
    """Whether a synthesizer streams, and the class of object that it makes, if any."""
    made = synthesizer._output_cls or getattr(synthesizer._llm, "output_cls", None)
    return synthesizer._streaming, made


def drop_needless_node_ids(state: dict[str, Any]) -> None:
    """`as_retriever` lists all the index's nodes by their random ids, which restricts nothing."""
    nodes = getattr(getattr(state.get("_index"), "index_struct", None), "nodes_dict", None)
    if nodes is not None and len(state.get("_node_ids") or ()) == len(nodes):
        state.pop("_node_ids", None)


def reveal_stop_reasons(llm: LLM) -> None:
    """Bedrock's class drops a stream's stop reason, so have it repeated in the last event."""
    events = getattr(getattr(getattr(llm, "_client", None), "meta", None), "events", None)
    if events is not None:
        events.register("after-call.*.ConverseStream", _repeat_stop_reason, unique_id="krites")


def _repeat_stop_reason(parsed: dict[str, Any], **_: Any) -> None:
    def repeating(stream: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        ending: dict[str, Any] = {}
        for event in stream:
            ending = event.get("messageStop", ending)
            yield event | ending if "metadata" in event else event

    if "stream" in parsed:
        parsed["stream"] = repeating(parsed["stream"])
