"""LangChain's messages: the question in them, what a reply says of itself, and their plain form."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any, cast

from langchain_core import messages as lc
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, Generation
from pydantic import BaseModel

from krites_core import Hit, Usage, adapter
from krites_core.adapter import (
    Conversation,
    Message,
    UncacheableError,
    always_gives_reason,
    finish_reasons,
    is_framework,
    is_whole,
    read_messages,
    relabel,
    usage_in,
    used_provider,
)

Fields = dict[str, Any]  # A message's attributes.
Builders = dict[str, Callable[[Any], Any]]

_VOLATILE = ("id", "usage_metadata", "response_metadata")
_TYPES = {"user": "human", "developer": "system"}
_TYPES |= {"HumanMessageChunk": "human", "AIMessageChunk": "ai", "SystemMessageChunk": "system"}
_ROLES: dict[str, Any] = {"system": "system", "human": "user"}
_ROLES |= {"ai": "assistant", "assistant": "assistant"}


def read_conversation(given: Sequence[Fields | BaseMessage]) -> tuple[Conversation, list[Fields]]:
    """What the messages amount to, and all of them but the question and the opening prompt."""
    rest = stable(given)
    contents = [_split(message.get("content", "")) for message in rest]
    messages = []
    for fields, (text, blocks) in zip(rest, contents, strict=True):
        role = _ROLES.get("tool" if "tool_calls" in fields else fields["type"], "tool")
        messages.append(Message(role, text, bool(blocks) and role in ("system", "user")))
    conversation = read_messages(messages)
    opening = next((n for n, m in enumerate(messages) if m.role != "system"), len(messages))
    for n, fields in enumerate(rest):
        if n < opening or n == conversation.asked:
            fields.pop("content", None)
            fields["attachments"] = contents[n][1]
    return conversation, rest


def stable(messages: Sequence[Any]) -> list[Fields]:
    """Copies without what differs between two runs of one conversation."""
    kept = []
    copies = [dict(m) if type(m) is dict else vars(m) | (m.model_extra or {}) for m in messages]
    for message in relabel(copies, fresh=False):
        kind = message.pop("role", None) or message["type"]
        message["type"] = _TYPES.get(kind, kind)
        kept.append({k: v for k, v in message.items() if v and k not in _VOLATILE})
    return kept


def _split(content: str | list[Any]) -> tuple[str, list[object]]:
    """The text, and the other blocks with their places in it."""
    texts: list[str] = []
    blocks: list[object] = []
    for block in [content] if isinstance(content, str) else content:
        if isinstance(block, str):
            texts.append(block)
        elif block.get("type") == "text" and "text" in block and "source_type" not in block:
            texts.append(block["text"])
        else:
            blocks.append([len(texts), block])
    return "\n".join(texts), blocks


def is_usable(generation: Generation, provider: str | None) -> bool:
    """False for a reply that is empty, refused, cut off or malformed, or used a provider's tool."""
    metadata, said = generation.generation_info or {}, bool(generation.text.strip())
    reported = bool(metadata)  # Some completion LLMs pass on nothing of their provider's.
    if isinstance(generation, ChatGeneration):
        message = generation.message
        if getattr(message, "invalid_tool_calls", None) or message.additional_kwargs.get("refusal"):
            return False
        if ran_provider_tools(message) or used_provider(metadata):
            return False
        metadata, reported = metadata | message.response_metadata, True
        said = said or calls_tools(message)
    expected = reported and "krites" not in metadata and always_gives_reason(provider or "")
    return said and is_whole(finish_reasons([metadata]), expected=expected)


def calls_tools(message: BaseMessage) -> bool:
    return bool(
        getattr(message, "tool_calls", None) or "function_call" in message.additional_kwargs
    )


def ran_provider_tools(message: BaseMessage) -> bool:
    return used_provider(message.content, message.additional_kwargs, message.response_metadata)


def messages_in(generations: Iterable[Generation]) -> list[BaseMessage]:
    return [each.message for each in generations if isinstance(each, ChatGeneration)]


