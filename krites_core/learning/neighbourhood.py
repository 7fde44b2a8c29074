"""The wordings and verdicts around one question, and how strongly they point to each entry."""

from collections.abc import Sequence

import numpy as np

from krites_core.audiences import Viewer, precedence
from krites_core.learning.catalogue import Catalogue, Listing
from krites_core.learning.evidence import Evidence
from krites_core.learning.examples import Example
from krites_core.learning.kernel import RIDGE, Kernel, lead, nearest
from krites_core.storage.records import Neighbour
from krites_core.types import Vector

ENOUGH_EXAMPLES = 3
"""How many examples nearby make a case for an entry, or against one."""

_JUDGE_RIDGE, _MAX_RIDGE = 0.2, 10.0


class Neighbourhood:
    """The nearest examples, each labelled with a curated id or with None for "no answer".

    An approval is labelled with the entry that answers its question for this viewer. It is labelled
    None if there is no such entry, or if the entry was edited or its meaning moved since.

    sources: nearest first, a verdict or the text of a wording. labels, cosines: one for each.
    ranking: the entries with any support, likeliest first.
    """

    def __init__(
        self,
        question: Vector,
        neighbours: Sequence[Neighbour],
        judged: tuple[Sequence[Example | None], Vector],
        viewer: Viewer,
        catalogue: Catalogue,
        evidence: Evidence,
    ) -> None:
        self._viewer, self._catalogue, self._void_before = viewer, catalogue, evidence.void_before
        self._listings = {near.entry.id: catalogue.listing(near.entry) for near in neighbours}
        self._answering = _outranked(neighbours)
        self.sources: list[Example | str] = []
        self.labels: list[str | None] = []
        vectors, self.cosines, ridges = self._gather(
            question, neighbours, *judged, evidence.judge_error
        )
        self._kernel = Kernel(vectors, self.cosines, ridges, catalogue.scale.sharpness)
        scores = self._scores = self._kernel.scores(self.labels)
        self.ranking = sorted((e for e in scores if e and scores[e] > 0), key=lambda e: -scores[e])
        self._margins: dict[str, float] = {}

    def _gather(
        self,
        question: Vector,
        neighbours: Sequence[Neighbour],
        examples: Sequence[Example | None],
        rows: Vector,
        judge_error: float,
    ) -> tuple[Vector, Vector, list[float]]:
        """Fill `sources` and `labels`, and return their vectors, cosines and ridges."""
        candidates: list[Example | str | None] = [*examples]
        owners: list[str | None] = [None] * len(examples)
        blocks = [rows.reshape(len(examples), len(question))]
        for near in neighbours:
            curated_id = near.entry.id
            wordings = self._catalogue.wordings(self._listings[curated_id])
            texts, vectors = wordings.around(near.wording)
            if texts:
                candidates += texts
                owners += [self.answering(curated_id)] * len(texts)
                blocks.append(vectors)
        vectors = np.concatenate(blocks)
        cosines = np.vecdot(vectors, question)
        order, ridges = [], []
        for at in nearest(cosines).tolist():
            source, label, ridge = candidates[at], owners[at], RIDGE
            if source is None:
                continue
            if isinstance(source, Example):
                if (match := source.match) and self._weighed(source, match):
                    label = self.answering(match)
                if not source.by_person:
                    # The likelier it is that the judge erred, the less the fit follows it.
                    ridge = min(_JUDGE_RIDGE + judge_error * source.surprise, _MAX_RIDGE)
            order.append(at)
            ridges.append(ridge)
            self.sources.append(source)
            self.labels.append(label)
        return vectors.take(order, axis=0), cosines.take(order), ridges

    def listing(self, curated_id: str) -> Listing | None:
        return self._listings.get(curated_id) or self._catalogue.get(curated_id)

    def answering(self, curated_id: str) -> str | None:
        """The id of the entry that answers this one's question for the viewer."""
        if curated_id not in self._answering:
            listing = self.listing(curated_id)
            variant = listing and self._catalogue.variant_for(listing.entry, self._viewer)
            self._answering[curated_id] = variant.id if variant else None
        return self._answering[curated_id]

    def margin(self, curated_id: str) -> float:
        """The entry's lead over its best rival, which may be "no answer"."""
        if curated_id not in self._margins:
            # A rejection by a judge that never saw this entry would hold a new or edited one back
            # for ever. It is set aside once the entry has examples of its own to go on.
            established = None in self._scores and self.labels.count(curated_id) >= ENOUGH_EXAMPLES
            scores = self.scores_about(curated_id) if established else self._scores
            self._margins[curated_id] = lead(scores, curated_id)
        return self._margins[curated_id]

    def scores_about(self, curated_id: str) -> dict[str | None, float]:
        """The scores without the rejections that say nothing of this entry."""
        kept = self.about(curated_id)
        if len(kept) == len(self.labels):
            return self._scores
        return self._kernel.scores(self.labels, kept)

    def about(self, curated_id: str) -> list[int]:
        """The places of the examples that speak for this entry or against it."""
        return [
            at
            for at, (label, source) in enumerate(zip(self.labels, self.sources, strict=True))
            if label or (isinstance(source, Example) and self._weighed(source, curated_id))
        ]

    def _weighed(self, example: Example, curated_id: str) -> bool:
        """Whether the verdict was given on this entry as it is now."""
        listing = self._listings.get(curated_id) or self._catalogue.get(curated_id)
        return (
            listing is not None
            and not listing.marks.isdisjoint(example.marks)
            and example.position >= self._void_before.get(curated_id, 0)
        )


def _outranked(neighbours: Sequence[Neighbour]) -> dict[str, str | None]:
    """Entries that share their nearest wording with one that names more of the audience."""
    if not any(near.entry.audience for near in neighbours):
        return {}
    ranked = sorted(neighbours, key=lambda near: precedence(near.entry, near.similarity))
    first = {near.wording: near.entry for near in reversed(ranked)}
    return {
        near.entry.id: first[near.wording].id
        for near in ranked
        if len(near.entry.audience) < len(first[near.wording].audience)
    }
