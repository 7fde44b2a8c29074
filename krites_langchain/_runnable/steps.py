"""Reads a Runnable before it runs: its output's shape, its prompts, and what it is made of."""

from collections.abc import Iterator
from enum import Enum, auto
from operator import itemgetter
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.output_parsers import BaseLLMOutputParser, StrOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
    Runnable,
    RunnableBranch,
    RunnableConfig,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.runnables.passthrough import RunnableAssign, RunnablePick
from langgraph.cache.base import BaseCache
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from krites_core import Request
from krites_core.adapter import Settings, UncacheableError, describe, is_framework, read_settings
from krites_langchain._compat import has_response_format
from krites_langchain._models import plain_tool, read_model, substitute
from krites_langchain._runnable.inputs import QUESTION_KEYS
from krites_langchain._runnable.outputs import Slot, answer_field

SOURCE_KEYS = ("context", "docs", "documents", "source_documents", "sources")


class NoShape(Enum):
    UNKNOWN = auto()  # until it has run once
    STRUCTURED = auto()  # prose has no place in it


Shape = list[Slot] | NoShape

_INPUT = [Slot(None, "input")]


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
            field = Slot(field.key, "value", "" if field.kind == "text" else None)
        elif isinstance(field.value, NoShape):
            if field.key in SOURCE_KEYS:
                field = Slot(field.key, "value", [])
            elif field.key in QUESTION_KEYS:
                field = Slot(field.key, "question")
            else:
                return NoShape.UNKNOWN
        if field is answer or field.key != answer.key or field.key is None:
            fields.append(field)
    return fields


def learn(fields: list[Slot], answer_keys: tuple[str, ...]) -> Shape:
    """The shape of a real output."""
    answer = answer_field(fields, answer_keys)
    if answer is None:
        return NoShape.STRUCTURED
    shape = []
    for field in fields:
        if field.kind == "appended":
            shape.append(Slot(field.key, "reply"))
        elif field is answer:
            shape.append(Slot(field.key, "text" if isinstance(field.value, str) else "message"))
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
            kept = [Slot(None, "echo")] if before == _INPUT else before
            added = _after(step.mapper, before, {})
            return added if isinstance(added, NoShape) else [*kept, *added]
        case RunnablePick() if isinstance(before, list):
            keys = [step.keys] if isinstance(step.keys, str) else step.keys
            by_key = {field.key: field for field in reversed(before)}
            picked = [by_key.get(key, Slot(key, "value", NoShape.UNKNOWN)) for key in keys]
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
            return [Slot(None, "message" if isinstance(step, BaseChatModel) else "text")]
        case StrOutputParser():
            return before if before is NoShape.STRUCTURED else [Slot(None, "text")]
        case BaseLLMOutputParser():
            return NoShape.STRUCTURED
        case CompiledStateGraph():
            return _of_graph(step)
    try:
        return _of_type(step.OutputType)
    except (TypeError, NameError):  # It declares no type, or one that cannot be resolved.
        return NoShape.UNKNOWN


def _under(key: str, shape: Shape) -> Slot:
    if isinstance(shape, NoShape):
        return Slot(key, "value", shape)
    if len(shape) == 1 and shape[0].key is None:
        return shape[0]._replace(key=key)
    return Slot(key, "value", NoShape.UNKNOWN)


def _of_type(hint: Any) -> Shape:
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        members = [each for each in get_args(hint) if each is not NoneType]
        return _of_type(members[0]) if len(members) == 1 else NoShape.UNKNOWN
    if kind in (str, "str"):
        return [Slot(None, "text")]
    if kind in (list, tuple):
        return [Slot(None, "value", kind())]
    if isinstance(kind, type) and issubclass(kind, BaseMessage):
        return [Slot(None, "message")]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return NoShape.STRUCTURED
    if isinstance(kind, type) and issubclass(kind, dict) and (hints := get_type_hints(kind)):
        typed = [_under(key, _of_type(each)) for key, each in hints.items()]
        return typed + [Slot(key, "echo") for key in hints]
    return NoShape.UNKNOWN


def _of_graph(graph: CompiledStateGraph[Any, Any, Any, Any]) -> Shape:
    """A graph's output holds only what was given or written, so unknown keys can be left out."""
    if isinstance(graph.output_channels, str) or has_response_format(graph):
        return NoShape.STRUCTURED
    fields = []
    for key in graph.output_channels:
        typed = _under(key, _of_type(getattr(graph.channels[key], "ValueType", None)))
        if key == "messages":
            fields.append(Slot(key, "reply"))
        else:
            fields += [] if isinstance(typed.value, NoShape) else [typed]
            fields.append(Slot(key, "echo"))
    return fields


def _empty(kind: type) -> Any:
    return next((empty() for empty in (str, list, tuple, dict) if issubclass(kind, empty)), None)


Path = tuple[str, ...]


class Layout(NamedTuple):
    """What can be told of a run before it starts.

    settings: those of its models, with its templates' own words as the system prompt.
    answering: the tags that lead to the model whose reply is the answer, if that is known.
    """

    settings: Settings
    answering: Path | None


