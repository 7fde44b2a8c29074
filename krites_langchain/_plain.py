"""Turns outputs into plain JSON and back.

Stored data names no class to import: it can only become one of the few types listed here.
Every JSON object is a `{tag: body}` pair, so a user's dict is never mistaken for one of them.
"""

from contextlib import suppress
from enum import Enum
from secrets import token_hex
from typing import Any, cast

from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)
from pydantic import BaseModel

from krites_core import Hit
from krites_langchain._conversation import Fields, relabel
from krites_langchain._faults import UncacheableError

_MESSAGES: dict[str, type[BaseMessage]] = {
    "ai": AIMessage,
    "human": HumanMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
}
# These describe the call that was paid for. Repeated on a hit, they would be counted again.
_OF_ONE_CALL = frozenset(["headers", "id", "krites", "token_usage", "usage", "usage_metadata"])


def pack(value: Any) -> Any:
    """`value` as plain JSON. Raises `UncacheableError` if it would not come back the same."""
    if isinstance(value, str | int | float | None) and not isinstance(value, Enum):
        return str(value) if isinstance(value, str) else value
    if isinstance(value, BaseMessage):
        return {"message": pack(_message_fields(value))}
    if type(value) is list:
        if value and all(isinstance(item, BaseMessage) for item in value):
            return {"messages": pack([_message_fields(item) for item in value])}
        return [pack(item) for item in value]
    if type(value) is tuple:
        return {"tuple": [pack(item) for item in value]}
    if type(value) is Document:
        return {"document": pack(dict(value))}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: pack(item) for key, item in value.items()}}
    raise UncacheableError(f"the output holds {type(value)}, which is not plain data")


def unpack(data: Any, hit: Hit) -> Any:
    """What `pack` was given, with its messages made new. Raises if the data is damaged."""
    if not isinstance(data, dict):
        return [unpack(item, hit) for item in data] if isinstance(data, list) else data
    ((tag, body),) = data.items()
    match tag:
        case "dict":
            return {key: unpack(item, hit) for key, item in body.items()}
        case "tuple":
            return tuple(unpack(body, hit))
        case "document":
            return Document(**unpack(body, hit))
        case "message":
            return _new_messages([unpack(body, hit)], hit)[0]
        case "messages":
            return _new_messages(unpack(body, hit), hit)
    raise UncacheableError("a stored entry has an unknown form")


def answer_message(hit: Hit) -> AIMessage:
    """The hit's text as a model's reply."""
    return cast(AIMessage, _new_messages([{"type": "ai", "content": hit.answer}], hit)[0])


def lasting(metadata: dict[str, Any]) -> dict[str, Any]:
    """The part of a reply's metadata that is plain data and still true of a hit."""
    kept = {}
    for key, value in metadata.items():
        if key not in _OF_ONE_CALL:
            with suppress(UncacheableError):
                pack(value)
                kept[key] = value
    return kept


def _message_fields(message: BaseMessage) -> Fields:
    message = message_chunk_to_message(message)
    if type(message) is not _MESSAGES.get(message.type):
        raise UncacheableError(f"the output holds {type(message)}, which is not plain data")
    fields = dict(message, id=None, usage_metadata=None)
    fields["response_metadata"] = lasting(message.response_metadata)
    # OpenAI's structured output. Its parser takes a dict as well.
    if isinstance(parsed := message.additional_kwargs.get("parsed"), BaseModel):
        as_dict = parsed.model_dump(mode="json", by_alias=True)
        fields["additional_kwargs"] = message.additional_kwargs | {"parsed": as_dict}
    return {key: value for key, value in fields.items() if value or key == "content"}


def _new_messages(stored: list[Fields], hit: Hit) -> list[BaseMessage]:
    """LangGraph merges messages by id, and providers refuse a repeated tool-call id."""
    messages = []
    for fields in relabel(stored, lambda _: f"call_{token_hex(16)}"):
        if fields["type"] == "ai":
            fields.setdefault("response_metadata", {})["krites"] = hit.provenance
            fields["usage_metadata"] = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        messages.append(_MESSAGES[fields["type"]](**fields, id=f"krites-{token_hex(16)}"))
    return messages
