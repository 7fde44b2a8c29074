"""The facts of a call to an LLM, as a `Request`."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import Formatter
from typing import Any

from llama_index.core.agent.react.prompts import REACT_CHAT_SYSTEM_HEADER
from llama_index.core.agent.workflow.prompts import DEFAULT_STATE_PROMPT
from llama_index.core.llms import LLM, ChatMessage, MessageRole
from llama_index.core.output_parsers.pydantic import PYDANTIC_FORMAT_TMPL

from krites_core import CuratedFor, Request
from krites_core.adapter import Message, describe, read_messages, read_settings, relabel, shaping
from krites_llamaindex._context import Context
from krites_llamaindex._llm.replies import calls_tools, plain_message

FRAMEWORK = "llamaindex"
Prompt = str | Sequence[ChatMessage]

# ReAct and CodeAct agents describe their tools in the system prompt, and read calls out of prose.
_TOOLS_IN_PROSE = re.compile("Action Input:|<execute>")
_REACT_HEADER = [text.strip() for text, *_ in Formatter().parse(REACT_CHAT_SYSTEM_HEADER)]
_REACT_ANSWER = "Thought: I can answer without using any more tools.\nAnswer: "
# Programs write their schema into the prompt, and others a conversation or an agent's state.
_SCHEMA_IN_PROSE = PYDANTIC_FORMAT_TMPL.partition("{schema}")[0].strip()
_STATE_IN_PROSE = re.escape(DEFAULT_STATE_PROMPT.partition("{")[0])
_MERGED = re.compile(rf"\n *assistant: |{_STATE_IN_PROSE}")
_NOT_ATTACHMENTS = ("text", "cache", "thinking", "tool_call")


def llm_request(
    llm: LLM,
    state: Any,
    curated_for: CuratedFor,
    context: Context,
    prompt: Prompt,
    options: Mapping[str, Any],
) -> Request:
    """`state` describes the LLM. Raises `UncacheableError` if the call cannot be compared."""
    messages = [ChatMessage(prompt)] if isinstance(prompt, str) else list(prompt)
    said = [translated(message, llm) for message in messages]
    conversation = read_messages(said)
    asked, step = conversation.asked, context.step
    text = "" if asked is None else said[asked].text
    given = describe(shaping(options), _by_content)
    settings = read_settings(state, given)
    tools_in_prose = _TOOLS_IN_PROSE.search(conversation.system_prompt)
    # A chat engine sends bare text only to have the question rewritten.
    rewriting = isinstance(prompt, str) and context.chat_metadata is not None

    if step and step.conversation and step.conversation.question in text:
        conversation = step.conversation._replace(attachments=conversation.attachments)
        settings = settings._replace(unknown=settings.unknown or step.draft is not None)
    elif step or rewriting or options.get("formatted") or _MERGED.search(text):
        conversation = conversation._replace(step=True)
    elif _starts_agents_turn(messages, options, context):
        settings = read_settings(state, given | {"tools": None})
        if curated_opening(messages, context):
            own = read_messages([translated(message, llm) for message in context.agent_input])
            conversation = conversation._replace(system_prompt=own.system_prompt)
    if _TOOLS_IN_PROSE.search(conversation.system_prompt):
        settings = settings._replace(tools=True)
    if any(_SCHEMA_IN_PROSE in message.text for message in said):
        settings = settings._replace(schema=True)

    rest = relabel([plain_message(message) for message in messages], fresh=False)
    if asked is not None:
        rest[asked]["blocks"] = [b for b in rest[asked]["blocks"] if b["block_type"] != "text"]
    around = text.rpartition(conversation.question)[::2]
    call = isinstance(prompt, str), given, describe(rest, _by_content, once=True), around
    scope = Request.fingerprint(FRAMEWORK, state, call)
    request = conversation.request(scope, settings, context, curated_for)
    return replace(request, exact=True) if tools_in_prose else request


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


def curated_opening(messages: Sequence[ChatMessage], context: Context) -> str:
    """What a ReAct agent with LlamaIndex's own header expects before an answer, or else ""."""
    header = (messages[0].content or "") if context.agent_input and messages else ""
    return _REACT_ANSWER if all(part in header for part in _REACT_HEADER) else ""


def file_digest(path: str | Path) -> str:
    """Files go by their content, since one path can hold a new upload each time."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _by_content(value: object) -> object:
    return file_digest(value) if isinstance(value, Path) else value


def _starts_agents_turn(
    messages: Sequence[ChatMessage], options: Mapping[str, Any], context: Context
) -> bool:
    """An agent may answer without its tools, unless it has used one or is told to."""
    forced = options.get("tool_choice") or options.get("tool_required")
    return bool(context.agent_input) and messages[-1] == context.agent_input[-1] and not forced
