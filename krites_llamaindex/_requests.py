"""The facts of a call to an LLM, as a `Request`."""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any

from llama_index.core.llms import LLM, ChatMessage, MessageRole
from llama_index.core.output_parsers.pydantic import PYDANTIC_FORMAT_TMPL
from pydantic import AnyUrl, BaseModel

from krites_core import CuratedFor, Obstacle, Request
from krites_llamaindex._replies import ACCOUNTING, renumber_tool_calls
from krites_llamaindex._settings import TRANSPORT, settings
from krites_llamaindex._steps import Step, is_system

FRAMEWORK = "llamaindex"

_TOOL_KEYS = frozenset({"tools", "functions", "mcp_servers", "built_in_tools", "built_in_tool"})
_SCHEMA_KEYS = frozenset(
    {"output_cls", "output_format", "response_format", "response_schema", "response_json_schema"}
    | {"format", "json_mode", "guided_json", "grammar"}
)
# ReAct and CodeAct agents describe their tools in the system prompt, and read calls out of prose.
_TOOL_PROTOCOLS = ("Action Input:", "<execute>")
# Programs write their schema into the prompt, and chat engines the conversation.
_SCHEMA_IN_PROSE = PYDANTIC_FORMAT_TMPL.partition("{schema}")[0].strip()
_HISTORY_IN_PROSE = "\nassistant: "
_NOT_ATTACHMENTS = ("text", "cache", "thinking", "tool_call")


def llm_request(
    llm: LLM,
    identity: str,
    curated_for: CuratedFor,
    step: Step | None,
    prompt: str | Sequence[ChatMessage],
    options: Mapping[str, Any],
) -> Request:
    """Raises `TypeError` if the call holds an object that cannot be compared by value."""
    messages = [ChatMessage(content=prompt)] if isinstance(prompt, str) else list(prompt)
    system = [message for message in messages if is_system(message.role, llm)]
    instructions = [message.content for message in system]
    user_turns = [i for i, message in enumerate(messages) if message.role == MessageRole.USER]
    asked = user_turns[-1] if user_turns else len(messages) - 1
    question = text = messages[asked].content or ""
    exact = asked != len(messages) - 1 or not user_turns or bool(options.get("formatted"))

    if step and step.question and step.question in text:
        question, exact = step.question, False
        instructions = [step.instructions]
    elif step or _HISTORY_IN_PROSE in text:
        exact = True
    before, _, after = text.rpartition(question) if question else ("", "", "")

    rest = [_plain(message) for message in messages]
    rest[asked]["blocks"] = [b for b in rest[asked]["blocks"] if b["block_type"] != "text"]
    for message in rest:
        extras = message["additional_kwargs"]
        message["additional_kwargs"] = {k: v for k, v in extras.items() if k not in ACCOUNTING}
    renumber_tool_calls(rest, lambda position, _: str(position))
    configured = settings(llm), _plain({k: v for k, v in options.items() if k not in TRANSPORT})

    given = set(_keys_in_use(configured))
    tools_in_prose = any(mark in (m.content or "") for m in system for mark in _TOOL_PROTOCOLS)
    schema = bool(given & _SCHEMA_KEYS) or any(
        _SCHEMA_IN_PROSE in (m.content or "") for m in messages
    )
    obstacle: Obstacle | None = None
    if tools_in_prose or given & _TOOL_KEYS:
        obstacle = "tools"
    elif schema:
        obstacle = "schema"
    elif any(b.block_type not in _NOT_ATTACHMENTS for m in messages for b in m.blocks):
        obstacle = "attachments"
    elif len(messages) - len(system) > 1 or (step and step.has_history):
        obstacle = "history"
    elif exact:
        obstacle = "unknown settings"
    return Request(
        question,
        Request.fingerprint(
            FRAMEWORK, identity, configured, isinstance(prompt, str), rest, before, after
        ),
        system_prompt="\n\n".join(filter(None, dict.fromkeys([llm.system_prompt, *instructions]))),
        curated_for=curated_for,
        obstacle=obstacle,
        exact=exact or tools_in_prose or schema,
    )


def file_digest(path: str | Path) -> str:
    """Files go by their content, since one path can hold a new upload each time."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | Enum):
        return value
    if isinstance(value, Mapping | BaseModel):
        return {str(key): _plain(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes | io.BytesIO):
        return hashlib.sha256(value if isinstance(value, bytes) else value.getvalue()).hexdigest()
    if isinstance(value, Path):
        return file_digest(value)
    if isinstance(value, AnyUrl):
        return str(value)
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    raise TypeError(type(value).__name__)


def _keys_in_use(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if item and item not in ("text", {"type": "text"}):
                yield key
                yield from _keys_in_use(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _keys_in_use(item)
