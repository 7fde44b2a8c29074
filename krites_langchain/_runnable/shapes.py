"""Works out the output in which a Runnable's caller expects a curated answer, before it has run."""

from enum import Enum, auto
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.output_parsers import BaseLLMOutputParser, StrOutputParser
from langchain_core.runnables import (
    Runnable,
    RunnableBranch,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.passthrough import RunnableAssign, RunnablePick
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from krites_core.adapter import UncacheableError
from krites_langchain._common.models import read_model
from krites_langchain._compat import has_response_format
from krites_langchain._runnable.inputs import QUESTION_KEYS
from krites_langchain._runnable.outputs import Field, answer_field

SOURCE_KEYS = ("context", "docs", "documents", "source_documents", "sources")


class NoShape(Enum):
    UNKNOWN = auto()  # until it has run once
    STRUCTURED = auto()  # prose has no place in it


Shape = list[Field] | NoShape

_INPUT = [Field(None, "input")]


def foresee(runnable: Runnable[Any, Any], answer_keys: tuple[str, ...]) -> Shape:
    """The shape that the Runnable's steps and annotations promise."""
    shape = _after(runnable, _INPUT, {})
    if isinstance(shape, NoShape):
        return shape
    by_key = {field.key: field for field in shape if field.kind != "echo"}
    keys = [key for key in (*answer_keys, "messages", None) if key in by_key]
    answer = by_key[keys[0]] if keys else None
    if answer and answer.value is NoShape.STRUCTURED:
        return NoShape.STRUCTURED
    if answer is None or answer.kind not in ("text", "message", "reply"):
        return NoShape.UNKNOWN
    fields = []
    for field in shape:
        if field is not answer and field.kind in ("text", "message"):
            field = Field(field.key, "value", "" if field.kind == "text" else None)
        elif isinstance(field.value, NoShape):
            if field.key in SOURCE_KEYS:
                field = Field(field.key, "value", [])
            elif field.key in QUESTION_KEYS:
                field = Field(field.key, "question")
            else:
                return NoShape.UNKNOWN
        if field is answer or field.key != answer.key or field.key is None:
            fields.append(field)
    return fields


def learn(fields: list[Field], answer_keys: tuple[str, ...]) -> Shape:
    """The shape of a real output."""
    answer = answer_field(fields, answer_keys)
    if answer is None:
        return NoShape.STRUCTURED
    shape = []
    for field in fields:
        if field.kind == "appended":
            shape.append(Field(field.key, "reply"))
        elif field is answer:
            shape.append(Field(field.key, "text" if isinstance(field.value, str) else "message"))
        else:
            shape.append(field._replace(value=_empty(type(field.value))))
    return shape


def _after(step: Any, before: Shape, kwargs: dict[str, Any]) -> Shape:
    """What `step` makes of `before`. A field that cannot be foreseen has a `NoShape` value."""
    match step:
        case RunnableSequence():
            for each in step.steps:
                before = _after(each, before, {})
            return before
        case RunnableBindingBase():
            return _after(step.bound, before, {**step.kwargs, **kwargs})
        case RunnableWithFallbacks():
            return _after(step.runnable, before, kwargs)
        case DynamicRunnable() | RunnableBranch():
            return _after(step.default, before, kwargs)
        case RunnableParallel():
            return [_under(key, _after(each, before, {})) for key, each in step.steps__.items()]
        case RunnableAssign() if isinstance(before, list):
            kept = [Field(None, "echo")] if before == _INPUT else before
            added = _after(step.mapper, before, {})
            return added if isinstance(added, NoShape) else [*kept, *added]
        case RunnablePick() if isinstance(before, list):
            keys = [step.keys] if isinstance(step.keys, str) else step.keys
            by_key = {field.key: field for field in reversed(before)}
            picked = [by_key.get(key, Field(key, "value", NoShape.UNKNOWN)) for key in keys]
            return [picked[0]._replace(key=None)] if isinstance(step.keys, str) else picked
        case RunnablePassthrough():
            return before
        case BaseLanguageModel():
            try:
                _, settings = read_model(step, kwargs)
            except UncacheableError:
                return NoShape.UNKNOWN
            if settings.schema or settings.forced:
                return NoShape.STRUCTURED
            return [Field(None, "message" if isinstance(step, BaseChatModel) else "text")]
        case StrOutputParser():
            return before if before is NoShape.STRUCTURED else [Field(None, "text")]
        case BaseLLMOutputParser():
            return NoShape.STRUCTURED
        case CompiledStateGraph():
            return _of_graph(step)
    try:
        return _of_type(step.OutputType)
    except (TypeError, NameError):  # It declares no type, or one that cannot be resolved.
        return NoShape.UNKNOWN


def _under(key: str, shape: Shape) -> Field:
    if isinstance(shape, NoShape):
        return Field(key, "value", shape)
    if len(shape) == 1 and shape[0].key is None:
        return shape[0]._replace(key=key)
    return Field(key, "value", NoShape.UNKNOWN)


def _of_type(hint: Any) -> Shape:
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        members = [each for each in get_args(hint) if each is not NoneType]
        return _of_type(members[0]) if len(members) == 1 else NoShape.UNKNOWN
    if kind in (str, "str"):
        return [Field(None, "text")]
    if kind in (list, tuple):
        return [Field(None, "value", kind())]
    if isinstance(kind, type) and issubclass(kind, BaseMessage):
        return [Field(None, "message")]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return NoShape.STRUCTURED
    if isinstance(kind, type) and issubclass(kind, dict) and (hints := get_type_hints(kind)):
        typed = [_under(key, _of_type(each)) for key, each in hints.items()]
        return typed + [Field(key, "echo") for key in hints]
    return NoShape.UNKNOWN


def _of_graph(graph: CompiledStateGraph[Any, Any, Any, Any]) -> Shape:
    """A graph's output holds only what was given or written, so unknown keys can be left out."""
    if isinstance(graph.output_channels, str) or has_response_format(graph):
        return NoShape.STRUCTURED
    fields = []
    for key in graph.output_channels:
        typed = _under(key, _of_type(getattr(graph.channels[key], "ValueType", None)))
        if key == "messages":
            fields.append(Field(key, "reply"))
        else:
            fields += [] if isinstance(typed.value, NoShape) else [typed]
            fields.append(Field(key, "echo"))
    return fields


def _empty(kind: type) -> Any:
    return next((empty() for empty in (str, list, tuple, dict) if issubclass(kind, empty)), None)
