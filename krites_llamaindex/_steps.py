"""What a prompt template tells of a model call, before documents and question are merged.

Synthesizers, rerankers, routers and SQL writers all call `predict` with the user's `query_str`.
Only in some of those calls is an answer to the question the right reply.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llama_index.core.chat_engine import condense_plus_context, context
from llama_index.core.instrumentation.span import active_span_id
from llama_index.core.llms import LLM, MessageRole
from llama_index.core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    PromptType,
    SelectorPromptTemplate,
    chat_prompts,
    default_prompts,
)

# LlamaIndex's own templates only ask for an answer, so they are no instructions of the app's.
_STOCK = {
    default_prompts.DEFAULT_TEXT_QA_PROMPT_TMPL,
    default_prompts.DEFAULT_TREE_SUMMARIZE_TMPL,
    default_prompts.DEFAULT_SIMPLE_INPUT_TMPL,
    *(message.content for message in chat_prompts.TEXT_QA_PROMPT_TMPL_MSGS),
    *(message.content for message in chat_prompts.TREE_SUMMARIZE_PROMPT_TMPL_MSGS),
}
# Chat engines put the app's system prompt straight after these.
_STOCK_OPENINGS = (
    context.DEFAULT_CONTEXT_TEMPLATE,
    condense_plus_context.DEFAULT_CONTEXT_PROMPT_TEMPLATE,
)
_ANSWER_TYPES = (
    PromptType.QUESTION_ANSWER,
    PromptType.SUMMARY,
    PromptType.SIMPLE_INPUT,
    PromptType.CUSTOM,
)
# These use an answering template for something else: one reply for each document, or a ranking.
_OTHER_CALLERS = re.compile(r"Accumulate\.|postprocess_nodes")


@dataclass(frozen=True, slots=True)
class Step:
    """`question` is None where the reply is not an answer to one. `draft` is an earlier reply."""

    question: str | None = None
    instructions: str = ""
    has_history: bool = False
    draft: str | None = None


def read_step(llm: LLM, prompt: BasePromptTemplate, arguments: Mapping[str, Any]) -> Step:
    if isinstance(prompt, SelectorPromptTemplate):
        prompt = prompt.select(llm)
    values = {**prompt.kwargs, **arguments}
    question = values.pop("query_str", None)
    if not isinstance(question, str) or prompt.output_parser or llm.output_parser:
        return Step()
    if "existing_answer" in values:
        return Step(question, has_history=True, draft=str(values["existing_answer"]))

    if isinstance(prompt, ChatPromptTemplate):
        texts = [message.content or "" for message in prompt.message_templates]
        turns = sum(not is_system(m.role, llm) for m in prompt.message_templates)
    else:
        texts, turns = [prompt.get_template(llm)], 1
    own = [text for text in map(_without_stock, texts) if text]
    has_documents = values.pop("context_str", None) is not None
    if (
        prompt.metadata.get("prompt_type", PromptType.CUSTOM) not in _ANSWER_TYPES
        or (own and not has_documents)
        or _OTHER_CALLERS.search(active_span_id.get() or "")
    ):
        return Step()
    return Step(
        question,
        "\n\n".join([*own, *(f"{name}: {value}" for name, value in sorted(values.items()))]),
        has_history=turns > 1 or any(value for name, value in values.items() if "history" in name),
    )


def is_system(role: MessageRole, llm: LLM) -> bool:
    if role in (MessageRole.SYSTEM, MessageRole.DEVELOPER):
        return True
    return (
        role not in (MessageRole.USER, MessageRole.ASSISTANT) and role == llm.metadata.system_role
    )


def _without_stock(text: str) -> str:
    for opening in _STOCK_OPENINGS:
        text = text.removeprefix(opening)
    return "" if text in _STOCK else text.strip()
