"""Turns outputs into plain JSON and back.

Stored data names no class to import: it can only become a type that the adapter lists. Every JSON
object is a `{tag: body}` pair, so a user's dict is never mistaken for one of those.
"""

import re
from collections.abc import Callable, Mapping
from enum import Enum
from secrets import token_hex
from types import NoneType
from typing import Any

from krites_core.adapter.pieces import UncacheableError

_BUILDERS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "bytes": bytes.fromhex}
# Gemini's thought signatures and OpenAI's item ids, which are kept under each call's id.
_BY_CALL_ID = re.compile("signature|function_call_ids")
_CALL_ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id")


def pack(value: Any, tagged: Callable[[Any], tuple[str, Any] | None]) -> Any:
    """`value` as plain JSON. Raises `UncacheableError` if it would not come back the same.

    `tagged` gives a tag and a body for the framework's own objects, and None for all else.
    """
    if isinstance(value, (str, int, float, NoneType)) and not isinstance(value, Enum):
        return str(value) if isinstance(value, str) else value
    if found := tagged(value):
        return {found[0]: pack(found[1], tagged)}
    if type(value) is list:
        return [pack(item, tagged) for item in value]
    if type(value) is tuple:
        return {"tuple": [pack(item, tagged) for item in value]}
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: pack(item, tagged) for key, item in value.items()}}
    raise UncacheableError(f"the output holds {type(value)}, which is not plain data")


def unpack(data: Any, builders: Mapping[str, Callable[[Any], Any]]) -> Any:
    """What `pack` was given. `builders` make an object from a tag's body. Raises if damaged."""
    if not isinstance(data, dict):
        return [unpack(item, builders) for item in data] if isinstance(data, list) else data
    ((tag, body),) = data.items()
    if tag == "dict":
        return {key: unpack(item, builders) for key, item in body.items()}
    if not (build := builders.get(tag) or _BUILDERS.get(tag)):
        raise UncacheableError("a stored entry has an unknown form")
    return build(unpack(body, builders))


def relabel(messages: list[dict[str, Any]], *, fresh: bool) -> list[dict[str, Any]]:
    """Plain messages with another id for each tool call, wherever it is mentioned.

    Fresh ids are for a hit, since providers refuse a repeated one. Otherwise the calls are
    numbered, so that two runs of one conversation compare equal.
    """
    if not (old := [call_id for message in messages for call_id in _call_ids(message)]):
        return messages
    new = {each: _fresh_id(each) if fresh else str(n) for n, each in enumerate(old) if each}

    def new_id(value: Any) -> Any:
        if isinstance(value, list):
            return [new_id(each) for each in value]
        return new.get(value, value) if isinstance(value, str) else value

    def renamed(part: Any) -> Any:
        if isinstance(part, list):
            return [renamed(item) for item in part]
        if not isinstance(part, dict):
            return part
        copy = {}
        for key, value in part.items():
            if key in _CALL_ID_KEYS:
                value = new_id(value)
            elif key in ("content", "blocks", "tool_calls", "additional_kwargs"):
                value = renamed(value)  # Not the arguments: they may have an "id" of their own.
            elif _BY_CALL_ID.search(str(key)) and isinstance(value, dict):
                value = {new_id(call_id): each for call_id, each in value.items()}
            copy[key] = value
        return copy

    return [renamed(message) for message in messages]


def _call_ids(message: dict[str, Any]) -> list[str | None]:
    """A provider with no ids of its own uses the tool's name, and needs it back."""
    calls = message.get("tool_calls") or (message.get("additional_kwargs") or {}).get("tool_calls")
    blocks = (b for b in message.get("blocks", ()) if b.get("tool_call_id") != b.get("tool_name"))
    in_blocks = [block.get("tool_call_id") for block in blocks]
    return in_blocks + [call.get("id") for call in calls or () if isinstance(call, dict)]


def _fresh_id(old: str) -> str:
    """Providers check the form of an id, so its prefix and length are kept where they can be."""
    prefix, separator, tail = old.rpartition("_")
    return prefix + separator + token_hex(16)[: max(len(tail), 9)]
