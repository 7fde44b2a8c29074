"""The first question and its reply, in the forms that chats and traces keep them in."""

import json
from contextlib import suppress
from typing import Any

from krites_core.curation.files.columns import fold
from krites_core.curation.files.records import at_path

_ASKERS = ("user", "human", "customer")
_REPLIERS = ("assistant", "agent", "ai", "bot", "gpt", "model", "aimessagechunk")
NOT_ASKERS = (*_REPLIERS, "system", "tool")
# Where a traced function's arguments and its result hold the text.
_INPUTS = (
    *("messages", "input", "inputs", "question", "query", "user_input", "user_message", "message"),
    *("prompt", "text", "args.0", "kwargs"),
)
_OUTPUTS = (
    *("messages", "output", "answer", "response", "result", "reply", "choices.0.message"),
    *("generations.0.0.text", "content", "kwargs.content", "text", "message"),
)


def decoded(value: Any) -> Any:
    """The value that a cell holds as JSON text, or else the cell."""
    if isinstance(value, str) and value.startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def is_conversation(value: Any) -> bool:
    """Whether a value is a list of chat messages."""
    return bool(value) and isinstance(value, list) and all(isinstance(turn, dict) for turn in value)


def exchange(given: Any, result: Any) -> tuple[str | None, str | None]:
    """The first question and its reply, from the input and the output of a traced call."""
    asked, answer = _unwrapped(given, _INPUTS), _unwrapped(result, _OUTPUTS)
    if isinstance(answer, list) and any(role for role, _ in map(_said, answer)):
        if (whole := first_exchange(answer, None))[0]:
            return whole
        answer = first_exchange([{"role": "user"}, *answer], None)[1]
    if isinstance(asked, list) and any(role for role, _ in map(_said, asked)):
        asked, answer = first_exchange(asked, answer)
    return text_of(asked), text_of(answer)


def _unwrapped(value: Any, paths: tuple[str, ...]) -> Any:
    value = decoded(value)
    if isinstance(value, dict) and _said(value)[0]:
        return [value]
    if isinstance(value, dict):
        inner = at_path(value, *paths)
        only = next(iter(value.values())) if len(value) == 1 else None
        return _unwrapped(only if inner is None else inner, paths)
    # A model is called with a batch of conversations.
    is_batch = isinstance(value, list) and len(value) == 1 and is_conversation(value[0])
    return value[0] if is_batch else value


def first_exchange(turns: list[Any], answer: Any, reply: int = -1) -> tuple[str | None, Any]:
    """A conversation's first question, and the reply to it: by default the last of several.

    `answer` is the reply to the last turn, so it counts only if that is the first question.
    """
    said = list(map(_said, turns))
    asks = [at for at, (role, _) in enumerate(said) if role in _ASKERS]
    if not asks:
        return None, None
    after = said[asks[0] + 1 : asks[1] if len(asks) > 1 else None]
    replies = [text for role, each in after if role in _REPLIERS and (text := text_of(each))]
    answer = replies[reply] if replies else answer if len(asks) == 1 else None
    return text_of(said[asks[0]][1]), answer


def goes_on(turns: list[Any]) -> bool:
    """Whether the user speaks again after the first exchange."""
    return sum(_said(turn)[0] in _ASKERS for turn in turns) > 1


def _said(turn: Any) -> tuple[str, Any]:
    """Who spoke, or "" if this is no message, and what they said."""
    if isinstance(turn, list) and len(turn) == 2:
        turn = {"role": turn[0], "content": turn[1]}
    # LangChain names a message's class in its id.
    role = at_path(turn, "role", "from", "sender", "speaker", "kwargs.type", "id.-1", "type")
    role = fold(str(role)).removesuffix("message")
    text = at_path(turn, "content", "value", "text", "message", "kwargs.content", "data.content")
    return role if role in (*_ASKERS, *NOT_ASKERS) else "", text


def text_of(content: Any) -> str | None:
    """A message's text, whether it is a string or a list of parts."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        content = "\n".join(part for part in parts if isinstance(part, str))
    return str(content) if isinstance(content, str) and content.strip() else None
