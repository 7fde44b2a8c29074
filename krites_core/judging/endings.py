"""What a reply says about itself: whether it is whole, and what it cost.

A "place" is any mapping or object in which a provider may have put these.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from krites_core.usage import Usage

_REASON_KEYS = (
    "normalized_finish_reason",
    "stop_reason",
    "finish_reason",
    "done_reason",
    "stopReason",
    "status",
)
# A list of the good endings, since each provider keeps adding bad ones.
_WHOLE = frozenset(
    {"complete", "completed", "end_turn", "eos", "eos_token", "finish", "stop", "stop_sequence"}
    | {"function_call", "tool_call", "tool_calls", "tool_use"}
)
_NOT_OVER = frozenset({"", "finish_reason_unspecified", "in_progress", "null", "queued"})
_ALWAYS_GIVE_ONE = frozenset(
    {"amazon", "anthropic", "azure", "bedrock", "deepseek", "google", "groq", "ollama", "openai"}
)
_TOKEN_KEYS = (
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
    ("prompt_token_count", "candidates_token_count"),
    ("inputTokens", "outputTokens"),
    ("prompt_eval_count", "eval_count"),
)
# Anthropic and Bedrock leave their prompt cache out of the input count. The others include it.
_CACHE_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens")
_CACHE_WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens")
# LangChain gives the tokens written as one sum, by lifetime, or both.
_CACHE_WRITTEN = ("input_token_details.cache_creation",)
_CACHE_WRITTEN_BY_LIFE = (
    "input_token_details.ephemeral_5m_input_tokens",
    "input_token_details.ephemeral_1h_input_tokens",
)
_CACHE_READ = (
    "input_token_details.cache_read",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "cached_content_token_count",
)


def finish_reasons(places: Iterable[object]) -> set[str]:
    """The reasons for ending that a reply, or one chunk of it, gives. Gather a stream's with |."""
    reasons = set()
    for place in places:
        given = (getattr(value := field_of(place, key), "name", value) for key in _REASON_KEYS)
        reasons.add(next((name.lower() for name in given if name and isinstance(name, str)), ""))
    return reasons - _NOT_OVER


def is_whole(reasons: set[str], *, expected: bool) -> bool:
    """False for a reply that was refused or cut off, or that gave no reason when `expected` to."""
    return reasons <= _WHOLE and bool(reasons or not expected)


def always_gives_reason(provider: str) -> bool:
    """Whether a provider, such as "openai" or "google_genai", ends each reply with a reason."""
    return provider.partition("_")[0] in _ALWAYS_GIVE_ONE


def usage_in(places: Iterable[object], model: str, provider: str = "") -> Usage | None:
    """The tokens of a reply, with its thinking counted as output."""
    for place in places:
        counts = field_of(place, "usage_metadata") or field_of(place, "usage") or place
        for keys in _TOKEN_KEYS:
            read, written = (field_of(counts, key) for key in keys)
            if all(isinstance(count, int) and count >= 0 for count in (read, written)):
                read += _total(counts, _CACHE_READ_APART + _CACHE_WRITTEN_APART)
                written += _total(counts, ["thoughts_token_count"])  # Gemini counts these apart.
                cached = min(_total(counts, _CACHE_READ_APART + _CACHE_READ), read)
                kept = _total(counts, _CACHE_WRITTEN_APART + _CACHE_WRITTEN)
                kept = min(kept or _total(counts, _CACHE_WRITTEN_BY_LIFE), read - cached)
                return Usage(
                    model,
                    read,
                    written,
                    cached_tokens=cached,
                    cache_write_tokens=kept,
                    provider=provider,
                )
    return None


def total_usage(calls: Iterable[Usage | None]) -> Usage | None:
    """The tokens of a run's calls. Of several models only the last counts, as prices differ."""
    if not (known := [usage for usage in calls if usage]):
        return None
    same = [usage for usage in known if usage.model == known[-1].model]
    return replace(
        known[-1],
        input_tokens=sum(usage.input_tokens for usage in same),
        output_tokens=sum(usage.output_tokens for usage in same),
        cached_tokens=sum(usage.cached_tokens for usage in same),
        cache_write_tokens=sum(usage.cache_write_tokens for usage in same),
    )


def _total(counts: object, paths: Iterable[str]) -> int:
    found = (reduce(field_of, path.split("."), counts) for path in paths)
    return sum(count for count in found if isinstance(count, int) and count > 0)


def field_of(place: object, key: str) -> Any:
    """A field of a mapping or an object, or None."""
    return place.get(key) if isinstance(place, Mapping) else getattr(place, key, None)
