"""The settings of an LLM or a query engine, as plain values to fingerprint.

LlamaIndex's own classes are read at every call, so that a changed temperature or filter is a miss.
An app's own classes may keep counters beside their settings, and a corpus is slow to read, so
those are read once, when they are wrapped.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from re import Pattern
from types import FunctionType, MethodType
from typing import Any
from uuid import UUID

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.indices.base import BaseIndex
from llama_index.core.llms import LLM
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.retrievers import VectorIndexRetriever
from llama_index.core.tools import QueryEngineTool, ToolMetadata
from llama_index.core.types import BaseOutputParser
from pydantic import AnyUrl, BaseModel

# They change how a reply travels, and not what it says.
TRANSPORT = frozenset(
    {"api_key", "timeout", "request_timeout", "max_retries", "rate_limiter", "callback_manager"}
    | {"http_client", "async_http_client", "reuse_client", "streaming", "use_async", "verbose"}
)
_ALWAYS_READ = frozenset(
    {"model", "model_name", "temperature", "max_tokens", "max_new_tokens", "top_p", "top_k"}
    | {"stop", "seed", "additional_kwargs", "llm", "retriever", "response_synthesizer", "filters"}
)
_PARTS = (
    BaseModel,
    BaseOutputParser,
    BaseQueryEngine,
    BaseRetriever,
    BaseSynthesizer,
    QueryEngineTool,
    ToolMetadata,
)
# Longer ones are data, such as a keyword retriever's corpus.
_MAX_ITEMS_READ_OFTEN = 1_000
_MAX_DEPTH = 50
_SAID_BY_STR = (AnyUrl, PurePath, UUID, date, time, timedelta, Decimal, bytes, range)
# Their objects are machinery or data, apart from those in `_PARTS`.
_LIBRARIES = (sys.stdlib_module_names - {"argparse", "types"}) | {"llama_index", "krites_core"}


def settings(part: object, *, in_full: bool = False) -> Any:
    return _describe(part, in_full, (), {})


def unwrapped(part: Any) -> Any:
    """The thing inside a Krites wrapper, or else `part`."""
    return part.wrapped if hasattr(type(part), "krites") and hasattr(part, "wrapped") else part


def parts(part: object, seen: set[int] | None = None) -> Iterator[object]:
    """An engine and all that it is built of, nearest first along each branch."""
    seen = set() if seen is None else seen
    part = unwrapped(part)
    if id(part) in seen:
        return
    seen.add(id(part))
    if isinstance(part, BaseQueryEngine | BaseSynthesizer | QueryEngineTool | LLM):
        yield part
        for value in vars(part).values():
            yield from parts(value, seen)
    elif isinstance(part, list | tuple | dict):
        for value in part.values() if isinstance(part, dict) else part:
            yield from parts(value, seen)


def _describe(value: Any, in_full: bool, path: tuple[int, ...], seen: dict[int, Any]) -> Any:
    """`seen` numbers the plain objects, so that a web of them is read only once."""
    if value is None or isinstance(value, str | int | float | Enum):
        return value
    value = unwrapped(value)
    if id(value) in path or len(path) > _MAX_DEPTH:
        return None
    inner: Callable[[Any], Any] = functools.partial(
        _describe, in_full=in_full, path=(*path, id(value)), seen=seen
    )
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if len(value) > _MAX_ITEMS_READ_OFTEN and not in_full:
            return len(value)
        if isinstance(value, Mapping):
            return {str(key): inner(item) for key, item in value.items()}
        items = list(map(inner, value))
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, BaseIndex):
        # An index's id is random, and changes each time the same documents are indexed.
        return sorted(value.docstore.get_all_document_hashes()) if in_full else None
    if isinstance(value, BaseEmbedding):
        return [type(value).__qualname__, value.model_name]
    if isinstance(value, _PARTS):
        fields = {name: inner(item) for name, item in _fields(value, in_full)}
        if isinstance(value, LLM):
            fields["metadata"] = inner(value.metadata)
        return [type(value).__module__, type(value).__qualname__, fields]
    if isinstance(value, type) and issubclass(value, BaseModel):
        return [value.__qualname__, repr(value.model_fields)]
    if isinstance(value, _SAID_BY_STR):
        return str(value)
    if isinstance(value, Pattern):
        return inner([value.pattern, value.flags])
    if id(value) in seen:
        return seen[id(value)][0]
    name = getattr(value, "__qualname__", type(value).__qualname__)
    if (in_full or is_dataclass(value)) and (held := _held(value)):
        seen[id(value)] = len(seen), value
        return [name, inner(held)]
    return name


def _held(value: Any) -> object:
    """What an app's own function or object was set up with."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, type) or _is_library(value):
        return None
    if isinstance(value, FunctionType):
        held = [value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # The variable has not been assigned yet.
                held.append(cell.cell_contents)
        return held
    return object.__getstate__(value)  # Slots too, whatever the class does about pickling.


def _is_library(value: object) -> bool:
    module = (value if isinstance(value, FunctionType) else type(value)).__module__
    return str(module).partition(".")[0] in _LIBRARIES


def _fields(part: object, in_full: bool) -> Iterator[tuple[str, Any]]:
    known = _library_fields(type(part))
    for name, value in vars(part).items():
        bare = name.lstrip("_")
        if bare in TRANSPORT or (name == "_node_ids" and _names_every_node(part, value)):
            continue
        if in_full or known is None or name in known or bare in _ALWAYS_READ:
            yield name, value
    # An LLM keeps its clients there.
    if in_full and not (isinstance(part, LLM) or _is_library(part)):
        yield "private", getattr(part, "__pydantic_private__", None)


def _library_fields(cls: type) -> frozenset[str] | None:
    """The fields that LlamaIndex declares for this class, or None if it declares them all."""
    base = next((b for b in cls.__mro__ if b.__module__.startswith("llama_index.")), cls)
    return None if base is cls else frozenset(getattr(base, "model_fields", ()))


def _names_every_node(retriever: object, node_ids: object) -> bool:
    """`as_retriever` lists the index's nodes by their random ids, which restricts nothing."""
    if not (isinstance(retriever, VectorIndexRetriever) and isinstance(node_ids, list)):
        return False
    return len(node_ids) == len(retriever._index.index_struct.nodes_dict)
