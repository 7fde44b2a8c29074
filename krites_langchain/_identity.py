"""Tells one wrapped Runnable from another, in a way that outlasts a restart.

Wrappers that share a `Krites` must not share generated answers. A repr will not do: it holds
addresses and counters, and leaves out what a function closes over.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from re import Pattern
from types import BuiltinMethodType, CodeType, FunctionType, MethodDescriptorType, MethodType
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable

from krites_core import Request
from krites_langchain._faults import UncacheableError
from krites_langchain._inputs import SAID_BY_REPR
from krites_langchain._settings import model_settings

# The attributes in which LangChain and LangGraph keep a Runnable's steps and its configuration.
_PARTS = """
    __wrapped__ _collection_name _namespace afunc alternatives base_retriever bound branches
    collection_name config content default description fallbacks first func index_name kwargs last
    mapper messages middle nodes partial_variables prompt pydantic_object retrievers runnable
    runnables search_kwargs search_type steps__ template tools_by_name vectorstore
"""
_SCALARS = (*SAID_BY_REPR, type(None), range, attrgetter, itemgetter, methodcaller)
_NAMED = (type, FunctionType, BuiltinMethodType, MethodDescriptorType)
# Their objects are read only for `_PARTS`: the rest is machinery, data and random ids.
_FRAMEWORKS = ("langchain", "langgraph", "langsmith", "llama_index", "krites_")
_STANDARD = sys.stdlib_module_names - {"argparse", "types"}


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
        return [each for pair in list(part.items()) for each in pair]
    if isinstance(part, list | tuple):
        return list(part)
    if isinstance(part, set | frozenset):
        return sorted(part, key=repr)
    if isinstance(part, Pattern):
        return [part.pattern, part.flags]
    if isinstance(part, partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, MethodType | BuiltinMethodType):
        return [getattr(part, "__func__", None), part.__self__]
    if isinstance(part, CodeType):
        return [part.co_code, *part.co_consts, *part.co_names]
    if isinstance(part, FunctionType):
        return [part.__code__, *_captured(part)]
    attributes = getattr(part, "__dict__", {})
    known = [attributes[name] for name in _PARTS.split() if attributes.get(name) is not None]
    package = str(type(part).__module__).partition(".")[0]
    if package in _STANDARD or package.startswith(_FRAMEWORKS):
        return known
    return [object.__getstate__(part)]  # Slots too, whatever the class does about pickling.


def _captured(function: FunctionType) -> list[Any]:
    """Of its globals only text and steps count: the others tend to be the whole app's state."""
    values = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            values.append(cell.cell_contents)
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    return values + [value for value in named if isinstance(value, str | Runnable | partial)]


def _label(part: object) -> object:
    if isinstance(part, _SCALARS):
        return repr(part)
    if isinstance(part, BaseLanguageModel):
        with suppress(UncacheableError):
            return model_settings(part, {}).digest
        return uuid4()  # What cannot be compared is like nothing else.
    if isinstance(part, dict | list | tuple):
        return len(part)
    return (part if isinstance(part, _NAMED) else type(part)).__qualname__
