"""Turns outputs into plain JSON and back.

Stored data names no class to import: it can only become a type that the adapter lists, or a
pydantic model that this process has seen returned. Every JSON object is a `{tag: body}` pair, so a
user's dict is never mistaken for one of those.
"""

import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from krites_core.adapter.faults import UncacheableError

_BUILDERS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "bytes": bytes.fromhex}
# Gemini's thought signatures and OpenAI's item ids, which are kept under each call's id.
_BY_CALL_ID = re.compile("signature|function_call_ids")
_CALL_ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id")


def pack(value: Any, tagged: Callable[[Any], tuple[str, Any] | None]) -> Any:
    """`value` as plain JSON. Raises `UncacheableError` if it would not come back the same.

    `tagged` gives a tag and a body for the framework's own objects, and None for all else.
    """
    if isinstance(value, str | int | float | None) and not isinstance(value, Enum):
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


class SeenModels:
    """Stores pydantic models, and rebuilds those whose class it has stored one of."""

    def __init__(self) -> None:
        self._classes: dict[str, Any] = {}

    def dump(self, value: Any) -> list[str] | None:
        """None if the model changes on its way through JSON."""
        kind, dumped = type(value), value.model_dump_json(by_alias=True)
        if kind.model_validate_json(dumped) != value:
            return None
        name = f"{kind.__module__}.{kind.__qualname__}"
        self._classes[name] = kind
        return [name, dumped]

    def load(self, name: str, dumped: str) -> Any | None:
        return self._classes[name].model_validate_json(dumped) if name in self._classes else None


def relabel(messages: list[dict[str, Any]], label: Callable[[int], str]) -> list[dict[str, Any]]:
    """Plain messages with `label(n)` as the id of the nth tool call, wherever it is mentioned."""
    old = [call.get("id") for message in messages for call in message.get("tool_calls") or ()]
    new = {call_id: label(n) for n, call_id in enumerate(old) if call_id}

    def renamed(part: Any) -> Any:
        if isinstance(part, list):
            return [renamed(item) for item in part]
        if not isinstance(part, dict):
            return part
        copy = {}
        for key, value in part.items():
            if key in _CALL_ID_KEYS and isinstance(value, str):
                value = new.get(value, value)
            elif key in ("content", "tool_calls", "additional_kwargs"):
                value = renamed(value)  # Not the arguments: they may have an "id" of their own.
            elif _BY_CALL_ID.search(str(key)) and isinstance(value, dict):
                value = {new.get(call_id, call_id): each for call_id, each in value.items()}
            copy[key] = value
        return copy

    return [renamed(message) for message in messages] if new else messages
