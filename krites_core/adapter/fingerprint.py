"""The object fingerprint: plain values that differ whenever two objects could answer differently.

It fails safe. Everything that an object holds counts, declared or not, public or private, unless
it is known to be harmless. What cannot be read raises `UncacheableError`. A description is the
same after a restart, and may hold secrets: keep only its digest, from `Request.fingerprint`.
"""

import copyreg
import hashlib
import json
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import cached_property, lru_cache
from numbers import Number
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from krites_core.adapter.pieces import UncacheableError
from krites_core.adapter.providers import SECRET, TRANSPORT, Settings, read_settings
from krites_core.adapter.sources import endpoint, is_client, is_framework
from krites_core.adapter.tallies import call_path, closed_over, is_custom, source_of, tallies
from krites_core.request import Request

Special = Callable[[Any], Any]

_AS_THEY_ARE = (str, int, float, type(None), Enum)
_COLLECTIONS = (dict, list, tuple, deque, Mapping, Set)
_SAID_BY_STR = (Number, PurePath, UUID, date, time, timedelta, tzinfo, range)
_SAID_EXACTLY = (str, bytes, type(None), Enum, *_SAID_BY_STR)
# Modules whose objects run a program, and hold nothing that an answer is made from.
_MACHINERY = re.compile(
    r"_?(abc|asyncio|concurrent|contextvars|itertools|krites_core|logging"
    r"|multiprocessing|opentelemetry|queue|random|socket|sqlite3|ssl|thread|threading|weakref)\b"
)
# Type hints and pydantic's small types, such as URLs.
_HINTS = re.compile(r"(annotated_types|pydantic|pydantic_core|typing|typing_extensions)\b")
_OF_A_WRAPPER = ("runnable", "wrapped", "version")
_PLAIN = frozenset({str, int, float, bool, dict, list})
_ADDRESS = re.compile(" at 0x[0-9a-f]+")
_EVERY_CALL, _ONCE = 20_000, 500_000
_BYTES_PER_STEP = 1_000
_as_json = json.JSONEncoder().encode


def describe(value: object, special: Special | None = None, *, once: bool = False) -> Any:
    """Plain values that stand for an object, a function, or anything built from them.

    special: is shown each object first, and returns it, or something to describe in its place. It
        is shown them all, even if one cannot be read.
    once: allows a far larger object, for one that is not read at every call.
    """
    reader = _Describer(special, _ONCE if once else _EVERY_CALL)
    try:
        described = reader.read(value)
    except RecursionError:
        reader.unread = f"a {type(value).__name__} is nested too deeply to compare"
    if reader.unread:
        raise UncacheableError(reader.unread)
    return described


def identify(value: object, special: Special) -> tuple[str, Settings]:
    """The digest of a model's state and a call's arguments, and what their settings ask for."""
    try:  # Most are plain data already, and the same as at the last call.
        return _identify_plain(_as_json(value))
    except (TypeError, ValueError, RecursionError):
        described = describe(value, special)
    return Request.fingerprint(described), read_settings(described)


@lru_cache(256)
def _identify_plain(text: str) -> tuple[str, Settings]:
    plain = json.loads(text)
    return Request.fingerprint(plain), read_settings(plain)


def model_state(model: object) -> dict[str, Any]:
    """All that a model holds which can shape its reply, by attribute, ready for `describe`.

    It leaves out None, transport settings, credentials, tallies and SDK clients. It adds "class"
    for a class that is not a framework's, and "endpoints" for an address that only a client has.
    """
    kind: type = type(model)
    state = {name: value for name, value in _attributes(model).items() if value is not None}
    clients = []
    for name in _harmless(kind, tuple(state)):
        del state[name]
    for name in [name for name, value in state.items() if type(value) not in _PLAIN]:
        held: type = type(state[name])
        if is_client(held, name, in_framework=is_framework(kind)):
            clients.append(state.pop(name))
    stated = (value.rstrip("/") for value in state.values() if type(value) is str)
    if clients and (endpoints := set(map(endpoint, clients)).difference(stated, [""])):
        state["endpoints"] = sorted(endpoints)
    if not is_framework(kind):
        state["class"] = _class_digest(kind)
    return state


