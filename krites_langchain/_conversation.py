"""Splits messages into the question, which is matched by meaning, and all the rest."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from krites_core import CuratedFor, Obstacle, Request
from krites_langchain._faults import UncacheableError
from krites_langchain._settings import Settings

Fields = dict[str, Any]  # A message's attributes.

_VOLATILE = ("id", "usage_metadata", "response_metadata")
_CALL_ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id")
_ROLES = {"user": "human", "developer": "system"}
_ROLES |= {"HumanMessageChunk": "human", "AIMessageChunk": "ai", "SystemMessageChunk": "system"}
_NO_QUESTION = "(no text)"
# Classes whose repr holds all of their value, as "module" or "module.class".
_LOSSLESS = {"builtins.bytes", "builtins.bytearray", "datetime", "decimal", "uuid"}


class Conversation(NamedTuple):
    question: str
    rest: object = None
    system_prompt: str = ""
    obstacle: Obstacle | None = None
    exact: bool = False

    def request(
        self, settings: Settings, tenant: str, curated_for: CuratedFor, *, reuse: bool = True
    ) -> Request:
        """The framework's name is in the scope, so no other is handed what this one stores."""
        return Request(
            self.question,
            Request.fingerprint("langchain", settings.digest, self.rest),
            tenant,
            system_prompt="\n\n".join(filter(None, [settings.system_prompt, self.system_prompt])),
            curated_for=curated_for,
            obstacle=settings.obstacle or self.obstacle,
            exact=self.exact or settings.structured,
            reuse_generated=reuse,
        )


def parse_prompt(prompt: str) -> list[Fields] | None:
    """The messages in a chat model's cache prompt, or None for a completion's plain text."""
    if not prompt.startswith('[{"lc":'):
        return None
    try:
        messages = [message["kwargs"] for message in json.loads(prompt)]
        return messages if all("type" in m and "content" in m for m in messages) else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def check_lossless(prompt: str) -> None:
    """Raise if LangChain put a repr in this prompt that two different objects could share."""

    def check(node: dict[str, Any]) -> None:
        if node.get("type") == "not_implemented" and "lc" in node:
            name = ".".join(node["id"])
            if _LOSSLESS.isdisjoint([name, *node["id"][:1]]):
                raise UncacheableError(f"a message holds a {name}, which cannot be compared")

    if prompt.startswith(('[{"lc":', '{"lc":')) and '"not_implemented"' in prompt:
        json.loads(prompt, object_hook=check)


def fields_of(messages: Sequence[BaseMessage]) -> list[Fields]:
    return [dict(message) for message in messages]


def read_conversation(messages: list[Fields]) -> Conversation:
    messages = stable(messages)
    roles = [message["type"] for message in messages]
    opening = next((i for i, role in enumerate(roles) if role != "system"), len(roles))
    asking = max((i for i, role in enumerate(roles) if role == "human"), default=None)

    texts, attached = [], False
    for index in [*range(opening), *([] if asking is None else [asking])]:
        text, attachments = _split(messages[index].pop("content", ""))
        texts.append(text)
        messages[index]["attachments"] = attachments
        attached = attached or bool(attachments)
    question = "" if asking is None else texts.pop()

    obstacle: Obstacle | None = None
    if asking is None or len(messages) > opening + 1:
        obstacle = "history"
    elif attached or not question.strip():
        obstacle = "attachments"
    # What follows the question, such as a tool's result, was a reply to those very words.
    exact = asking != len(messages) - 1 or not question.strip()
    question = question if question.strip() else _NO_QUESTION
    return Conversation(question, messages, "\n\n".join(texts), obstacle, exact)


def stable(messages: list[Fields]) -> list[Fields]:
    """Copies without what differs between two runs of one conversation."""
    kept = []
    for message in relabel(messages, str):
        role = message.pop("role", None) or message["type"]
        message["type"] = _ROLES.get(role, role)
        kept.append({k: v for k, v in message.items() if v and k not in _VOLATILE})
    return kept


def relabel(messages: list[Fields], label: Callable[[int], str]) -> list[Fields]:
    """Copies in which the nth tool call, and all that refers to it, has the id `label(n)`."""
    old = [call.get("id") for message in messages for call in message.get("tool_calls") or ()]
    new = {call_id: label(n) for n, call_id in enumerate(old) if call_id}
    if not new:
        return [dict(message) for message in messages]

    def renamed(part: Any) -> Any:
        if isinstance(part, list):
            return [renamed(item) for item in part]
        if not isinstance(part, dict):
            return part
        # Arguments are left alone: they may have an "id" of their own.
        inner = ("content", "tool_calls", "additional_kwargs")
        ids = (key for key in _CALL_ID_KEYS if isinstance(part.get(key), str))
        return (
            part
            | {key: renamed(part[key]) for key in inner if key in part}
            | {key: new.get(part[key], part[key]) for key in ids}
        )

    return [renamed(message) for message in messages]


def _split(content: str | list[Any]) -> tuple[str, list[object]]:
    """The text, and the other blocks with their places in it."""
    texts: list[str] = []
    attachments: list[object] = []
    for block in [content] if isinstance(content, str) else content:
        if isinstance(block, str):
            texts.append(block)
        elif block.get("type") == "text" and "text" in block and "source_type" not in block:
            texts.append(block["text"])
        else:
            attachments.append([len(texts), block])
    return "\n".join(texts), attachments
