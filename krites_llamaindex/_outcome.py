"""What happened during one wrapper's call, which decides whether its answer may be stored."""

import re
from collections.abc import Mapping

from llama_index.core.llms import LLM, ChatResponse, CompletionResponse

from krites_core.adapter import (
    RunRecord,
    always_gives_reason,
    field_of,
    finish_reasons,
    is_whole,
    usage_in,
    used_provider,
)
from krites_llamaindex._replies import calls_tools

Reply = ChatResponse | CompletionResponse


class ModelCalls(RunRecord):
    """Gathers the model calls behind one answer."""

    def __init__(self) -> None:
        super().__init__()
        self.found_nothing = False
        self._model, self._packages = "", [""]
        self._reasons: set[str] = set()
        self._raws: list[object] = []

    def start(self, llm: LLM) -> None:
        # A class built on another's, as Groq's is on OpenAI's, speaks that one's protocol.
        self._packages = re.findall(r"llama_index\.llms\.(\w+)", str(type(llm).__mro__)) or [""]
        self._model, self._reasons = llm.metadata.model_name, set()

    def see(self, reply: object) -> None:
        """Take in one chunk of a stream."""
        if isinstance(reply, Reply):
            self._reasons |= finish_reasons(_places(reply))
            self.spoiled = self.spoiled or _is_flawed(reply)

    def end(self, reply: object) -> None:
        """Take in a reply, or the last chunk of a stream."""
        if not isinstance(reply, Reply):
            return
        self.see(reply)
        expected = any(map(always_gives_reason, self._packages))
        self.spoiled |= not is_whole(self._reasons, expected=expected)
        usage = usage_in(_places(reply), self._model, self._packages[0])
        # One call is seen again when `complete` is built on `chat`, or the other way round.
        seen = zip(self._raws, self.costs, strict=True)
        if not any(raw is reply.raw and cost == usage for raw, cost in seen):
            self._raws.append(reply.raw)
            self.costs.append(usage)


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
        or used_provider(reply.raw, reply.additional_kwargs)
        # Anthropic's class leaves out the block that opens a call to a tool of the provider's.
        or (
            field_of(field_of(reply.raw, "delta"), "type") == "input_json_delta"
            and not (isinstance(reply, ChatResponse) and calls_tools(reply.message))
        )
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
