"""What happened during one wrapper's call, which decides whether its answer may be stored."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llama_index.core.llms import LLM, ChatResponse, CompletionResponse

from krites_core import Usage
from krites_core.adapter import (
    Call,
    RunRecord,
    always_gives_reason,
    finish_reasons,
    is_whole,
    usage_in,
)

Reply = ChatResponse | CompletionResponse
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens")


class Outcome(RunRecord):
    """Gathers the model calls behind one answer, each under the id of its span."""

    def __init__(self, call: Call[Any]) -> None:
        super().__init__()
        self.call = call
        self.found_nothing = False
        self._started_since_error: set[str | None] = set()
        self._models: dict[str | None, tuple[str, list[str]]] = {}
        self._reasons: defaultdict[str | None, set[str]] = defaultdict(set)
        self._costs: list[tuple[object, Usage]] = []

    def start(self, llm: LLM, span: str | None = None) -> None:
        # A class built on another's, as Groq's is on OpenAI's, speaks that one's protocol.
        packages = re.findall(r"llama_index\.llms\.(\w+)", str(type(llm).__mro__)) or [""]
        self._models[span] = llm.metadata.model_name, packages
        self._started_since_error.add(span)

    def raised(self) -> None:
        super().raised()
        self._started_since_error.clear()

    def see(self, reply: object, span: str | None = None) -> None:
        """Take in one chunk of a stream."""
        if isinstance(reply, Reply):
            self._reasons[span] |= finish_reasons(_places(reply))
            self.spoiled |= _is_flawed(reply)

    def end(self, reply: object, span: str | None = None) -> None:
        """Take in a reply, or the last chunk of a stream."""
        if not isinstance(reply, Reply):
            return
        self.see(reply, span)
        model, packages = self._models.get(span) or next(iter(self._models.values()), ("", [""]))
        expected = any(map(always_gives_reason, packages))
        self.spoiled |= not is_whole(self._reasons[span], expected=expected)
        # An LLM that catches the error of one inside it may reply with an apology.
        if span in self._started_since_error:
            self.replied(
                _get(_get(reply, "message"), "content") or _get(reply, "text") or "", whole=True
            )
        usage = usage_in(_places(reply), model, packages[0])
        # One call is seen again when `complete` is built on `chat`, or the other way round.
        if usage and not any(raw is reply.raw and seen == usage for raw, seen in self._costs):
            self._costs.append((reply.raw, usage))

    def is_unfounded(self, result: object) -> bool:
        """Whether a query's response has no sources, after a retrieval that found none."""
        return self.found_nothing and not getattr(result, "source_nodes", True)

    @property
    def usage(self) -> Usage | None:
        """The tokens of all the calls, under the name of the last one's model."""
        costs = [usage for _, usage in self._costs]
        totals: Any = {name: sum(getattr(usage, name) for usage in costs) for name in _COUNTS}
        return replace(costs[-1], **totals) if costs else None


def _get(place: object, key: str) -> Any:
    return place.get(key) if isinstance(place, Mapping) else getattr(place, key, None)


def _choices(reply: Reply) -> list[object]:
    choices = _get(reply.raw, "choices") or _get(reply.raw, "candidates")
    return choices if isinstance(choices, list) else []


def _is_flawed(reply: Reply) -> bool:
    choices = _choices(reply)
    said = [reply.additional_kwargs, *(_get(c, k) for c in choices for k in ("message", "delta"))]
    return (
        any(_get(part, "refusal") for part in said)
        or _get(reply.raw, "type") in ("response.incomplete", "response.failed")
        # Further choices exist only in the provider's own object, which is not stored.
        or len(choices) > 1
    )


def _places(reply: Reply) -> list[object]:
    """Where a provider may have put a reply's ending and tokens, its own object first."""
    raw, places = reply.raw, _choices(reply)
    # A structured LLM's `raw` is the caller's own object, whose fields could have any name.
    if places or isinstance(raw, Mapping) or hasattr(raw, "usage") or hasattr(raw, "response"):
        places = [raw, _get(raw, "delta"), _get(raw, "response"), *places]
    return [*places, reply.additional_kwargs, _get(_get(reply, "message"), "additional_kwargs")]
