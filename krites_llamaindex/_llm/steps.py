"""What a prompt template tells of a model call, before documents and question are merged.

Synthesizers, rerankers, routers and SQL writers all call `predict` with the user's `query_str`.
Only in some of those calls is an answer to the question the right reply.
"""

from collections.abc import Mapping
from typing import Any

from llama_index.core.chat_engine import condense_plus_context, context
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    PromptType,
    SelectorPromptTemplate,
    chat_prompts,
    default_prompts,
)

from krites_core.adapter import Message, read_messages
from krites_llamaindex._context import Step, current
from krites_llamaindex._llm.requests import translated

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


def read_step(llm: LLM, prompt: BasePromptTemplate, arguments: Mapping[str, Any]) -> Step:
    if isinstance(prompt, SelectorPromptTemplate):
        prompt = prompt.select(llm)
    values = {**prompt.kwargs, **arguments}
    question = values.pop("query_str", None)
    if not isinstance(question, str) or prompt.output_parser or llm.output_parser:
        return Step()
    asked = Message("user", question)
    if "existing_answer" in values:
        return Step(read_messages([asked]), draft=str(values["existing_answer"]))

    if isinstance(prompt, ChatPromptTemplate):
        *earlier, last = (translated(message, llm) for message in prompt.message_templates)
    else:
        earlier, last = [], translated(ChatMessage(prompt.get_template(llm)), llm)
    texts = [message.text for message in [*earlier, last] if message.role == "system"]
    texts += [] if last.role == "system" else [last.text]
    texts += [llm.query_wrapper_prompt.get_template()] if llm.query_wrapper_prompt else []
    own = [text for text in map(_without_stock, texts) if text]
    has_documents = values.pop("context_str", None) is not None
    is_answer = prompt.metadata.get("prompt_type", PromptType.CUSTOM) in _ANSWER_TYPES
    if not is_answer or (own and not has_documents) or current().aside:
        return Step()

    pasted_turns = [values.pop(name) for name in list(values) if "history" in name]
    own += [f"{name}: {value}" for name, value in sorted(values.items())]
    turns = [message for message in earlier if message.role != "system"]
    conversation = read_messages([Message("system", "\n\n".join(own)), *turns, asked])
    return Step(conversation._replace(history=conversation.history or any(pasted_turns)))


def _without_stock(text: str) -> str:
    for opening in _STOCK_OPENINGS:
        text = text.removeprefix(opening)
    return "" if text in _STOCK else text.strip()
