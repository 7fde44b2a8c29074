"""Whether a model's replies were whole, and what they cost. Each provider says so its own way."""

from collections.abc import Mapping
from typing import Any

from llama_index.core.base.llms.types import ChatResponse, CompletionResponse

from krites_core import Usage

_REASON_KEYS = ("stop_reason", "finish_reason", "done_reason", "stopReason")
_WHOLE = frozenset(
    {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete"}
    | {"tool_use", "tool_call", "tool_calls", "function_call"}
    # Not over yet.
    | {"null", "finish_reason_unspecified"}
)
# OpenAI's Responses API gives a status instead, and in a stream an event type.
_BAD_STATES = ("incomplete", "failed", "cancelled", "response.incomplete", "response.failed")
_TOKEN_KEYS = (
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
    ("prompt_token_count", "candidates_token_count"),
    ("inputTokens", "outputTokens"),
)


class Outcome:
    """Gathers the replies behind one answer. `whole` turns false for good at the first bad one."""

    def __init__(self) -> None:
        self.whole = True
        self.found_nothing = False
        self._costs: list[tuple[object, int, int]] = []

    def see(self, reply: object) -> None:
        """Take in a reply, or one chunk of a stream."""
        if isinstance(reply, ChatResponse | CompletionResponse) and _is_flawed(reply):
            self.whole = False

    def end(self, reply: object) -> None:
        """Take in a reply, or the last chunk of a stream."""
        if not isinstance(reply, ChatResponse | CompletionResponse):
            return
        self.see(reply)
        # Anthropic's chunks all have this key, and it is still empty if the stream broke off.
        if _get(_get(reply, "message"), "additional_kwargs", {}).get("stop_reason", "") is None:
            self.whole = False
        tokens = _tokens(reply)
        # One call is seen again when `complete` is built on `chat`, or the other way round.
        if tokens and not any(raw is reply.raw and tokens == (i, o) for raw, i, o in self._costs):
            self._costs.append((reply.raw, *tokens))

    def usage(self, model: str) -> Usage | None:
        if not self._costs:
            return None
        return Usage(model, sum(c[1] for c in self._costs), sum(c[2] for c in self._costs))


def _get(place: object, key: str, default: Any = None) -> Any:
    return place.get(key, default) if isinstance(place, Mapping) else getattr(place, key, default)


def _choices(reply: ChatResponse | CompletionResponse) -> list[object]:
    choices = _get(reply.raw, "choices") or _get(reply.raw, "candidates")
    return choices if isinstance(choices, list) else []


def _places(reply: ChatResponse | CompletionResponse) -> list[object]:
    places = [reply.additional_kwargs, _get(_get(reply, "message"), "additional_kwargs")]
    # A structured LLM's `raw` is the caller's own object, whose fields could have any name.
    if isinstance(reply.raw, Mapping) or hasattr(reply.raw, "usage") or _choices(reply):
        places += [reply.raw, _get(reply.raw, "delta"), *_choices(reply)]
    return places


def _is_flawed(reply: ChatResponse | CompletionResponse) -> bool:
    places, choices = _places(reply), _choices(reply)
    return (
        any(_is_bad(_get(place, key)) for place in places for key in _REASON_KEYS)
        or any(_get(place, "status") in _BAD_STATES for place in places)
        or _get(reply.raw, "type") in _BAD_STATES
        or any(_get(_get(c, part), "refusal") for c in choices for part in ("message", "delta"))
        # Further choices exist only in the provider's own object, which is not stored.
        or len(choices) > 1
    )


def _is_bad(reason: object) -> bool:
    name = getattr(reason, "name", reason)
    return isinstance(name, str) and bool(name) and name.lower() not in _WHOLE


def _tokens(reply: ChatResponse | CompletionResponse) -> tuple[int, int] | None:
    for place in _places(reply):
        usage = _get(place, "usage") or _get(place, "usage_metadata") or place
        for input_key, output_key in _TOKEN_KEYS:
            read, written = _get(usage, input_key), _get(usage, output_key)
            if isinstance(read, int) and isinstance(written, int):
                return read, written
    return None
