"""Has a judge draft phrasings for an entry, and drops those that do not fit it."""

from dataclasses import dataclass, field

import numpy as np

from krites_core.audiences import as_audience, labels
from krites_core.judging.asking import ask_for_drafts
from krites_core.language.guard import contradiction
from krites_core.search.embedding import Embedding
from krites_core.storage.records import wordings
from krites_core.storage.store import Store
from krites_core.text import flaw, has_words, plain_form
from krites_core.types import Curated, Judge, Usage, Vector

MAX_DRAFT_CHARS = 500

_NEIGHBOURS = 20
_RIVALS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Drafts:
    """What one call gave for one entry.

    dropped: each draft that was turned down, with the reason.
    error: why the call failed, or "".
    """

    entry: Curated
    phrasings: list[str] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    usage: Usage | None = None
    error: str = ""


def can_draft(judge: object) -> bool:
    return callable(getattr(judge, "draft", None))


class Drafter:
    def __init__(self, store: Store, embedding: Embedding, judge: Judge) -> None:
        self._store, self._embedding, self._judge = store, embedding, judge
        # The entry that each kept draft went to.
        self._given: dict[str, Curated] = {}

    def draft(self, entry: Curated, wanted: int) -> Drafts:
        """Blocks for one call, and raises what the judge raises."""
        texts = list(wordings(entry).values())
        vectors = self._embedding.of_many(texts)
        rivals = [] if vectors[0] is None else self._rivals(entry, vectors[0])
        others = [text for _, text in rivals[:_RIVALS_SHOWN]]
        written, usage = ask_for_drafts(self._judge, entry, wanted, others)
        usable = (text.strip() for text in written if not flaw(text, MAX_DRAFT_CHARS))
        known = set(map(plain_form, (*texts, *entry.not_for)))
        new = {plain_form(text): text for text in usable if has_words(text)}
        fresh = [text for form, text in new.items() if form not in known][: 2 * wanted]
        drafts = Drafts(entry, usage=usage)
        for text, vector in zip(fresh, self._embedding.of_many(fresh), strict=True):
            if reason := self._objection(
                entry, dict(zip(texts, vectors, strict=True)), text, vector
            ):
                drafts.dropped[text] = reason
            elif len(drafts.phrasings) < wanted:
                drafts.phrasings.append(text)
                self._given[plain_form(text)] = entry
        return drafts

    def _objection(
        self, entry: Curated, own: dict[str, Vector | None], text: str, vector: Vector | None
    ) -> str | None:
        nearness = {
            wording: -1.0 if vector is None or other is None else float(np.dot(vector, other))
            for wording, other in own.items()
        }
        if reason := contradiction(text, sorted(own, key=lambda wording: -nearness[wording])):
            return f"it contradicts the entry: {reason}"
        rivals = [] if vector is None else self._rivals(entry, vector)
        if rivals and rivals[0][0] > max(nearness.values()):
            return f"it is nearer another entry: {rivals[0][1]}"
        if (other := self._given.get(plain_form(text))) and _competes(entry, other):
            return f"it was drafted for another entry too: {other.question}"
        return None

    def _rivals(self, entry: Curated, vector: Vector) -> list[tuple[float, str]]:
        """The similarity and wording of the nearest entries that compete with this one."""
        found = self._store.nearest_curated(vector, _NEIGHBOURS)
        return [(near.similarity, near.wording) for near in found if _competes(entry, near.entry)]


def _competes(entry: Curated, other: Curated) -> bool:
    """Whether another entry answers a different question, differently, for some of its readers."""
    if other.draft or other.answer == entry.answer or wordings(other).keys() & wordings(entry):
        return False
    ours, theirs = (as_audience(labels(each.audience)) for each in (entry, other))
    return all(set(ours[key]) & set(theirs[key]) for key in ours.keys() & theirs.keys())
