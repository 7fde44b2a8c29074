"""Tells one wrapped Runnable from another, in a way that outlasts a restart.

Wrappers that share a `Krites` must not share generated answers. A repr will not do: it holds
addresses and counters, and leaves out what a function closes over.
"""

from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from krites_core import Request
from krites_langchain._settings import model_settings

# The attributes in which LangChain and LangGraph keep a Runnable's steps and its configuration.
_PARTS = """
    _collection_name _namespace afunc alternatives base_retriever bound branches collection_name
    config content default description fallbacks first func index_name kwargs last mapper messages
    middle nodes partial_variables prompt pydantic_object retrievers runnable runnables
    search_kwargs search_type steps__ template tools_by_name vectorstore
"""
_SCALARS = (str, int, float)


def identify(runnable: Runnable[Any, Any]) -> str:
    return Request.fingerprint([_label(part) for part in parts(runnable)])


def parts(root: object) -> Iterator[object]:
    """`root` and all that it is built from."""
    seen: dict[int, object] = {}  # It holds each object, so that no id is used twice.
    stack = [root]
    while stack:
        part = stack.pop()
        if isinstance(part, _SCALARS):
            yield part
        elif id(part) not in seen:
            seen[id(part)] = part
            yield part
            stack += _children(part)


def _children(part: Any) -> list[Any]:
    if isinstance(part, BaseLanguageModel | type):
        return []
    if isinstance(part, dict):
        return [each for pair in part.items() for each in pair]
    if isinstance(part, list | tuple):
        return list(part)
    if isinstance(part, MethodType):
        return [part.__func__, part.__self__]
    if isinstance(part, CodeType):
        return [*part.co_consts, *part.co_names]
    if isinstance(part, FunctionType):
        return [part.__code__, *_captured(part)]
    attributes = getattr(part, "__dict__", {})
    return [attributes[name] for name in _PARTS.split() if attributes.get(name) is not None]


def _captured(function: FunctionType) -> list[Any]:
    """Lists, dicts and global numbers are left out: they tend to be state, not configuration."""
    values = list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            values.append(cell.cell_contents)
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    values += [value for value in named if isinstance(value, str | Runnable)]
    return [v for v in values if isinstance(v, (*_SCALARS, Runnable, BaseMessage, FunctionType))]


def _label(part: object) -> object:
    if isinstance(part, _SCALARS):
        return part
    if isinstance(part, BaseLanguageModel):
        return model_settings(part, {}).digest
    return (part if isinstance(part, FunctionType | type) else type(part)).__qualname__
