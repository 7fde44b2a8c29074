"""Reads a Runnable's steps for the prompts that shape its reply, and the model that gives it."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple, get_origin

from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers import BaseLLMOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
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
from langchain_core.runnables.passthrough import RunnableAssign, RunnablePick

from krites_core.adapter import Settings, is_framework, read_settings
from krites_langchain._common.models import plain_tool, read_model
from krites_langchain._runnable.shapes import SOURCE_KEYS

Path = tuple[str, ...]


class Layout(NamedTuple):
    """What can be told of a run before it starts.

    settings: those of its models, with its templates' own words as the system prompt.
    answering: the tags that lead to the model whose reply is the answer, if that is known.
    """

    settings: Settings
    answering: Path | None


def read_layout(
    runnable: Any, kwargs: dict[str, Any], config: RunnableConfig, answer_keys: tuple[str, ...]
) -> Layout:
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
