"""Messages and documents as plain data, and back."""

from contextlib import suppress
from secrets import token_hex
from typing import Any, cast

from langchain_core import messages as lc
from langchain_core.documents import Document
from pydantic import BaseModel

from krites_core import Hit, adapter
from krites_core.adapter import UncacheableError

_MESSAGES: dict[str, Any] = {"ai": lc.AIMessage, "human": lc.HumanMessage}
_MESSAGES |= {"system": lc.SystemMessage, "tool": lc.ToolMessage}
# These describe the call that was paid for. Repeated on a hit, they would be counted again.
_OF_ONE_CALL = frozenset(["headers", "id", "krites", "token_usage", "usage", "usage_metadata"])


def pack(value: Any) -> Any:
    return adapter.pack(value, _tagged)


def unpack(data: Any, hit: Hit) -> Any:
    """What `pack` was given, with its messages made new."""
    builders: dict[str, Any] = {
        "document": lambda fields: Document(**fields),
        "message": lambda fields: _new_messages([fields], hit)[0],
        "messages": lambda stored: _new_messages(stored, hit),
    }
    return adapter.unpack(data, builders)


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


def _tagged(value: Any) -> tuple[str, Any] | None:
    if isinstance(value, lc.BaseMessage):
        return "message", _message_fields(value)
    if type(value) is list and value and all(isinstance(item, lc.BaseMessage) for item in value):
        return "messages", [_message_fields(item) for item in value]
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
    for fields in adapter.relabel(stored, fresh=True):
        if fields["type"] == "ai":
            if adapter.used_provider(fields):  # Earlier releases stored these.
                raise UncacheableError("a stored reply used the provider's own tools")
            fields.setdefault("response_metadata", {})["krites"] = hit.provenance
            fields["usage_metadata"] = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        messages.append(_MESSAGES[fields["type"]](**fields, id=f"krites-{token_hex(16)}"))
    return messages
