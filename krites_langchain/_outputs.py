"""A Runnable's output as a list of fields, some of them blanks that each call fills in.

A chain often hands its input back beside the answer. Stored as it is, that would show one user's
words to the next. And a curated answer is only text, so the rest of its output is all blanks.
"""

from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from krites_core import Hit
from krites_langchain._faults import UncacheableError
from krites_langchain._inputs import Asked
from krites_langchain._plain import answer_message, pack, unpack

ANSWER_KEYS = ("answer", "output", "result", "response", "generation", "text")

Kind = Literal[
    "value",  # itself
    "model",  # a pydantic model, as a dict
    "appended",  # messages, after those of the input
    "input",  # the whole input
    "echo",  # what the input has under this key, or with no key all that it has
    "question",
    "text",  # the curated answer
    "message",  # the curated answer as a reply
    "reply",  # that reply, after the messages of the input
]


class Field(NamedTuple):
    """One entry of a dict or, alone and with no key, an output that is no dict."""

    key: str | None
    kind: Kind
    value: Any = None


def take_apart(output: Any, asked: Asked, answer_keys: tuple[str, ...]) -> list[Field]:
    if not isinstance(output, dict):
        return [Field(None, "value", output)]
    earlier = [(message.type, message.content) for message in _opening(asked)]
    fields = []
    for key, value in output.items():
        if key in asked.given and value == asked.given[key]:
            fields.append(Field(key, "echo"))
        elif key in answer_keys:
            fields.append(Field(key, "value", value))
        elif _continues(value, earlier):
            fields.append(Field(key, "appended", value[len(earlier) :]))
        elif value == asked.conversation.question:
            fields.append(Field(key, "question"))
        else:
            fields.append(
                Field(key, "input") if value == asked.input else Field(key, "value", value)
            )
    return fields


def answer_field(fields: list[Field], answer_keys: tuple[str, ...]) -> Field | None:
    """The field that holds prose for the user, or None if the output is structured."""
    by_key = {field.key: field for field in fields if field.kind != "echo"}
    if "structured_response" in by_key:
        return None
    for key in (None, *answer_keys):
        if key in by_key:
            return by_key[key] if isinstance(by_key[key].value, str | AIMessage) else None
    return next((field for field in fields if field.kind == "appended"), None)


def reply_in(field: Field) -> str | BaseMessage:
    reply: str | BaseMessage = field.value[-1] if field.kind == "appended" else field.value
    return reply


def fill(fields: list[Field], hit: Hit) -> list[Field]:
    """A shape with the curated answer put in."""
    message = answer_message(hit)
    filled: dict[Kind, tuple[Kind, Any]] = {
        "text": ("value", hit.answer),
        "message": ("value", message),
        "reply": ("appended", [message]),
    }
    return [
        # Empty values are made anew, as callers may add to them.
        Field(key, *filled.get(kind, (kind, None if value is None else type(value)())))
        for key, kind, value in fields
    ]


def put_together(fields: list[Field], asked: Asked) -> Any:
    output: dict[str | None, Any] = {}
    for key, kind, value in fields:
        match kind:
            case "value":
                output[key] = value
            case "appended":
                output[key] = [*_opening(asked), *value]
            case "input":
                output[key] = asked.input
            case "echo" if key is None:
                output.update(asked.given)
            case "echo":
                output.update({key: asked.given[key]} if key in asked.given else {})
            case "question":
                output[key] = asked.conversation.question
            case _:
                raise UncacheableError("a stored entry has an unknown form")
    return output.get(None, output)


class Codec:
    """Stores fields. A pydantic model comes back only as a class that this process saw returned."""

    def __init__(self) -> None:
        self._models: dict[str, type[BaseModel]] = {}

    def pack(self, fields: list[Field]) -> Any:
        return [pack(list(self._dump(field))) for field in fields]

    def unpack(self, hit: Hit) -> list[Field] | None:
        fields = [Field(*row) for row in unpack(hit.data, hit)]
        if not fields:
            raise UncacheableError("a stored entry has no output")
        for index, (key, kind, value) in enumerate(fields):
            if kind == "model":
                name, dumped = value
                if name not in self._models:
                    return None
                fields[index] = Field(key, "value", self._models[name].model_validate_json(dumped))
        return fields

    def _dump(self, field: Field) -> Field:
        model = type(field.value)
        if not issubclass(model, BaseModel) or model.__module__.startswith("langchain_core."):
            return field
        dumped = field.value.model_dump_json(by_alias=True)
        if model.model_validate_json(dumped) != field.value:
            return field
        name = f"{model.__module__}.{model.__qualname__}"
        self._models[name] = model
        return Field(field.key, "model", [name, dumped])


def _opening(asked: Asked) -> list[BaseMessage]:
    return asked.messages or [HumanMessage(asked.conversation.question)]


def _continues(value: Any, earlier: list[tuple[str, Any]]) -> bool:
    return (
        isinstance(value, list)
        and len(value) > len(earlier)
        and all(isinstance(item, BaseMessage) for item in value)
        and [(item.type, item.content) for item in value[: len(earlier)]] == earlier
    )
