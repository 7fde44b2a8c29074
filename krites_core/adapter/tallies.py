"""Finds the variables in which code only keeps a tally, such as a call count or a log of prompts.

They change with every call and hold nothing that a reply is made from. In a scope they would make
each call a miss. A variable is a tally if the code counts it up by one, takes a script from its
front, or writes to it and never reads more than its length. Anything else is state.
"""

import dis
import inspect
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import cast

from krites_core.adapter.sources import is_framework

# Over bytecode written as "LOAD:self ATTR:calls ATTR:append", whatever Python's version.
_COUNTED = re.compile(
    r"(?:COPY:1 ATTR|VAR):(\w+) CONST:1 BINARY_OP:\+="
    r"|ATTR:(\w+) CONST:1 BINARY_OP:\+ \S+ STORE_ATTR:\2 "
    r"|:(\w+) ATTR:(?:popleft|pop CONST:0) "
)
_WRITTEN = re.compile(
    r"STORE_ATTR:(\w+)|COPY:1 ATTR:(\w+)"
    r"|(?:ATTR|VAR):(\w+) (?:ATTR:(?:add|append|extend) |COPY:1 ATTR|CONST:\S+ COPY:2)"
)
_MEASURED = re.compile(r"VAR:len (?:\S+ )?(?:ATTR|VAR):\w+ CALL")
_READ = re.compile(r"\b(?:ATTR|VAR|CONST):(\w+)")
_ALIASES = {"LOAD_ATTR": "ATTR", "LOAD_METHOD": "ATTR", "LOAD_DEREF": "VAR", "LOAD_GLOBAL": "VAR"}
_ALIASES |= {"LOAD_CONST": "CONST", "LOAD_SMALL_INT": "CONST"}
_NOISE = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL")


@lru_cache(1_024)
def tallies(*codes: CodeType) -> frozenset[str]:
    """The tallies among the attributes, closure variables and globals that this code uses."""
    text = " ".join(map(_spelled, with_nested(codes))) + " "
    counted, written = (set(map("".join, each.findall(text))) for each in (_COUNTED, _WRITTEN))
    read = _READ.findall(_WRITTEN.sub(" ", _MEASURED.sub(" ", text)))
    return frozenset(counted | written.difference(read))


@lru_cache(256)
def model_tallies(model: type) -> frozenset[str]:
    """The attributes that a model class keeps as tallies. A real provider's are all settings."""
    bases = [base for base in model.__mro__ if not _is_custom(base)]
    declared = {name for base in bases for name in getattr(base, "model_fields", ())}
    return tallies(*(method.__code__ for method in call_path(model))) - declared


def call_path(model: type) -> list[FunctionType]:
    """The methods that a custom model's class overrides, and those that they call."""
    methods: dict[str, list[FunctionType]] = {}
    for base in filter(_is_custom, model.__mro__):
        for name, member in vars(base).items():
            if isinstance(member := getattr(member, "fget", member), FunctionType):
                methods.setdefault(name, []).append(_undecorated(member))
    inherited = {name for base in model.__mro__ if not _is_custom(base) for name in vars(base)}
    names = [n for n in methods if n in inherited and not n.startswith(("__", "model_post"))]
    for name in names:  # It grows as calls are found.
        used = {n for code in with_nested(m.__code__ for m in methods[name]) for n in code.co_names}
        names += sorted(used.intersection(methods).difference(names))
    return [method for name in names for method in methods[name]]


def with_nested(codes: Iterable[CodeType]) -> list[CodeType]:
    """The code, and that of the functions and comprehensions inside it."""
    found = list(codes)
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found


def _undecorated(method: FunctionType) -> FunctionType:
    """LlamaIndex's decorators keep the method in a closure, and give their wrapper its name."""
    method = cast(FunctionType, inspect.unwrap(method, stop=_is_marked))
    for cell in method.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            held: object = cell.cell_contents
            if isinstance(held, FunctionType) and held.__qualname__ == method.__qualname__:
                return _undecorated(held)
    return method


def _is_marked(method: object) -> bool:
    """LlamaIndex sets `__wrapped__` to True on a method that it has decorated."""
    return not callable(getattr(method, "__wrapped__", None))


def _is_custom(base: type) -> bool:
    """The frameworks' own fake models count their calls as an app's would."""
    if is_framework(base):
        return bool(re.search("fake|mock", base.__module__))
    return base.__module__.partition(".")[0] not in ("abc", "builtins", "pydantic", "typing")


def _spelled(code: CodeType) -> str:
    return " ".join(
        f"{_ALIASES.get(op.opname, op.opname)}:"
        + re.sub(r"\s", "_", op.argrepr if op.opname == "BINARY_OP" else str(op.argval))
        for op in dis.get_instructions(code)
        if op.opname not in _NOISE
    )
