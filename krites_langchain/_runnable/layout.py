"""Reads a Runnable before it runs: its output's shape, its prompts, and what it is made of."""

from collections.abc import Mapping
from enum import Enum, auto
from operator import itemgetter
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import AIMessage, BaseMessage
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
from krites_langchain._messages import read_conversation
from krites_langchain._models import plain_tool, read_model, substitute
from krites_langchain._runnable.inputs import QUESTION_KEYS, RunInput
from krites_langchain._runnable.outputs import Slot, answer_field, take_apart

SOURCE_KEYS = ("context", "docs", "documents", "source_documents", "sources")


class NoShape(Enum):
    UNKNOWN = auto()  # until it has run once
    STRUCTURED = auto()  # prose has no place in it


Shape = list[Slot] | NoShape
Path = tuple[str, ...]

_TEXT = "\0"  # Stands for any text in a foreseen output.


class Layout:
    """What can be told of one run before it starts, from a walk through its steps.

    shape: an example of its output.
    answering: the tags that lead to the model whose reply is the answer, if that is known.
    attaches: `settings` has found a template that sends a picture or a file.
    """

    def __init__(
        self,
        runnable: Any,
        asked: RunInput,
        kwargs: dict[str, Any],
        config: RunnableConfig,
        answer_keys: tuple[str, ...],
    ) -> None:
        self._asked, self._config, self._answer_keys = asked, config, answer_keys
        self._shaping: list[tuple[Any, dict[str, Any]]] = []
        self.answering: Path | None = None
        self.attaches = False
        self.shape = self._shape_of(self._after(runnable, asked.input, (), kwargs))

    def settings(self, held: list[Any]) -> Settings:
        """Those of its models, with its templates' own words as the system prompt.

        `held` are all the models that the Runnable holds, those inside its functions too.
        """
        found, unseen = [], False
        for step, bound in self._shaping:
            try:
                if isinstance(step, BaseLanguageModel):
                    found.append(read_model(step, bound)[1])
                elif isinstance(step, BasePromptTemplate) and _is_fixed(step):
                    words, messages = _own_words(step)
                    self.attaches |= read_conversation(messages)[0].attachments
                    found.append(Settings(words))
                else:
                    unseen = True
                    found.append(read_settings({"tools": list(map(plain_tool, _tools_of(step)))}))
            except Exception:  # A model that cannot be read, or a template that needs real values.
                unseen = True
                found.append(Settings())
        last = Settings() if self.answering is None else found[-1]
        found += [read_model(model, {})[1] for model in held if unseen]
        settings = Settings.of_a_run(found, schema=last.schema or last.choices)
        return settings._replace(unseen=unseen or last.unknown, forced=last.forced)

    def _shape_of(self, output: Any) -> Shape:
        if isinstance(output, dict):
            usual: dict[str, Any] = {key: [] for key in SOURCE_KEYS}
            usual |= dict.fromkeys(QUESTION_KEYS, self._asked.conversation.question)
            output = output | {k: usual[k] for k in usual if isinstance(output.get(k), NoShape)}
        fields = take_apart(output, self._asked, self._answer_keys)
        if open_ends := {key: value for key, _, value in fields if isinstance(value, NoShape)}:
            answers = (open_ends[key] for key in (None, *self._answer_keys) if key in open_ends)
            return next(answers, NoShape.UNKNOWN)
        return fields if answer_field(fields, self._answer_keys) else NoShape.UNKNOWN

    def _after(self, step: Any, given: Any, path: Path, kwargs: dict[str, Any]) -> Any:
        """What `step` may make of `given`. `path` has the tags that LangChain gives its run."""

        def inside(each: Any, tag: str) -> Any:
            return self._after(each, given, (*path, tag), {})

        match step:
            case RunnableSequence():
                for n, each in enumerate(step.steps, 1):
                    given = inside(each, f"seq:step:{n}")
                return given
            case RunnableParallel():
                return {key: inside(each, f"map:key:{key}") for key, each in step.steps__.items()}
            case RunnableBranch():
                for n, (_, each) in enumerate(step.branches, 1):
                    inside(each, f"branch:{n}")
                return inside(step.default, "branch:default")
            case RunnableAssign():
                added = self._after(step.mapper, given, path, {})
                return {**given, **added} if isinstance(given, Mapping) else NoShape.UNKNOWN
            case RunnableBindingBase():
                return self._after(step.bound, given, path, {**step.kwargs, **kwargs})
            case DynamicRunnable():
                return self._after(step.prepare(self._config)[0], given, path, kwargs)
            case RunnableWithFallbacks():
                tried = [self._after(each, given, path, kwargs) for each in [*step.runnables][::-1]]
                return tried[-1]
            case RunnablePick():
                values = given if isinstance(given, Mapping) else {}
                if isinstance(step.keys, str):
                    return values.get(step.keys, NoShape.UNKNOWN)
                return {key: values.get(key, NoShape.UNKNOWN) for key in step.keys}
            case RunnablePassthrough():
                return given
            case StrOutputParser():
                return given if given is NoShape.STRUCTURED else _TEXT
            case BaseLLMOutputParser():
                return NoShape.STRUCTURED
            case BaseRetriever():
                return []
            case RunnableLambda() if isinstance(getattr(step, "func", None), itemgetter):
                return NoShape.UNKNOWN
        keys = {tag.removeprefix("map:key:") for tag in path if tag.startswith("map:")}
        if keys.isdisjoint(SOURCE_KEYS):  # What fetches documents is data, however it is written.
            self._shaping.append((step, kwargs))
            answers = isinstance(step, BaseLanguageModel) and keys.issubset(self._answer_keys)
            self.answering = path if answers else None
        try:
            return self._output_of(step, given, kwargs)
        except (UncacheableError, TypeError, NameError):  # It has no type that can be resolved.
            return NoShape.UNKNOWN

    def _output_of(self, step: Any, given: Any, kwargs: dict[str, Any]) -> Any:
        if isinstance(step, BaseLanguageModel):
            _, settings = read_model(step, kwargs)
            prose = AIMessage(_TEXT) if isinstance(step, BaseChatModel) else _TEXT
            return NoShape.STRUCTURED if settings.schema or settings.forced else prose
        if not isinstance(step, CompiledStateGraph):
            return self._echoing(_example(step.OutputType), given)
        if isinstance(step.output_channels, str) or has_response_format(step):
            return NoShape.STRUCTURED
        hints = {k: getattr(step.channels[k], "ValueType", None) for k in step.output_channels}
        state = self._echoing({key: _example(hint) for key, hint in hints.items()}, given)
        if "messages" in state:
            state["messages"] = [*self._asked.opening, AIMessage(_TEXT)]
        # A graph's output holds only what was given or written, so unknown keys can be left out.
        return {key: value for key, value in state.items() if not isinstance(value, NoShape)}

    def _echoing(self, output: Any, given: Any) -> Any:
        """A dict is taken to hand on what it was given under the same keys, but for the answer."""
        if not (isinstance(output, dict) and isinstance(given, Mapping)):
            return output
        return {k: v if k in self._answer_keys else given.get(k, v) for k, v in output.items()}


