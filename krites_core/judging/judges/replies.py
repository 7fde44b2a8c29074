"""A model's reply in one shape, whichever provider gave it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from krites_core.judging.endings import field_of, finish_reasons, is_whole, usage_in
from krites_core.types import Usage

Ending = Literal["whole", "cut off", "refusal", "odd"]
Content = str | Mapping[str, Any]
"""A reply's text, or the arguments of its one tool call."""

_CUT_OFF = {"length", "max_tokens", "incomplete"}
_REFUSED = {"refusal", "content_filter", "content_filtered", "safety"}


@dataclass(frozen=True, slots=True)
class Reply:
    content: Content
    ending: Ending
    usage: Usage | None = None

    def fields(self) -> dict[str, Any] | None:
        """The JSON object that makes up the whole reply, or None if it is anything else."""
        try:
            found = json.loads(json_text(self.content), object_pairs_hook=_unique)
        except (ValueError, RecursionError):
            return None
        return found if isinstance(found, dict) else None


def json_text(content: Content) -> str:
    """The part of a reply, whole or not, that should be JSON."""
    if not isinstance(content, str):
        return json.dumps(dict(content))
    text = content.strip()
    # Some open models put their reasoning first, and most fence their JSON if left free to.
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    return text.removeprefix("```").removeprefix("json").removesuffix("```")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key appears twice")
    return fields


def read_reply(content: Content, places: Sequence[object], model: str, provider: str = "") -> Reply:
    """`places` are the parts of a response in which providers put stop reasons and token counts."""
    return Reply(content, _ending(places), usage_in(places, model, provider))


def _ending(places: Sequence[object]) -> Ending:
    reasons = finish_reasons(places)
    if reasons & _REFUSED or any(field_of(place, "refusal") for place in places):
        return "refusal"
    if reasons & _CUT_OFF:
        return "cut off"
    return "whole" if is_whole(reasons, expected=False) else "odd"
