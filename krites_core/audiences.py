"""Which curated entries a request may be served, by audience, dates and drafts."""

import json
from typing import NamedTuple

from krites_core.conditions import Audience
from krites_core.types import Curated

Labels = frozenset[tuple[str, str]]
"""An audience as it is compared: its (key, value) pairs, in lower case."""


class Viewer(NamedTuple):
    """Who is asking, and when."""

    audience: Labels
    now: float


def labels(audience: Audience | None) -> Labels:
    if not audience:
        return frozenset()
    return frozenset(
        (key.casefold(), value.casefold())
        for key, values in audience.items()
        for value in ([values] if isinstance(values, str) else values)
    )


def as_audience(pairs: Labels) -> dict[str, list[str]]:
    audience: dict[str, list[str]] = {}
    for key, value in sorted(pairs):
        audience.setdefault(key, []).append(value)
    return audience


def encode(pairs: Labels) -> str:
    """The text under which an audience is stored and keyed: JSON, or "" for none."""
    return json.dumps(sorted(pairs)) if pairs else ""


def decode(text: str) -> Labels:
    return frozenset((key, value) for key, value in json.loads(text or "[]"))


def admits(wanted: Labels, audience: Labels) -> bool:
    """Whether `audience` has a matching value for each key that `wanted` names."""
    return {key for key, _ in wanted} == {key for key, _ in wanted & audience}


def may_see(entry: Curated, viewer: Viewer) -> bool:
    """Whether the entry is published, within its dates, and for this audience."""
    if entry.draft or not entry.starts_at <= viewer.now < entry.ends_at:
        return False
    return not entry.audience or admits(labels(entry.audience), viewer.audience)


def precedence(entry: Curated, similarity: float) -> tuple[float, int]:
    """Sorts matches, best first. Of two that match equally, the one that names more keys wins."""
    return -round(similarity, 5), -len(entry.audience)
