"""Which curated entry a question's judged neighbours point to, and how clearly."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from krites_core.learning.catalogue import Catalogue
from krites_core.learning.examples import Example
from krites_core.learning.kernel import Kernel
from krites_core.records import Neighbour
from krites_core.types import Vector

_ENOUGH_APPROVALS = 3
_NEAREST_WEIGHT = 0.5


class Prediction:
    """Scores from judged `examples` and the curated wordings in `neighbours`.

    An approval counts only while it stands: an edit of the entry ends it, as does a position in
    `distrusted` that is later than its own. It then counts as a verdict of "none".
    """

    def __init__(
        self,
        question: Vector,
        examples: Sequence[Example],
        neighbours: Sequence[Neighbour],
        catalogue: Catalogue,
        distrusted: Mapping[str, int],
    ) -> None:
        self._examples, self._catalogue, self._distrusted = examples, catalogue, distrusted
        vectors = [example.vector for example in examples]
        self._labels = [e.match if e.match and self.weighed(e, e.match) else None for e in examples]
        for near in neighbours:
            listing = catalogue.get(near.entry.id)
            if listing and near.wording in listing.vectors:
                vectors.append(listing.vectors[near.wording])
                self._labels.append(near.entry.id)
        self._kernel = Kernel(question, vectors)
        self._scores = self._score([True] * len(vectors))

    def weighed(self, example: Example, entry: str) -> bool:
        """Whether the judge of `example` saw this entry as it is now."""
        listing = self._catalogue.get(entry)
        return (
            listing is not None
            and (listing.revision in example.marks or listing.topic in example.marks)
            and example.position >= self._distrusted.get(entry, 0)
        )

    def ranking(self) -> list[str]:
        """The entries with any support, likeliest first."""
        scores = self._scores
        return sorted((e for e in scores if e and scores[e] > 0), key=lambda e: -scores[e])

    def margin(self, entry: str) -> float:
        """The entry's lead over its best rival, which may be "none".

        It adds two leads: in score, and in the closeness of each side's nearest example.
        """
        scores, kept = self._scores, [True] * len(self._labels)
        # A "none" from a judge that never saw this entry would hold a new or edited one back for
        # ever. It is set aside once the entry has approvals of its own to go on.
        if self._labels[: len(self._examples)].count(entry) >= _ENOUGH_APPROVALS:
            for at, example in enumerate(self._examples):
                kept[at] = self._labels[at] is not None or self.weighed(example, entry)
            if not all(kept):
                scores = self._score(kept)
        rival = max([0.0, *(score for label, score in scores.items() if label != entry)])
        closeness = self._kernel.closeness[kept]
        own = np.array([label == entry for label in compress(self._labels, kept)], bool)
        farthest = closeness.min(initial=1)
        nearer = closeness[own].max(initial=0) - closeness[~own].max(initial=farthest)
        return scores.get(entry, 0.0) - rival + _NEAREST_WEIGHT * float(nearer)

    def _score(self, kept: list[bool]) -> dict[str | None, float]:
        scores: dict[str | None, float] = defaultdict(float)
        weights = self._kernel.weights(np.array(kept, bool)).tolist()
        for label, weight in zip(compress(self._labels, kept), weights, strict=True):
            scores[label] += weight
        return scores
