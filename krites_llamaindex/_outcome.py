"""What happened during one wrapper's call, which decides whether its answer may be stored."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from llama_index.core.llms import LLM, ChatResponse, CompletionResponse

from krites_core.adapter import (
    Call,
    RunRecord,
    always_gives_reason,
    field_of,
    finish_reasons,
    is_whole,
    usage_in,
)

Reply = ChatResponse | CompletionResponse


class Outcome(RunRecord):
    """Gathers the model calls behind one answer, each under the id of its span."""

    def __init__(self, call: Call[Any]) -> None:
        super().__init__()
        self.call = call
        self.found_nothing = False
        self._started_since_error: set[str | None] = set()
        self._models: dict[str | None, tuple[str, list[str]]] = {}
        self._reasons: defaultdict[str | None, set[str]] = defaultdict(set)
        self._raws: list[object] = []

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
            text = reply.message.content if isinstance(reply, ChatResponse) else reply.text
            self.replied(text or "", whole=True)
        usage = usage_in(_places(reply), model, packages[0])
        # One call is seen again when `complete` is built on `chat`, or the other way round.
        seen = zip(self._raws, self.costs, strict=True)
        if not any(raw is reply.raw and cost == usage for raw, cost in seen):
            self._raws.append(reply.raw)
            self.costs.append(usage)

    def is_unfounded(self, result: object) -> bool:
        """Whether a query's response has no sources, after a retrieval that found none."""
        return self.found_nothing and not getattr(result, "source_nodes", True)


def _choices(reply: Reply) -> list[object]:
    choices = field_of(reply.raw, "choices") or field_of(reply.raw, "candidates")
    return choices if isinstance(choices, list) else []


def _is_flawed(reply: Reply) -> bool:
    choices = _choices(reply)
    said = [
        reply.additional_kwargs,
        *(field_of(c, k) for c in choices for k in ("message", "delta")),
    ]
    return (
        any(field_of(part, "refusal") for part in said)
        or field_of(reply.raw, "type") in ("response.incomplete", "response.failed")
        # Further choices exist only in the provider's own object, which is not stored.
        or len(choices) > 1
    )


def _places(reply: Reply) -> list[object]:
    """Where a provider may have put a reply's ending and tokens, its own object first."""
    raw, places = reply.raw, _choices(reply)
    # A structured LLM's `raw` is the caller's own object, whose fields could have any name.
    if places or isinstance(raw, Mapping) or hasattr(raw, "usage") or hasattr(raw, "response"):
        places = [raw, field_of(raw, "delta"), field_of(raw, "response"), *places]
    return [
        *places,
        reply.additional_kwargs,
        field_of(field_of(reply, "message"), "additional_kwargs"),
    ]
