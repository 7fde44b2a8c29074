"""Which curated entries a request may be served, by audience, dates and drafts."""

import json
from collections.abc import Callable
from typing import NamedTuple

from krites_core.conditions import Audience
from krites_core.types import Curated

Labels = frozenset[tuple[str, str]]
"""An audience as it is compared: its (key, value) pairs, in lower case."""

LANGUAGE_KEYS = frozenset({"locale", "language", "lang"})


class Viewer(NamedTuple):
    """Who is asking, and when. `Snapshot.viewer` makes one for a question.

    audience: the request's, with the locale of its question if it names none.
    language: its question's, or "" if that is not known.
    reads: whether an entry is in that language, where the FAQ has others too.
    """

    audience: Labels
    now: float
    language: str = ""
    reads: Callable[[Curated], bool] | None = None

    def for_verdicts(self) -> "Viewer":
        """A verdict may give this viewer an answer in another language."""
        return self._replace(reads=None) if self.reads else self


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
    known = {(key, value) for pair in audience for key, value in _fallbacks(*pair)}
    matched = {key for key, value in wanted if _fallbacks(key, value)[0] in known}
    return matched == {key for key, _ in wanted}


def _fallbacks(key: str, value: str) -> list[tuple[str, str]]:
    """The label, and for a language tag its shorter forms too: "de_at" gives "de-at" and "de"."""
    if key not in LANGUAGE_KEYS:
        return [(key, value)]
    parts = value.replace("_", "-").split("-")
    return [(key, "-".join(parts[:count])) for count in range(len(parts), 0, -1)]


def may_see(entry: Curated, viewer: Viewer) -> bool:
    """Whether the entry is published, within its dates, and for this audience and language."""
    if entry.draft or not entry.starts_at <= viewer.now < entry.ends_at:
        return False
    if viewer.reads and not viewer.reads(entry):
        return False
    return not entry.audience or admits(labels(entry.audience), viewer.audience)


def narrowness(entry: Curated) -> float:
    """How many audience keys the entry names, and a little more for "de-AT" than for "de"."""
    if not entry.audience:
        return 0
    tags = (len(_fallbacks(*pair)) for pair in labels(entry.audience) if pair[0] in LANGUAGE_KEYS)
    return len(entry.audience) + 1 - 1 / min(tags, default=1)


def precedence(entry: Curated, similarity: float) -> tuple[float, float]:
    """Sorts matches, best first. Of two that match equally, the narrower entry wins."""
    return -round(similarity, 5), -narrowness(entry)