def usage_of(message: BaseMessage, model: str = "") -> Usage | None:
    told = message.response_metadata
    name, provider = told.get("model_name") or told.get("model"), told.get("model_provider")
    # Other hosts answer through these two classes too, so there the model's name says more.
    host = "" if provider in (None, "anthropic", "openai") else str(provider)
    return usage_in([getattr(message, "usage_metadata", None)], name or model, host)


_MESSAGES: dict[str, Any] = {"ai": lc.AIMessage, "human": lc.HumanMessage}
_MESSAGES |= {"system": lc.SystemMessage, "tool": lc.ToolMessage}
# These describe the call that was paid for. Repeated on a hit, they would be counted again.
_OF_ONE_CALL = frozenset(["headers", "id", "krites", "token_usage", "usage", "usage_metadata"])


def pack(value: Any, learned: Builders | None = None) -> Any:
    """With `learned`, the app's pydantic models are stored too, and their classes noted there."""
    return adapter.pack(value, partial(_tagged, learned))


def unpack(data: Any, hit: Hit, learned: Builders | None = None) -> Any:
    """What `pack` was given, with its messages made new."""
    builders: Builders = {
        "document": lambda fields: Document(**fields),
        "message": lambda fields: _new_messages([fields], hit)[0],
        "messages": lambda stored: _new_messages(stored, hit),
    }
    return adapter.unpack(data, builders | (learned or {}))


def answer_message(hit: Hit, beaten: Any = None) -> lc.AIMessage:
    """The hit's text as a model's reply. It carries the cost of a reply that it has beaten."""
    message = cast(lc.AIMessage, _new_messages([{"type": "ai", "content": hit.answer}], hit)[0])
    if usage := getattr(beaten, "usage_metadata", None):
        message.usage_metadata = usage
        message.response_metadata["model_name"] = beaten.response_metadata.get("model_name")
    return message


def lasting(metadata: dict[str, Any]) -> dict[str, Any]:
    """The part of a reply's metadata that is plain data and still true of a hit."""
    kept = {}
    for key, value in metadata.items():
        if key not in _OF_ONE_CALL:
            with suppress(UncacheableError):
                pack(value)
                kept[key] = value
    return kept


def _tagged(learned: Builders | None, value: Any) -> tuple[str, Any] | None:
    if isinstance(value, lc.BaseMessage):
        return "message", _message_fields(value)
    if type(value) is list and value and all(isinstance(item, lc.BaseMessage) for item in value):
        return "messages", [_message_fields(item) for item in value]
    if learned is not None and isinstance(value, BaseModel) and not is_framework(type(value)):
        kind, dumped = type(value), value.model_dump_json(by_alias=True)
        if kind.model_validate_json(dumped) == value:
            learned[name := f"{kind.__module__}.{kind.__qualname__}"] = kind.model_validate_json
            return name, dumped
    return ("document", dict(value)) if type(value) is Document else None


def _message_fields(message: lc.BaseMessage) -> dict[str, Any]:
    message = lc.message_chunk_to_message(message)
    if type(message) is not _MESSAGES.get(message.type):
        raise UncacheableError(f"the output holds {type(message)}, which is not plain data")
    fields = dict(message, id=None, usage_metadata=None)
    fields["response_metadata"] = lasting(message.response_metadata)
    # OpenAI's structured output. Its parser takes a dict as well.
    if isinstance(parsed := message.additional_kwargs.get("parsed"), BaseModel):
        as_dict = parsed.model_dump(mode="json", by_alias=True)
        fields["additional_kwargs"] = message.additional_kwargs | {"parsed": as_dict}
    return {key: value for key, value in fields.items() if value or key == "content"}


def _new_messages(stored: list[dict[str, Any]], hit: Hit) -> list[lc.BaseMessage]:
    """LangGraph merges messages by id, so each needs a new one."""
    messages = []
    for fields in relabel(stored, fresh=True):
        if fields["type"] == "ai":
            fields.setdefault("response_metadata", {})["krites"] = hit.provenance
            fields["usage_metadata"] = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        messages.append(_MESSAGES[fields["type"]](**fields, id=f"krites-{token_hex(16)}"))
    return messages
