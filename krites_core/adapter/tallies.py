"""Finds the variables in which an app's code only keeps a tally, such as a count of its calls.

They change with every call, so in a scope they would make each call a miss. A variable is a tally
if the source counts it up by one, takes a script from its front, or writes to it and never reads
more than its length. Anything else is state, and so is everything where there is no source.
"""

import ast
import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType

from krites_core.adapter.sources import is_framework


@lru_cache(1_024)
def source_of(code: CodeType) -> str:
    try:
        return inspect.getsource(code)
    except OSError:
        return ""


def tallies(functions: Iterable[FunctionType]) -> set[str]:
    """The tallies among the attributes and variables that these functions use: ".calls", "log"."""
    uses: dict[str, set[str]] = {}
    for name, use in (pair for each in functions for pair in _uses(each.__code__)):
        uses.setdefault(name, set()).add(use)
    return {name for name, found in uses.items() if "count" in found or found == {"write"}}


@lru_cache(256)
def call_path(model: type) -> list[FunctionType]:
    """The methods that an app's model class overrides, and those that they call."""
    methods: dict[str, list[FunctionType]] = {}
    for base in filter(is_custom, model.__mro__):
        for name, member in vars(base).items():
            if isinstance(member := getattr(member, "fget", member), FunctionType):
                methods.setdefault(name, []).append(_undecorated(member))
    inherited = {name for base in model.__mro__ if not is_custom(base) for name in vars(base)}
    names = [n for n in methods if n in inherited and not n.startswith(("__", "model_post"))]
    for name in names:  # It grows as calls are found.
        used = {used for method in methods[name] for used, _ in _uses(method.__code__)}
        names += [other for other in methods if f".{other}" in used and other not in names]
    return [method for name in names for method in methods[name]]


def is_custom(base: type) -> bool:
    """The frameworks' own fake models count their calls as an app's would."""
    if is_framework(base):
        return "fake" in base.__module__ or "mock" in base.__module__
    return base.__module__.partition(".")[0] not in ("abc", "builtins", "pydantic", "typing")


@lru_cache(1_024)
def _uses(code: CodeType) -> list[tuple[str, str]]:
    """Each name in the source, with whether it is counted, written or read there."""
    source = source_of(code)
    try:
        tree = ast.parse(f"if 1:\n{source}" if source[:1].isspace() else source)
    except SyntaxError:  # A lambda's lines need not be a whole statement.
        return []
    ways: dict[ast.AST, str] = {}
    for node in ast.walk(tree):
        match node:
            case (
                ast.AugAssign(target, ast.Add(), ast.Constant(1))
                | ast.Call(ast.Attribute(target, "popleft"))
                | ast.Call(ast.Attribute(target, "pop"), [ast.Constant(0)])
            ):
                ways[target] = "count"
            case ast.Assign([target], ast.BinOp(old, ast.Add(), ast.Constant(1))):
                ways[target] = "count" if ast.unparse(old) == ast.unparse(target) else "write"
            case (
                ast.AugAssign(target)
                | ast.Assign([ast.Attribute() | ast.Subscript() as target])
                | ast.Call(ast.Attribute(target, "add" | "append" | "extend"))
                | ast.Call(ast.Name("len"), [target])
            ):
                ways[target] = "write"
        if isinstance(node, ast.Attribute | ast.Subscript) and node in ways:
            ways.setdefault(node.value, "write")  # As for `seen` in `seen["calls"] += 1`.
    spelled: dict[type, str] = {ast.Attribute: ".{0.attr}", ast.Name: "{0.id}"}
    named = (node for node in ast.walk(tree) if type(node) in spelled)
    return [(spelled[type(node)].format(node), ways.get(node, "read")) for node in named]


def _undecorated(method: FunctionType) -> FunctionType:
    """LlamaIndex's decorators keep the method in a closure, and give their wrapper its name."""
    for held in [getattr(method, "__wrapped__", None), *closed_over(method).values()]:
        if isinstance(held, FunctionType) and held.__qualname__ == method.__qualname__:
            return _undecorated(held)
    return method


def closed_over(function: FunctionType) -> dict[str, object]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has not been assigned yet.
            found[name] = cell.cell_contents
    return found
