"""Reads a model's settings: which of them shape the answer, and what they ask of it.

Settings can hold secrets, such as headers, so only digests of them leave this module.
"""

import ast
import json
from collections.abc import Mapping
from functools import lru_cache
from io import IOBase
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel, BaseLanguageModel

from krites_core import Obstacle, Request
from krites_langchain._faults import UncacheableError

_TRANSPORT = frozenset(
    [
        "default_request_timeout",
        "disable_streaming",
        "max_retries",
        "request_timeout",
        "stream",
        "stream_usage",
        "streaming",
        "timeout",
    ]
)
_NESTED = ("model_kwargs", "extra_body", "generation_config", "output_config", "text")
# Each provider has its own names for these.
_OBSTACLES: dict[Obstacle, list[str]] = {
    "tools": ["tools", "functions", "mcp_servers", "toolConfig"],
    "schema": [
        "format",
        "grammar",
        "guided_choice",
        "guided_json",
        "guided_regex",
        "json_mode",
        "json_schema",
        "output_format",
        "response_format",
        "response_json_schema",
        "response_mime_type",
        "response_schema",
        "text_format",
    ],
    "history": ["previous_response_id", "conversation", "cached_content"],
}
_PROSE = ("text", "text/plain", {"type": "text"})
_SYSTEM = ("system", "instructions", "system_instruction")
# Many models leave these out of their identifying parameters.
_TRACED = ("ls_model_name", "ls_temperature", "ls_max_tokens")
_ARRAY = ("__array__", "__array_interface__")


class Settings(NamedTuple):
    digest: str
    obstacle: Obstacle | None
    system_prompt: str = ""
    structured: bool = False


def read_settings(
    llm_string: str, params: Mapping[str, Any], metadata: Mapping[str, Any], schema: object = None
) -> Settings:
    """The settings of a call.

    LangChain freezes most of `llm_string` at a model's first use, so the live `params` count too.
    """
    traced = [metadata.get(key) for key in _TRACED]
    return _combined(llm_string, _as_text([_shaping(params), traced, schema]))


@lru_cache(maxsize=256)
def _combined(llm_string: str, call: str) -> Settings:
    """An app makes many calls with few settings, so each is read once."""
    params, traced, schema = json.loads(call)
    frozen = parse_llm_string(llm_string)
    live = _read(params, frozen.digest, traced, schema)
    return Settings(
        live.digest,
        "schema" if schema else live.obstacle or frozen.obstacle,
        live.system_prompt or frozen.system_prompt,
        bool(schema) or live.structured or frozen.structured,
    )


def model_settings(model: BaseLanguageModel[Any], kwargs: Mapping[str, Any]) -> Settings:
    """The settings that `model` has now, when called with `kwargs`."""
    params = {**model._identifying_params, **kwargs}
    if isinstance(model, BaseChatModel):
        schema = params.pop("ls_structured_output_format", None)
        return read_settings(model._get_llm_string(), params, model._get_ls_params(), schema)
    return _read(params, type(model).__name__)


@lru_cache(maxsize=256)
def parse_llm_string(llm_string: str) -> Settings:
    """`llm_string` is the repr of sorted pairs, after the model's JSON and "---" if it has any."""
    try:
        model: dict[str, Any] = {}
        pairs = llm_string
        if llm_string.startswith("{"):
            model, end = json.JSONDecoder().raw_decode(llm_string)
            pairs = llm_string[end:].removeprefix("---")
        fields, call = model.get("kwargs", {}), dict(ast.literal_eval(pairs))
        return _read({**fields, **call}, model.get("id"), _shaping(fields))
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return Settings(Request.fingerprint(llm_string), "unknown settings")


def _said(value: object) -> str:
    """The repr of an array, an image or a file leaves out its content."""
    if isinstance(value, IOBase) or any(hasattr(type(value), name) for name in _ARRAY):
        raise UncacheableError(f"the call holds {type(value)}, which cannot be compared")
    return repr(value)


_as_text = json.JSONEncoder(sort_keys=True, default=_said).encode


def _shaping(params: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key not in _TRANSPORT}


def _read(params: Mapping[str, Any], *more: object) -> Settings:
    given = {key: value for key, value in params.items() if value}
    for key in _NESTED:
        if isinstance(given.get(key), dict):
            given |= given[key]
    system_prompt = "\n".join(str(given[key]) for key in _SYSTEM if given.get(key))
    found = [
        obstacle
        for obstacle, keys in _OBSTACLES.items()
        if any(given[key] and given[key] not in _PROSE for key in given.keys() & keys)
    ]
    structured = "schema" in found
    if given.get("n", 1) != 1:  # One curated answer cannot stand for several choices.
        found.append("schema")
    digest = Request.fingerprint(_as_text([_shaping(params), *more]))
    return Settings(digest, found[0] if found else None, system_prompt, structured)
