"""Reads the two strings that LangChain hands a cache, and adds what they leave out of a model.

Stored entries are found by these digests, so changing how they are made turns all into misses.
"""

import ast
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from krites_core import Request
from krites_core.adapter import Settings, UncacheableError, describe, read_settings, shaping
from krites_langchain._cache.runs import Run
from krites_langchain._common.messages import Fields
from krites_langchain._common.models import state_of, substitute, with_plain_tools

_TRACED = ("ls_model_name", "ls_temperature", "ls_max_tokens")
# Classes whose repr holds all of their value, as "module" or "module.class".
_LOSSLESS = {"builtins.bytes", "builtins.bytearray", "datetime", "decimal", "uuid"}


class _Declared(NamedTuple):
    """An `llm_string`. Its `fields` were frozen at the model's first use; its `call` is current."""

    digest: str
    fields: dict[str, Any]
    call: dict[str, Any] | None


def parse_prompt(prompt: str) -> list[Fields] | None:
    """The messages in a chat model's prompt, or None for plain text.

    Raises `UncacheableError` if LangChain put in a repr that two different objects could share.
    """

    def checked(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "not_implemented" and "lc" in node:
            name = ".".join(node["id"])
            if _LOSSLESS.isdisjoint([name, *node["id"][:1]]):
                raise UncacheableError(f"a message holds a {name}, which cannot be compared")
        return node

    if not prompt.startswith(('[{"lc":', '{"lc":')):
        return None
    try:
        messages = [message["kwargs"] for message in json.loads(prompt, object_hook=checked)]
        return messages if all("type" in m and "content" in m for m in messages) else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def read_call(
    llm_string: str, model: Any, kwargs: dict[str, Any], run: Run | None
) -> tuple[str, Settings]:
    """The digest and the settings of a call. With no `model`, the cache is being used directly."""
    chat = run if run and run.params is not None else None
    params = shaping(with_plain_tools(chat.params or {})) if chat else {}
    metadata = chat.metadata if chat else {}
    schema = chat.options.get("ls_structured_output_format") if chat else None
    opaque: list[object] = []

    def said(value: object) -> str:
        opaque.append(value)
        return repr(value)

    live = _as_text([params, [metadata.get(key) for key in _TRACED], schema], said)
    more = [
        _undeclared(model, _parse(llm_string), params) if model is not None else {},
        {} if chat else shaping(kwargs),
        opaque,
    ]
    return _combined(llm_string, live, _as_text(describe(more, substitute)) if any(more) else "")


@lru_cache(maxsize=256)
def _combined(llm_string: str, live: str, more: str) -> tuple[str, Settings]:
    """An app makes many calls with few settings, so each is read once."""
    declared, (params, traced, schema) = _parse(llm_string), json.loads(live)
    digest = Request.fingerprint(_as_text([params, declared.digest, traced, schema]))
    settings = read_settings(params, declared.fields, declared.call, json.loads(more or "[]"))
    return Request.fingerprint(digest, more) if more else digest, settings._replace(
        schema=settings.schema or bool(schema), unknown=settings.unknown or declared.call is None
    )


@lru_cache(maxsize=256)
def _parse(llm_string: str) -> _Declared:
    """`llm_string` is the repr of sorted pairs, after the model's JSON and "---" if it has any."""
    try:
        model: dict[str, Any] = {}
        pairs = llm_string
        if llm_string.startswith("{"):
            model, end = json.JSONDecoder().raw_decode(llm_string)
            pairs = llm_string[end:].removeprefix("---")
        fields, call = model.get("kwargs", {}), dict(ast.literal_eval(pairs))
        text = _as_text([shaping(fields | call), model.get("id"), shaping(fields)])
        return _Declared(Request.fingerprint(text), fields, call)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return _Declared(Request.fingerprint(llm_string), {}, None)


def _undeclared(model: Any, declared: _Declared, params: Mapping[str, Any]) -> dict[str, Any]:
    """The model's attributes whose present values the declared settings do not imply."""
    kind: type = type(model)
    defaults, live, found = _defaults(kind), {**(declared.call or {}), **params}, {}
    for name, value in state_of(model).items():
        implied = declared.fields.get(name, defaults.get(name, ...))
        if value is implied:
            continue
        plain = describe(value, substitute)
        expected = plain in ({}, [], None) if implied is ... else plain == describe(implied)
        if not (expected or (name in live and plain == describe(live[name]))):
            found[name] = plain
    return found


@lru_cache(maxsize=256)
def _defaults(model: Any) -> dict[str, Any]:
    """Only those that are fixed: a default factory may read the environment."""
    fields = model.model_fields.items()
    return {k: f.default for k, f in fields if not (f.is_required() or f.default_factory)}


def _as_text(value: object, default: Any = repr) -> str:
    return json.dumps(value, sort_keys=True, default=default)
