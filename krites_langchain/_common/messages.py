"""Splits LangChain's messages into the question, which is matched by meaning, and all the rest."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from krites_core.adapter import Conversation, Message, read_messages, relabel

Fields = dict[str, Any]  # A message's attributes.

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


def stable(messages: Sequence[Fields | BaseMessage]) -> list[Fields]:
    """Copies without what differs between two runs of one conversation."""
    kept = []
    for message in relabel([dict(message) for message in messages], fresh=False):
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
