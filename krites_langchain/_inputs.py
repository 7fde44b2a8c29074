"""Finds the question in a Runnable's input, and pins down everything around it."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from krites_langchain._conversation import Conversation, fields_of, read_conversation, stable
from krites_langchain._faults import UncacheableError

QUESTION_KEYS = ("question", "input", "query", "messages")
_HISTORY_KEYS = ("chat_history", "history", "messages")
SAID_BY_REPR = (str, bytes, int, float, date, time, timedelta, Decimal, Enum, PurePath, UUID)


class Asked(NamedTuple):
    """An input. `messages` are those that held the question, if it was not a bare string."""

    input: Any
    messages: list[BaseMessage]
    conversation: Conversation

    @property
    def given(self) -> Mapping[Any, Any]:
        return self.input if isinstance(self.input, Mapping) else {}


def read_input(value: Any, question_key: str | None) -> Asked:
    """Raises `UncacheableError` if there is no question, or the rest cannot be compared."""
    if not isinstance(value, Mapping):
        return Asked(value, *_read_question(value))
    key = question_key or _question_key(value)
    if key not in value:
        raise UncacheableError("the input has no question that Krites can find; pass question_key")
    messages, asked = _read_question(value[key])
    others = {name: item for name, item in value.items() if name != key}
    given = {name: item for name, item in others.items() if item not in (None, "", [], {}, ())}
    if any(name in _HISTORY_KEYS or _has_messages(item) for name, item in given.items()):
        asked = asked._replace(obstacle="history")
    elif given:
        # Another input, such as a language, can change the right answer as a system prompt can.
        lines = [f"{name}: {item}" for name, item in sorted(given.items())]
        asked = asked._replace(system_prompt="\n".join([asked.system_prompt, *lines]).strip())
    return Asked(value, messages, asked._replace(rest=[key, asked.rest, exactly(others)]))


def exactly(value: Any) -> object:
    """A description that only equal values share. Another object's repr promises no such thing."""
    if value is None or isinstance(value, SAID_BY_REPR):
        return repr(value)
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, BaseMessage) for item in value):
            return ["messages", exactly(stable(fields_of(value)))]
        return [exactly(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(exactly, value), key=repr)
    if isinstance(value, Mapping):
        return {repr(key): exactly(item) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return [type(value).__name__, exactly(dict(value))]
    if is_dataclass(value):
        attributes = {each.name: getattr(value, each.name) for each in fields(value)}
        return [type(value).__name__, exactly(attributes)]
    raise UncacheableError(f"the call holds {type(value)}, which cannot be compared")


def configuration(config: RunnableConfig) -> object:
    """The configurable fields and runtime context of a call, without LangGraph's bookkeeping."""
    given = config.get("configurable", {})
    chosen = {
        k: v for k, v in given.items() if not k.startswith(("__", "checkpoint_", "thread_id"))
    }
    return exactly([chosen, getattr(given.get("__pregel_runtime"), "context", None)])


def _question_key(value: Mapping[str, Any]) -> str | None:
    if len(value) == 1:
        return next(iter(value))
    return next((key for key in QUESTION_KEYS if value.get(key)), None)


def _read_question(value: Any) -> tuple[list[BaseMessage], Conversation]:
    if isinstance(value, str):
        return [], Conversation(value)
    if isinstance(value, BaseMessage | dict):
        value = [value]
    if not isinstance(value, list | tuple | PromptValue):
        raise UncacheableError(f"the question is {type(value)}, not text or messages")
    messages = convert_to_messages(value)
    asked = read_conversation(fields_of(messages))
    return messages, asked._replace(rest=exactly(asked.rest))


def _has_messages(value: Any) -> bool:
    """In any of LangChain's spellings: objects, `(role, text)` pairs or dicts with a role."""
    first = value[0] if isinstance(value, list | tuple) else value
    return isinstance(first, BaseMessage | tuple) or (isinstance(first, dict) and "role" in first)
