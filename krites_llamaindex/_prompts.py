"""What prompt templates tell of a model call, before documents and question are merged.

Synthesizers, rerankers, routers and SQL writers all call `predict` with the user's `query_str`.
Only in some of those calls is an answer to the question the right reply.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from llama_index.core.chat_engine import condense_plus_context, context
from llama_index.core.llms import LLM, ChatMessage, MessageRole
from llama_index.core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    PromptType,
    SelectorPromptTemplate,
    chat_prompts,
    default_prompts,
)

from krites_core.adapter import Conversation, Message, read_messages
from krites_llamaindex._call import Whereabouts
from krites_llamaindex._replies import calls_tools

_NOT_ATTACHMENTS = ("text", "cache", "thinking", "tool_call")
_ANSWER_TYPES = (
    PromptType.QUESTION_ANSWER,
    PromptType.SUMMARY,
    PromptType.SIMPLE_INPUT,
    PromptType.CUSTOM,
)
# LlamaIndex's own templates only ask for an answer, so they are no instructions of the app's.
_STOCK = {
    default_prompts.DEFAULT_TEXT_QA_PROMPT_TMPL,
    default_prompts.DEFAULT_REFINE_PROMPT_TMPL,
    default_prompts.DEFAULT_TREE_SUMMARIZE_TMPL,
    default_prompts.DEFAULT_SIMPLE_INPUT_TMPL,
    *(message.content for message in chat_prompts.TEXT_QA_PROMPT_TMPL_MSGS),
    *(message.content for message in chat_prompts.CHAT_REFINE_PROMPT_TMPL_MSGS),
    *(message.content for message in chat_prompts.TREE_SUMMARIZE_PROMPT_TMPL_MSGS),
    *(each.get_template() for name, each in vars(chat_prompts).items() if "CHAT_CONTENT" in name),
}
# Chat engines put the app's system prompt straight after these.
_STOCK_OPENINGS = (
    context.DEFAULT_CONTEXT_TEMPLATE,
    context.DEFAULT_REFINE_TEMPLATE,
    condense_plus_context.DEFAULT_CONTEXT_PROMPT_TEMPLATE,
    condense_plus_context.DEFAULT_CONTEXT_REFINE_PROMPT_TEMPLATE,
)


class OwnPrompts(NamedTuple):
    """The app's own words in some templates.

    unseen: a function of the app's writes more of the prompt.
    parsed: the reply goes to an output parser.
    """

    words: tuple[str, ...] = ()
    unseen: bool = False
    parsed: bool = False


def own_prompts(
    llm: LLM, templates: Iterable[BasePromptTemplate], *, chatting: bool = False
) -> OwnPrompts:
    """In a chat engine a template's turns are the conversation. Elsewhere they are examples."""
    chosen = [
        *(_chosen(each, llm) for each in templates),
        *filter(None, [llm.query_wrapper_prompt]),
    ]
    texts = []
    for template in chosen:
        *earlier, last = _messages(template, llm)
        texts += [m.text for m in earlier if m.role == "system" or not chatting] + [last.text]
        texts += [f"{name}: {value}" for name, value in _extras(template.kwargs).items()]
    formatters = llm.messages_to_prompt, llm.completion_to_prompt
    return OwnPrompts(
        tuple(dict.fromkeys(filter(None, map(_without_stock, texts)))),
        unseen=any(template.function_mappings for template in chosen)
        or not all(str(each.__module__).startswith("llama_index.") for each in formatters),
        parsed=bool(llm.output_parser) or any(template.output_parser for template in chosen),
    )


def read_template(llm: LLM, where: Whereabouts) -> tuple[Conversation | None, OwnPrompts]:
    """What a templated call amounts to without its documents. None if it answers no question."""
    assert where.template
    template, arguments = _chosen(where.template[0], llm), where.template[1]
    values = {**template.kwargs, **arguments}
    # A curated answer skips the synthesizer's other templates too.
    others = where.synthesis.synthesizer.get_prompts().values() if where.synthesis else ()
    own = own_prompts(llm, [template, *others], chatting=where.chatting)
    question = values.get("query_str")
    if not isinstance(question, str) or own.parsed:
        return None, own
    asked = Message("user", question)
    if "existing_answer" in values:
        return read_messages([asked]), own
    is_answer = template.metadata.get("prompt_type", PromptType.CUSTOM) in _ANSWER_TYPES
    if not is_answer or (own.words and values.get("context_str") is None):
        return None, own

    words = [*own.words, *(f"{name}: {value}" for name, value in _extras(arguments).items())]
    system = Message("system", "\n\n".join(dict.fromkeys(words)))
    turns = [m for m in _messages(template, llm)[:-1] if m.role != "system" and where.chatting]
    conversation = read_messages([system, *turns, asked])
    pasted_turns = any(value for name, value in values.items() if "history" in name)
    return conversation._replace(history=conversation.history or pasted_turns), own


def translated(message: ChatMessage, llm: LLM) -> Message:
    text = message.content or ""
    attached = any(block.block_type not in _NOT_ATTACHMENTS for block in message.blocks)
    if message.role == MessageRole.USER:
        return Message("user", text, attached)
    if message.role in (MessageRole.ASSISTANT, MessageRole.MODEL) and not calls_tools(message):
        return Message("assistant", text, attached)
    system = MessageRole.SYSTEM, MessageRole.DEVELOPER
    is_system = message.role in system or message.role == llm.metadata.system_role
    return Message("system" if is_system and not calls_tools(message) else "tool", text, attached)


def _chosen(template: BasePromptTemplate, llm: LLM) -> BasePromptTemplate:
    return template.select(llm) if isinstance(template, SelectorPromptTemplate) else template


def _messages(template: BasePromptTemplate, llm: LLM) -> list[Message]:
    if isinstance(template, ChatPromptTemplate):
        return [translated(message, llm) for message in template.message_templates]
    return [Message("user", template.get_template(llm))]


def _extras(values: Mapping[str, object]) -> dict[str, object]:
    """A template's variables other than the question, the documents and earlier turns."""
    usual = "query_str", "context_str", "context_messages"
    return {k: values[k] for k in sorted(values) if k not in usual and "history" not in k}


def _without_stock(text: str) -> str:
    for opening in _STOCK_OPENINGS:
        text = text.removeprefix(opening)
    return "" if text in _STOCK else text.strip()
