"""How a judge's calls differ from the app's own calls to the same model.

The names are fields of LangChain's and LlamaIndex's classes. Each model takes those that it has.
"""

import re
from typing import Any

from krites_core.judging.judges.language import Query, Schema

CACHED_PREFIX = {"cache_control": {"type": "ephemeral"}}

_OFF = {"type": "disabled"}
# Models that are not listed either do not think, or refuse to stop.
_LEAST_THINKING: dict[str, dict[str, Any]] = {
    r"claude-(haiku-5|sonnet-5$)": {
        "thinking": _OFF,
        "thinking_dict": _OFF,
        "reasoning_effort": None,
    },
    r"claude-(3|\w+-4)": {"thinking": None, "thinking_dict": None},
    r"gemini-2\.5-flash": {"thinking_budget": 0},
    r"^gpt-5(-mini|-nano)?$": {"reasoning_effort": "minimal", "reasoning": None},
}
_OLLAMA_NO_THINKING = {"reasoning": False, "thinking": False}

_HISTORY_OFF = {"track_previous_responses": False, "reuse_last_container": False}
_HISTORY_OPTIONS = {"previous_response_id", "conversation", "thread", "container"}
# The model could call one of the app's tools in place of a verdict, or stop in the middle of one.
_APP_OPTIONS = {"tools", "tool_choice", "tool_config", "parallel_tool_calls", "stop"}
_OPTION_FIELDS = ("kwargs", "model_kwargs", "additional_kwargs")

_OLLAMA_DEFAULT_TOKENS = 4_096
_REPLY_TOKENS = 256
_BYTES_PER_TOKEN = 2.5


def least_thinking(model_name: str) -> dict[str, Any]:
    listed = (fields for name, fields in _LEAST_THINKING.items() if re.search(name, model_name))
    return next(listed, {})


def claude_format(schema: Schema) -> dict[str, Any]:
    """Holds Claude to a schema. A forced tool call would not do: some models refuse it."""
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def for_judging(model: Any, name: str, provider: str, query: Query) -> Any:
    """The model, or a copy of it, with no history or tools, little thinking, and enough room."""
    wanted: dict[str, Any] = dict(_HISTORY_OFF)
    for field in _OPTION_FIELDS:
        if isinstance(options := getattr(model, field, None), dict):
            left_out = _HISTORY_OPTIONS | _APP_OPTIONS
            wanted[field] = {at: options[at] for at in options if at not in left_out}
    if not query.plain:
        wanted |= _OLLAMA_NO_THINKING if provider == "ollama" else least_thinking(name)
    if query.on_content:
        wanted["stream_usage"] = True
    if provider == "ollama":
        wanted |= _window(model, query)
    fields = getattr(type(model), "model_fields", ())
    changes = {at: to for at, to in wanted.items() if at in fields and getattr(model, at) != to}
    continues = getattr(model, "_previous_response_id", None)
    if not (changes or continues):
        return model
    model = model.model_copy(update=changes)
    if continues:
        model._previous_response_id = None
    return model


def _window(model: Any, query: Query) -> dict[str, int]:
    """Ollama drops what overflows its window. It reloads for a new size, so sizes seldom change."""
    size = len(f"{query.system}{query.text}".encode(errors="replace"))
    needed = int(size / _BYTES_PER_TOKEN) + _REPLY_TOKENS
    # LlamaIndex's -1 asks for the largest window that the model has.
    has = getattr(model, "num_ctx", None) or getattr(model, "context_window", None)
    if has == -1 or needed <= (has or _OLLAMA_DEFAULT_TOKENS):
        return {}
    return dict.fromkeys(("num_ctx", "context_window"), 1 << needed.bit_length())