def read_layout(
    runnable: Any,
    kwargs: dict[str, Any],
    config: RunnableConfig,
    answer_keys: tuple[str, ...],
    held: list[Any],
) -> Layout:
    """`held` are all the models that the Runnable holds, those inside its functions too."""
    found, answering, unseen = [], None, False
    for path, step, bound in _steps(runnable, (), kwargs, config):
        answering = None
        try:
            if isinstance(step, BaseLanguageModel):
                found.append(read_model(step, bound)[1])
                keys = (tag.removeprefix("map:key:") for tag in path if tag.startswith("map:"))
                answering = path if all(key in answer_keys for key in keys) else None
            elif isinstance(step, BasePromptTemplate) and _is_fixed(step):
                found.append(Settings(_own_words(step)))
            else:
                unseen = True
                found.append(read_settings({"tools": list(map(plain_tool, _tools_of(step)))}))
        except Exception:  # A model that cannot be read, or a template that needs real values.
            unseen = True
    last = found[-1] if answering is not None else Settings()
    found += [read_model(model, {})[1] for model in held if unseen]
    settings = Settings.of_a_run(found, schema=last.schema or last.choices)
    return Layout(settings._replace(unseen=unseen or last.unknown, forced=last.forced), answering)


def _steps(
    step: Any, path: Path, kwargs: dict[str, Any], config: RunnableConfig
) -> Iterator[tuple[Path, Any, dict[str, Any]]]:
    """Each step that may shape the reply, with the tags that LangChain gives the runs above it."""
    inside: list[tuple[str, Any]] = []
    match step:
        case RunnableSequence():
            inside = [(f"seq:step:{n}", each) for n, each in enumerate(step.steps, 1)]
        case RunnableParallel():  # What fetches the documents is data, however it is written.
            inside = [(f"map:key:{k}", s) for k, s in step.steps__.items() if k not in SOURCE_KEYS]
        case RunnableBranch():
            inside = [(f"branch:{n}", each) for n, (_, each) in enumerate(step.branches, 1)]
            inside.append(("branch:default", step.default))
        case RunnableAssign():
            yield from _steps(step.mapper, path, {}, config)
        case RunnableBindingBase():
            yield from _steps(step.bound, path, {**step.kwargs, **kwargs}, config)
        case DynamicRunnable():
            yield from _steps(step.prepare(config)[0], path, kwargs, config)
        case RunnableWithFallbacks():
            for each in reversed(list(step.runnables)):
                yield from _steps(each, path, kwargs, config)
        case RunnablePassthrough() | RunnablePick() | BaseLLMOutputParser() | BaseRetriever():
            pass
        case RunnableLambda() if isinstance(getattr(step, "func", None), itemgetter):
            pass
        case _:
            yield path, step, kwargs
    for tag, each in inside:
        yield from _steps(each, (*path, tag), {}, config)


def _is_fixed(template: BasePromptTemplate[Any]) -> bool:
    parts = [template, *getattr(template, "messages", ())]
    chooses = any(getattr(part, "example_selector", None) for part in parts)
    computes = any(map(callable, template.partial_variables.values()))
    return is_framework(type(template)) and not (chooses or computes)


def _own_words(template: BasePromptTemplate[Any]) -> str:
    """Its messages with their blanks left open, but not those that are only a blank."""
    blanks: dict[str, Any] = {
        name: [] if get_origin(template.input_types.get(name)) is list else f"{{{name}}}"
        for name in template.input_variables
    }
    texts = (message.text.strip() for message in template.format_prompt(**blanks).to_messages())
    return "\n\n".join(text for text in texts if text and text not in blanks.values())


def _tools_of(graph: Any) -> list[Any]:
    nodes = (getattr(node, "bound", None) for node in getattr(graph, "nodes", {}).values())
    return [tool for node in nodes for tool in getattr(node, "tools_by_name", {}).values()]


class Makeup:
    """What a Runnable is built from, read once.

    digest: covers all but `models`, which are read at every call.
    unread: why no other wrapper can be known to be the same, if so.
    hides_history: a step other than `core` keeps conversations, where Krites cannot see them.
    """

    def __init__(self, runnable: Runnable[Any, Any], core: object) -> None:
        self.models: list[BaseLanguageModel[Any]] = []
        self.hides_history = False
        self._core = core
        unread: list[UncacheableError] = []
        described = describe(runnable, self._substitute, once=True, unread=unread)
        for model in list(self.models):
            try:
                read_model(model, {})
            except UncacheableError as error:
                self.models.remove(model)
                unread.append(error)
        self.digest = uuid4().hex if unread else Request.fingerprint(described)
        self.unread = unread[0] if unread else None

    def _substitute(self, part: Any) -> Any:
        if isinstance(part, BaseLanguageModel):
            if not any(part is model for model in self.models):
                self.models.append(part)
            return ["model", next(n for n, model in enumerate(self.models) if model is part)]
        if isinstance(part, BaseCache | BaseCheckpointSaver | BaseStore):
            return type(part).__qualname__
        keeps_threads = isinstance(part, Pregel) and part.checkpointer and part is not self._core
        self.hides_history |= bool(keeps_threads) or isinstance(part, RunnableWithMessageHistory)
        return substitute(part)
