"""The facts of a call to an LLM, as a `Request`, from its arguments and its prompt templates.

Synthesizers, rerankers, routers and SQL writers all call `predict` with the user's `query_str`.
Only in some of those calls is an answer to the question the right reply.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import Formatter
from typing import Any, NamedTuple

from llama_index.core.agent.react.prompts import REACT_CHAT_SYSTEM_HEADER
from llama_index.core.agent.workflow.prompts import DEFAULT_STATE_PROMPT
from llama_index.core.chat_engine import condense_plus_context, context
from llama_index.core.llms import LLM, ChatMessage, MessageRole
from llama_index.core.output_parsers import PydanticOutputParser
from llama_index.core.output_parsers.pydantic import PYDANTIC_FORMAT_TMPL
from llama_index.core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    PromptTemplate,
    PromptType,
    SelectorPromptTemplate,
    chat_prompts,
    default_prompts,
)
from llama_index.core.tools import BaseTool
from pydantic import BaseModel

from krites_core import CuratedFor, Request, Tool
from krites_core.adapter import (
    Conversation,
    Message,
    anthropic_url,
    describe,
    read_messages,
    read_settings,
    relabel,
    shaping,
)
from krites_llamaindex._call import Whereabouts, current
from krites_llamaindex._replies import (
    Chats,
    Codec,
    Completions,
    Objects,
    calls_tools,
    plain_message,
)

FRAMEWORK = "llamaindex"
Prompt = str | Sequence[ChatMessage]
Arguments = tuple[Prompt, dict[str, Any], Codec]

# ReAct and CodeAct agents describe their tools in the system prompt, and read calls out of prose.
_TOOLS_IN_PROSE = re.compile("Action Input:|<execute>")
_REACT_TOOL = re.compile(r"> Tool Name: (.*)\nTool Description: ((?s:.*?))\nTool Args: ")
_REACT_HEADER = [text.strip() for text, *_ in Formatter().parse(REACT_CHAT_SYSTEM_HEADER)]
_REACT_ANSWER = "Thought: I can answer without using any more tools.\nAnswer: "
# Programs write their schema into the prompt, and others a conversation or an agent's state.
_SCHEMA_IN_PROSE = PYDANTIC_FORMAT_TMPL.partition("{schema}")[0].strip()
_STATE_IN_PROSE = re.escape(DEFAULT_STATE_PROMPT.partition("{")[0])
_MERGED = re.compile(rf"\n *assistant: |{_STATE_IN_PROSE}")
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


def read_arguments(llm: LLM, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    """Each function inside takes what LlamaIndex's method of that name takes."""
    streaming, where = "stream" in method, current()

    def chat(messages: Sequence[ChatMessage], **options: Any) -> Arguments:
        opening = _REACT_ANSWER if _starts_react_turn(messages, where) else ""
        codec = Chats(streaming, opening, bool(where.agent_input), where.needs_call)
        return messages, options, codec

    def complete(prompt: str, formatted: bool = False, **options: Any) -> Arguments:
        return prompt, options | {"formatted": formatted}, Completions(streaming)

    def chat_with_tools(
        tools: Sequence[BaseTool],
        user_msg: str | ChatMessage | None = None,
        chat_history: Sequence[ChatMessage] | None = None,
        verbose: bool = False,
        **options: Any,
    ) -> Arguments:
        asked = ChatMessage(user_msg) if isinstance(user_msg, str) else user_msg
        options["tools"] = [
            {"name": t.name, "description": t.description, "parameters": t.get_parameters_dict()}
            for t in (tool.metadata for tool in tools)
        ]
        return chat([*(chat_history or ()), *filter(None, [asked])], **options)

    def structured_predict(
        output_cls: type[BaseModel],
        prompt: PromptTemplate,
        llm_kwargs: dict[str, Any] | None = None,
        **prompt_args: Any,
    ) -> Arguments:
        # LlamaIndex leaves this parser on the caller's template after the first call.
        if type(prompt.output_parser) is PydanticOutputParser:
            prompt = prompt.model_copy(update={"output_parser": None})
        messages = prompt.format_messages(llm=llm, **prompt_args)
        return messages, {**(llm_kwargs or {}), "output_cls": output_cls}, Objects(output_cls)

    readers: list[Any] = [chat, complete, chat_with_tools, structured_predict]
    read: Arguments = next(r for r in readers if method.endswith(r.__name__))(*args, **kwargs)
    return read


def llm_request(
    llm: LLM,
    state: Any,
    curated_for: CuratedFor,
    where: Whereabouts,
    prompt: Prompt,
    options: Mapping[str, Any],
) -> tuple[Request, bool]:
    """The request, and whether it may race. `state` describes the LLM."""
    messages = [ChatMessage(prompt)] if isinstance(prompt, str) else list(prompt)
    said = [translated(message, llm) for message in messages]
    conversation = read_messages(said)
    asked = conversation.asked
    text = "" if asked is None else said[asked].text
    given = describe(shaping(options), _by_content)
    settings = read_settings(state, given)
    templated, own = read_template(llm, where) if where.template else (None, own_prompts(llm, []))
    tools_in_prose = _TOOLS_IN_PROSE.search(conversation.system_prompt)
    # A chat engine sends bare text only to have the question rewritten.
    rewriting = isinstance(prompt, str) and where.chatting
    merged = options.get("formatted") or _MERGED.search(text)

    refines = False
    if where.template and templated and templated.question in text and not where.aside:
        conversation = templated._replace(attachments=conversation.attachments)
        refines = "existing_answer" in where.template[1] | where.template[0].kwargs
    elif where.template or where.aside or rewriting or merged:
        conversation = conversation._replace(step=True)
    elif _starts_react_turn(messages, where):
        tools = tuple(Tool(*found) for found in _REACT_TOOL.findall(conversation.system_prompt))
        settings = settings._replace(tools=(*settings.tools, *tools))
        agents_own = read_messages([translated(message, llm) for message in where.agent_input])
        conversation = conversation._replace(system_prompt=agents_own.system_prompt)
    elif tools_in_prose:
        conversation = conversation._replace(step=True)
    if any(_SCHEMA_IN_PROSE in message.text for message in said):
        settings = settings._replace(schema=True)

    rest = relabel([plain_message(message) for message in messages], fresh=False)
    if asked is not None:
        rest[asked]["blocks"] = [b for b in rest[asked]["blocks"] if b["block_type"] != "text"]
    around = text.rpartition(conversation.question)[::2]
    call = isinstance(prompt, str), given, describe(rest, _by_content, once=True), around
    scope = Request.fingerprint(FRAMEWORK, state, call)
    settings = settings._replace(unseen=own.unseen, forced=settings.forced or where.needs_call)
    request = conversation.request(scope, settings, where, curated_for, sent_to=anthropic_url(llm))
    exact, obstacle = request.exact or bool(tools_in_prose), "step" if refines else request.obstacle
    return replace(request, exact=exact, obstacle=obstacle), settings.may_race


def file_digest(path: str | Path) -> str:
    """Files go by their content, since one path can hold a new upload each time."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _by_content(value: object) -> object:
    return file_digest(value) if isinstance(value, Path) else value


def _starts_react_turn(messages: Sequence[ChatMessage], where: Whereabouts) -> bool:
    """Whether a ReAct agent with LlamaIndex's own header has yet to use a tool in this turn."""
    if not (where.agent_input and messages and messages[-1] == where.agent_input[-1]):
        return False
    return all(part in (messages[0].content or "") for part in _REACT_HEADER)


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
