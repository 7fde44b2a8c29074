"""A Runnable's output as a list of fields, some of them blanks that each call fills in.

A chain often hands its input back beside the answer. Stored as it is, that would show one user's
words to the next. And a curated answer is only text, so the rest of its output is all blanks.
"""

from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import AddableDict
from pydantic import BaseModel

from krites_core import Hit
from krites_core.adapter import SeenModels, UncacheableError, is_framework
from krites_langchain._messages import answer_message, pack, unpack
from krites_langchain._runnable.inputs import RunInput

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


class Slot(NamedTuple):
    """One entry of a dict or, alone and with no key, an output that is no dict."""

    key: str | None
    kind: Kind
    value: Any = None


def take_apart(output: Any, asked: RunInput, answer_keys: tuple[str, ...]) -> list[Slot]:
    if not isinstance(output, dict):
        return [Slot(None, "value", output)]
    earlier = [(message.type, message.content) for message in _opening(asked)]
    fields = []
    for key, value in output.items():
        if key in asked.given and value == asked.given[key]:
            fields.append(Slot(key, "echo"))
        elif key in answer_keys:
            fields.append(Slot(key, "value", value))
        elif _continues(value, earlier):
            fields.append(Slot(key, "appended", value[len(earlier) :]))
        elif value == asked.conversation.question:
            fields.append(Slot(key, "question"))
        else:
            fields.append(Slot(key, "input") if value == asked.input else Slot(key, "value", value))
    return fields


def answer_field(fields: list[Slot], answer_keys: tuple[str, ...]) -> Slot | None:
    """The field that holds prose for the user, or None if the output is structured."""
    by_key = {field.key: field for field in fields if field.kind != "echo"}
    if "structured_response" in by_key:
        return None
    for key in (None, *answer_keys):
        if key in by_key:
            return by_key[key] if isinstance(by_key[key].value, str | AIMessage) else None
    return next((field for field in fields if field.kind == "appended"), None)


def reply_in(fields: list[Slot], answer_keys: tuple[str, ...]) -> str | BaseMessage | None:
    field = answer_field(fields, answer_keys)
    return None if field is None else field.value[-1] if field.kind == "appended" else field.value


def join(whole: Any, chunk: Any) -> Any:
    """As LangChain sums a stream: chunks that cannot be added each replace the last."""
    if whole is None:
        # The caller gets this chunk too, and may change it.
        return type(chunk)(chunk) if type(chunk) in (dict, AddableDict, list) else chunk
    try:
        return whole + chunk
    except TypeError:
        return chunk


def fill(fields: list[Slot], hit: Hit) -> list[Slot]:
    """A shape with the curated answer put in."""
    message = answer_message(hit)
    filled: dict[Kind, tuple[Kind, Any]] = {
        "text": ("value", hit.answer),
        "message": ("value", message),
        "reply": ("appended", [message]),
    }
    return [
        # Empty values are made anew, as callers may add to them.
        Slot(key, *filled.get(kind, (kind, None if value is None else type(value)())))
        for key, kind, value in fields
    ]


def put_together(fields: list[Slot], asked: RunInput) -> Any:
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


def pack_fields(fields: list[Slot], models: SeenModels) -> Any:
    def dumped(field: Slot) -> Slot:
        own = isinstance(field.value, BaseModel) and not is_framework(type(field.value))
        model = models.dump(field.value) if own else None
        return Slot(field.key, "model", model) if model else field

    return [pack(list(dumped(field))) for field in fields]


def unpack_fields(hit: Hit, models: SeenModels) -> list[Slot] | None:
    """None if it holds a pydantic model whose class this process has not seen returned."""
    fields = [Slot(*row) for row in unpack(hit.data, hit)]
    for index, (key, kind, value) in enumerate(fields):
        if kind == "model":
            if (model := models.load(*value)) is None:
                return None
            fields[index] = Slot(key, "value", model)
    return fields or None


def _opening(asked: RunInput) -> list[BaseMessage]:
    return asked.messages or [HumanMessage(asked.conversation.question)]


def _continues(value: Any, earlier: list[tuple[str, Any]]) -> bool:
    return (
        isinstance(value, list)
        and len(value) > len(earlier)
        and all(isinstance(item, BaseMessage) for item in value)
        and [(item.type, item.content) for item in value[: len(earlier)]] == earlier
    )