def _example(hint: Any) -> Any:
    """A value of this type."""
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        members = [each for each in get_args(hint) if each is not NoneType]
        return _example(members[0]) if len(members) == 1 else NoShape.UNKNOWN
    if kind in (str, "str"):
        return _TEXT
    if kind in (list, tuple):
        return kind()
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return AIMessage(_TEXT) if issubclass(kind, BaseMessage) else NoShape.STRUCTURED
    if isinstance(kind, type) and issubclass(kind, dict) and (hints := get_type_hints(kind)):
        return {key: _example(each) for key, each in hints.items()}
    return NoShape.UNKNOWN


def _is_fixed(template: BasePromptTemplate[Any]) -> bool:
    parts = [template, *getattr(template, "messages", ())]
    chooses = any(getattr(part, "example_selector", None) for part in parts)
    computes = any(map(callable, template.partial_variables.values()))
    return is_framework(type(template)) and not (chooses or computes)


def _own_words(template: BasePromptTemplate[Any]) -> tuple[str, list[BaseMessage]]:
    """Its text, but for messages that are only a blank, and its messages with the blanks open."""
    blanks: dict[str, Any] = {
        name: [] if get_origin(template.input_types.get(name)) is list else f"{{{name}}}"
        for name in template.input_variables
    }
    messages = template.format_prompt(**blanks).to_messages()
    texts = (message.text.strip() for message in messages)
    return "\n\n".join(text for text in texts if text and text not in blanks.values()), messages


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
        self.unread: UncacheableError | None = None
        try:
            described = describe(runnable, self._substitute, once=True)
        except UncacheableError as error:
            self.unread = error
        self.digest = uuid4().hex if self.unread else Request.fingerprint(described)

    def _substitute(self, part: Any) -> Any:
        if isinstance(part, BaseLanguageModel):
            if not any(part is model for model in self.models):
                try:
                    read_model(part, {})
                except UncacheableError as error:
                    self.unread = error
                    return None
                self.models.append(part)
            return ["model", next(n for n, model in enumerate(self.models) if model is part)]
        if isinstance(part, BaseCache | BaseCheckpointSaver | BaseStore):
            return type(part).__qualname__
        keeps_threads = isinstance(part, Pregel) and part.checkpointer and part is not self._core
        self.hides_history |= bool(keeps_threads) or isinstance(part, RunnableWithMessageHistory)
        return substitute(part)
