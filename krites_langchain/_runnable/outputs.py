"""A Runnable's output as a list of fields, some of them blanks that each call fills in.

A chain often hands its input back beside the answer. Stored as it is, that would show one user's
words to the next. A curated answer is only text, so it is put into an example of the output.
"""

from collections.abc import Container
from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import AddableDict

from krites_core.adapter import UncacheableError
from krites_langchain._runnable.inputs import RunInput

ANSWER_KEYS = ("answer", "output", "result", "response", "generation", "text")
_EMPTIED: tuple[type, ...] = (str, list, tuple, dict)

Kind = Literal[
    "value",  # itself
    "appended",  # messages, after those of the input
    "input",  # the whole input
    "echo",  # what the input has under this key
    "question",
]


class Slot(NamedTuple):
    """One entry of a dict or, alone and with no key, an output that is no dict."""

    key: str | None
    kind: Kind
    value: Any = None


def take_apart(output: Any, asked: RunInput, answer_keys: tuple[str, ...]) -> list[Slot]:
    if not isinstance(output, dict):
        return [Slot(None, "value", output)]
    earlier = [(message.type, message.content) for message in asked.opening]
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


def with_answer(
    example: list[Slot], answer_keys: tuple[str, ...], reply: AIMessage, kept: Container[Any] = ()
) -> list[Slot]:
    """The example with `reply` for its answer, and its other values empty. `kept` are left out."""
    answer, fields = answer_field(example, answer_keys), []
    for field in example:
        key, kind, value = field
        if kind == "appended":
            fields.append(Slot(key, kind, [reply]))
        elif field is answer:
            fields.append(Slot(key, kind, reply.content if isinstance(value, str) else reply))
        elif kind != "value" or key not in kept:
            empty = next((each() for each in _EMPTIED if isinstance(value, each)), None)
            fields.append(Slot(key, kind, empty))
    return fields


def put_together(fields: list[Slot], asked: RunInput) -> Any:
    output: dict[str | None, Any] = {}
    for key, kind, value in fields:
        match kind:
            case "value":
                output[key] = value
            case "appended":
                output[key] = [*asked.opening, *value]
            case "input":
                output[key] = asked.input
            case "echo":
                output.update({key: asked.given[key]} if key in asked.given else {})
            case "question":
                output[key] = asked.conversation.question
            case _:
                raise UncacheableError("a stored entry has an unknown form")
    return output.get(None, output)


def _continues(value: Any, earlier: list[tuple[str, Any]]) -> bool:
    return (
        isinstance(value, list)
        and len(value) > len(earlier)
        and all(isinstance(item, BaseMessage) for item in value)
        and [(item.type, item.content) for item in value[: len(earlier)]] == earlier
    )