def exactly(value: Any) -> Any:
    """Plain values that only equal values share, for a call's input. No machinery is allowed."""
    if isinstance(value, (list, tuple)):
        return [exactly(item) for item in value]
    if isinstance(value, _SAID_EXACTLY):
        return repr(value)
    if isinstance(value, Mapping):
        return {repr(key): exactly(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(exactly, value), key=repr)
    if hasattr(type(value), "model_fields"):
        return [type(value).__name__, exactly(_attributes(value))]
    if is_dataclass(value) and not isinstance(value, type):
        held = {each.name: getattr(value, each.name) for each in fields(value)}
        return [type(value).__name__, exactly(held)]
    raise UncacheableError(f"the call holds {type(value)}, which cannot be compared")


class _Describer:
    def __init__(self, special: Special | None, steps: int) -> None:
        self._special, self._steps = special, steps
        self.unread = ""
        self._in_framework = False
        self._seen: dict[int, tuple[int, object]] = {}  # It holds each, so no id is used twice.

    def read(self, value: Any) -> Any:
        if isinstance(value, _AS_THEY_ARE):
            return value
        if isinstance(value, _COLLECTIONS):
            return self._collection(value) if self._affords(len(value)) else None
        if self._special and (other := self._special(value)) is not value:
            return self.read(other)
        if isinstance(value, _SAID_BY_STR):
            return str(value)
        if isinstance(value, type):
            return _class(value)
        if id(value) in self._seen:
            return ["same as", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        kind: type = type(value)
        if kind is object and self._in_framework:  # Its marker for "not set".
            return None
        if is_client(kind, in_framework=self._in_framework):
            return [kind.__qualname__, url] if (url := endpoint(value)) else kind.__qualname__
        outer = self._in_framework
        self._in_framework = is_framework(value if isinstance(value, FunctionType) else kind)
        described = self._object(value)
        self._in_framework = outer
        return described

    def _collection(self, value: Any) -> Any:
        # Copied first, since another thread may be adding to it.
        if isinstance(value, Mapping):
            return {self._key(key): self.read(item) for key, item in list(value.items())}
        ordered = sorted(value, key=repr) if isinstance(value, Set) else list(value)
        return [self.read(item) for item in ordered]

    def _key(self, key: object) -> str:
        return str(key) if isinstance(key, str) else repr(self.read(key))

    def _object(self, value: Any) -> Any:
        kind: type = type(value)
        name, module = kind.__qualname__, str(kind.__module__)
        if isinstance(value, FunctionType):
            return [_spelling(value), self.read(_held_by(value))]
        if isinstance(value, MethodType):
            return self.read([value.__func__, value.__self__])
        if isinstance(value, ModuleType):
            return value.__name__
        if hasattr(kind, "get_secret_value"):
            return self.read(value.get_secret_value())
        if _HINTS.match(module) and not hasattr(kind, "model_fields"):
            return _ADDRESS.sub("", repr(value))
        if module.startswith(("krites_langchain.", "krites_llamaindex.")):
            return self.read([name, *(getattr(value, key, None) for key in _OF_A_WRAPPER)])
        built_in = module == "builtins"
        if _MACHINERY.match(module) or (built_in and isinstance(value, Iterator | property)):
            return name
        with suppress(TypeError, ValueError):  # It is not bytes or an array of numbers.
            view = memoryview(value)
            if "O" not in view.format:
                if not self._affords(view.nbytes // _BYTES_PER_STEP):
                    return None
                return [view.format, view.shape, hashlib.sha256(view.tobytes()).hexdigest()]
        if not _shows_its_state(kind):
            # Python's own types say what they are made of when asked how to copy them.
            if module.partition(".")[0] in sys.stdlib_module_names and kind is not object:
                with suppress(TypeError):
                    reduce = copyreg.dispatch_table.get(kind)
                    made_of = reduce(value) if reduce else value.__reduce_ex__(4)
                    if built_in or not isinstance(made_of, str):  # A mere name may hide a closure.
                        return self.read(made_of)
            self.unread = f"a setting holds {kind}, which cannot be compared"
            return None
        held = _attributes(value)
        if is_framework(kind):
            held = {key: item for key, item in held.items() if key.lstrip("_") not in TRANSPORT}
        return [module, name, self.read(held)]

    def _affords(self, steps: int) -> bool:
        if steps > self._steps:
            self.unread = "a model or a step holds too much data to compare"
            return False
        self._steps -= steps
        return True


def _attributes(value: object) -> dict[str, Any]:
    """Slots, and pydantic's private and extra attributes too, but nothing merely cached."""
    state: Any = object.__getstate__(value)  # Whatever the class does about pickling.
    found: dict[str, Any] = {}
    for part in state if isinstance(state, tuple) else [state]:
        found |= part or {}
    for holder in ("__pydantic_private__", "__pydantic_extra__"):
        found |= found.pop(holder, None) or {}
    kind: type = type(value)
    for name in _derived(kind):
        found.pop(name, None)
    return found


@lru_cache(1_024)
def _derived(kind: type) -> frozenset[str]:
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    cached = {name for name, member in members if isinstance(member, cached_property)}
    return frozenset(cached | {"__dict__", "__orig_class__", "__pydantic_fields_set__"})


@lru_cache(1_024)
def _harmless(model: type, names: tuple[str, ...]) -> list[str]:
    bases = [base for base in model.__mro__ if not is_custom(base)]
    settings = {name for base in bases for name in getattr(base, "model_fields", ())}
    counted = tallies(call_path(model))
    known = TRANSPORT | {f"_{name}" for name in TRANSPORT}
    known |= {name for name in names if f".{name}" in counted and name not in settings}
    return [name for name in names if name in known or SECRET.search(name)]


@lru_cache(1_024)
def _shows_its_state(kind: type) -> bool:
    """Whether a class is written in Python all the way down. One in C can hold hidden state."""
    written_in_c = (base for base in kind.__mro__[:-1] if base.__flags__ & 1 << 8)  # Immutable.
    hidden = any(base.__name__ not in ("Generic", "SimpleNamespace") for base in written_in_c)
    has_attributes = kind.__dictoffset__ or hasattr(kind, "__slots__")
    return bool(has_attributes) and not hidden


def _spelling(function: FunctionType) -> list[object]:
    """A function's name and its text. What it calls, and its globals, are for `version` to say."""
    code, name = function.__code__, [function.__module__, function.__qualname__]
    if is_framework(function):
        return [name]
    columns = {place[2:] for place in code.co_positions()}  # Two lambdas may share a line.
    return [name, source_of(code) or code.co_firstlineno, sorted(columns, key=repr)]


def _held_by(function: FunctionType) -> list[Any]:
    """The values that one function was made with, and another of the same text was not."""
    if is_framework(function):
        return [closed_over(function)]
    counted = tallies([function])
    held = {name: value for name, value in closed_over(function).items() if name not in counted}
    return [held, function.__defaults__, function.__kwdefaults__]


@lru_cache(256)
def _class(kind: type) -> Any:
    """A pydantic class stands for its schema, and any other for its name and annotations."""
    if hasattr(kind, "model_json_schema") and not is_framework(kind):
        with suppress(Exception):  # It has a field that JSON cannot describe.
            return [kind.__qualname__, Request.fingerprint(kind.model_json_schema())]
    annotations = _ADDRESS.sub("", repr(getattr(kind, "__annotations__", "")))
    return [kind.__module__, kind.__qualname__, annotations]


@lru_cache(256)
def _class_digest(model: type) -> str:
    """A custom model's name, and the text of the methods that answer."""
    return Request.fingerprint(model.__qualname__, list(map(_spelling, call_path(model))))
