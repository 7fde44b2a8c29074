"""A model's reply in one shape, whichever provider gave it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from krites_core.types import Usage

Ending = Literal["whole", "cut off", "refusal", "odd"]

_REASON_KEYS = (
    "normalized_finish_reason",
    "stop_reason",
    "finish_reason",
    "done_reason",
    "stopReason",
)
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "end_turn", "eos", "eos_token", "complete", "completed"), "whole"),
    **dict.fromkeys(("tool_use", "tool_call", "tool_calls"), "whole"),
    **dict.fromkeys(("length", "max_tokens", "incomplete"), "cut off"),
    **dict.fromkeys(("refusal", "content_filter", "content_filtered", "safety"), "refusal"),
}
_TOKEN_KEYS = (
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
    ("prompt_token_count", "candidates_token_count"),
    ("inputTokens", "outputTokens"),
)


@dataclass(frozen=True, slots=True)
class Reply:
    """`content` is the reply's text, or the arguments of its one tool call."""

    content: str | Mapping[str, Any]
    ending: Ending
    usage: Usage | None = None

    def fields(self) -> dict[str, Any] | None:
        """The JSON object that makes up the whole reply, or None if it is anything else."""
        if not isinstance(self.content, str):
            return dict(self.content)
        text = self.content.strip()
        # Some open models put their reasoning first, and most fence their JSON if left free to.
        if text.startswith("<think>"):
            text = text.partition("</think>")[2].strip()
        bare = text.removeprefix("```").removeprefix("json").removesuffix("```")
        try:
            found = json.loads(bare, object_pairs_hook=_unique)
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) else None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key appears twice")
    return fields


def get(place: object, key: str) -> Any:
    """A field of a mapping or an object, or None."""
    return place.get(key) if isinstance(place, Mapping) else getattr(place, key, None)


def read_reply(
    content: str | Mapping[str, Any], places: Sequence[object], model: str, provider: str = ""
) -> Reply:
    """`places` are the parts of a response in which providers put stop reasons and token counts."""
    return Reply(content, _ending(places), _usage(places, model, provider))


def _ending(places: Sequence[object]) -> Ending:
    if any(get(place, "refusal") for place in places):
        return "refusal"
    reasons = [get(place, key) for place in places for key in _REASON_KEYS]
    # OpenAI's Responses API gives a status instead.
    reasons += [at for place in places if (at := get(place, "status")) in ("incomplete", "failed")]
    names = [str(getattr(reason, "name", reason)).lower() for reason in reasons if reason]
    endings = [_ENDINGS.get(name, "odd") for name in names]
    return next((ending for ending in endings if ending != "whole"), "whole")


def _usage(places: Sequence[object], model: str, provider: str) -> Usage | None:
    for place in places:
        counts = get(place, "usage_metadata") or get(place, "usage") or place
        for keys in _TOKEN_KEYS:
            read, written = (get(counts, key) for key in keys)
            if _count(read) == read and _count(written) == written:
                # Anthropic leaves its prompt cache out of the input count; the others include it.
                cached = _count(get(counts, "cache_read_input_tokens"))
                read += cached + _count(get(counts, "cache_creation_input_tokens"))
                cached += _count(get(get(counts, "input_token_details"), "cache_read"))
                cached += _count(get(get(counts, "prompt_tokens_details"), "cached_tokens"))
                cached += _count(get(get(counts, "input_tokens_details"), "cached_tokens"))
                cached = min(cached + _count(get(counts, "cached_content_token_count")), read)
                # Gemini bills its thoughts as output, and counts them apart.
                written += _count(get(counts, "thoughts_token_count"))
                return Usage(model, read, written, cached_tokens=cached, provider=provider)
    return None


def _count(value: object) -> int:
    return value if isinstance(value, int) and value >= 0 else 0
