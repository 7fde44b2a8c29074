"""What the learner makes of a question: the chance that an entry is wrong, and what to serve."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from krites_core.audiences import Viewer, precedence
from krites_core.language.sentences import opening, outline
from krites_core.learning.catalogue import Catalogue, Listing
from krites_core.learning.examples import Example
from krites_core.learning.forecast import Forecast
from krites_core.learning.kernel import NEAREST_EXAMPLES, RIDGE, Kernel, lead
from krites_core.learning.reliability import Reliability
from krites_core.storage.records import Asked, Neighbour
from krites_core.text import plain_form
from krites_core.types import Curated, Vector

# Verdicts withhold a hit by a threshold if they leave its entry less than the first margin. Under
# the second, an approval is more likely the judge's error than not.
_OPPOSED_MARGIN, _CONTRADICTED_MARGIN = 0.2, -0.5
_ENOUGH_TRIALS = 10
_WORDINGS = 8


class Prediction:
    """The wordings and verdicts around one question, and what they say of any entry.

    Each is labelled with a curated id, or with None for "no answer". An approval has the label of
    the entry that answers its question for this viewer, or None if there is none or it was edited.

    ranking: the entries with any support, likeliest first. best: the first, or else the nearest.
    entry: the likeliest, if it is sure enough to be served.
    in_reach: a wording or an approved question is at least as similar as `floor`.
    """

    def __init__(
        self,
        asked: Asked,
        instructions: str,
        neighbours: Sequence[Neighbour],
        judged: tuple[Sequence[Example | None], Vector],
        viewer: Viewer,
        catalogue: Catalogue,
        reliability: Reliability,
        floor: float,
    ) -> None:
        self._asked, self._instructions, self._viewer = asked, instructions, viewer
        self._catalogue, self._scale, self.reliability = catalogue, catalogue.scale, reliability
        self._listings = {near.entry.id: catalogue.listing(near.entry) for near in neighbours}
        self._answering = _outranked(neighbours) if viewer.audience else {}
        self._margins: dict[str, float] = {}
        self._sources: list[Example | str] = []
        self._labels: list[str | None] = []
        vectors, self._cosines, ridges = self._gather(neighbours, *judged)
        self._kernel = Kernel(vectors, self._cosines, ridges, self._scale.sharpness)
        scores = self._scores = self._kernel.scores(self._labels)
        self.ranking = sorted((e for e in scores if e and scores[e] > 0), key=lambda e: -scores[e])
        best = self.best = self.ranking[0] if self.ranking else neighbours[0].entry.id
        self.in_reach = neighbours[0].similarity >= floor or any(
            label and cosine >= floor
            for label, cosine in zip(self._labels, self._cosines, strict=True)
        )
        # With one entry, only verdicts can show what its questions do not look like.
        is_tested = self._scale.measured or len(reliability) >= _ENOUGH_TRIALS
        self._limit = reliability.odds.limit if is_tested else 0.0
        is_sure = self._labels.count(best) > 1 and self.wrong(best) <= self._limit
        listing = self._listing(best) if is_sure and self.margin(best) > 0 else None
        self.entry: Curated | None = listing.entry if listing else None

    def _gather(
        self, neighbours: Sequence[Neighbour], examples: Sequence[Example | None], rows: Vector
    ) -> tuple[Vector, Vector, list[float]]:
        """Fill `_sources` and `_labels`, and return their vectors, cosines and ridges."""
        question = self._asked.vector
        assert question is not None
        candidates: list[Example | str | None] = [*examples]
        owners: list[str | None] = [None] * len(examples)
        blocks, nearby = [rows.reshape(len(examples), len(question))], set(self._listings)
        for near in neighbours:
            texts, vectors = self._listings[near.entry.id].around(near.wording)
            candidates += texts
            blocks += [vectors] if texts else []
            for other in self._catalogue.translations(near.entry.id):
                if other.entry.id not in nearby and other.examples[0]:
                    # Without their text, since the guard compares words within one language.
                    candidates += [""] * len(other.examples[0])
                    blocks.append(other.examples[1])
            if not self._viewer.audience:  # Then it has no other version, so spare the search.
                self._answering[near.entry.id] = near.entry.id
            owners += [self._answer(near.entry.id)] * (len(candidates) - len(owners))
        vectors = np.concatenate(blocks)
        cosines = np.vecdot(vectors, question)
        order, ridges, judge_error = [], [], self.reliability.odds.judge_error
        approved: dict[tuple[str, tuple[str, ...]], str | None] = {}
        for at in (-cosines).argsort(kind="stable").tolist():
            source, label, ridge = candidates[at], owners[at], RIDGE
            if source is None:
                continue
            if not isinstance(source, str):
                if source.opening and source.opening not in self._frames:
                    continue
                if match := source.match:
                    if not (label := approved.get((match, source.marks))):
                        label = self._answer(match) if self._weighed(source, match) else None
                        approved[match, source.marks] = label
                    if not label and self._is_foreign(match):
                        continue
                # The likelier it is that a judge erred, the less the fit follows it.
                ridge = RIDGE if source.by_person else 2 * RIDGE + judge_error * source.surprise
            order.append(at)
            ridges.append(ridge)
            self._sources.append(source)
            self._labels.append(label)
            if len(order) == NEAREST_EXAMPLES:
                break
        kept = np.array(order, np.intp)
        return vectors.take(kept, axis=0), cosines[kept], ridges

    @cached_property
    def _frames(self) -> frozenset[str]:
        return frozenset(map(opening, outline(self._instructions).split()))

    def _listing(self, curated_id: str) -> Listing | None:
        if curated_id not in self._listings and (listing := self._catalogue.get(curated_id)):
            self._listings[curated_id] = listing
        return self._listings.get(curated_id)

    def _answer(self, curated_id: str) -> str | None:
        """The id of the entry that answers this one's question for the viewer."""
        if curated_id not in self._answering:
            versions = self._listing(curated_id), *self._catalogue.translations(curated_id)
            found = (self._catalogue.variant_for(at, self._viewer) for at in versions if at)
            self._answering[curated_id] = next((entry.id for entry in found if entry), None)
        return self._answering[curated_id]

    def _is_foreign(self, curated_id: str) -> bool:
        """Whether the entry is in another language, and so may be any entry's translation."""
        listing, language = self._listing(curated_id), self._viewer.language
        return bool(
            listing and language and listing.languages and language not in listing.languages
        )

    def _weighed(self, example: Example, curated_id: str) -> bool:
        """Whether the verdict was given on this entry as it is now."""
        listing = self._listing(curated_id)
        return listing is not None and not listing.marks.isdisjoint(example.marks)

    def _about(self, curated_id: str) -> list[int]:
        """The places of the examples that speak for this entry or against it.

        A rejection by a judge that never saw the entry would hold a new or edited one back.
        """
        return [
            at
            for at, (label, source) in enumerate(zip(self._labels, self._sources, strict=True))
            if label or (not isinstance(source, str) and self._weighed(source, curated_id))
        ]

    def _for(self, curated_id: str | None) -> list[Example | str]:
        pairs = zip(self._sources, self._labels, strict=True)
        return [source for source, label in pairs if label == curated_id]

    def margin(self, curated_id: str) -> float:
        """The entry's lead over its best rival, which may be "no answer"."""
        if curated_id not in self._margins:
            scores = self._scores
            if None in scores and len(about := self._about(curated_id)) < len(self._labels):
                scores = self._kernel.scores(self._labels, about)
            self._margins[curated_id] = self._scale.trust * lead(scores, curated_id)
        return self._margins[curated_id]

    def wrong(self, curated_id: str) -> float:
        """The chance that this entry does not answer the question."""
        return self.reliability.wrong(curated_id, self.margin(curated_id))

    def forecast(self, curated_id: str, chance: float = 1.0, origin: str = "") -> str:
        """What to store with the case."""
        return Forecast(curated_id, round(self.margin(curated_id), 3), chance, origin).encode()

    def opposes(self, curated_id: str) -> bool:
        """Whether verdicts speak against a hit on this entry that rests on similarity alone."""
        label = self._answer(curated_id) or curated_id
        about = self._about(label)
        first = self._sources[about[0]] if about and self._labels[about[0]] == label else None
        if isinstance(first, str) and plain_form(first) == plain_form(self._asked.question):
            return False
        if self.reliability.is_broken(label):
            return True
        # Wordings alone never overrule a threshold, nor do verdicts that are further than they are.
        against = (self._sources[at] for at in about if self._labels[at] != label)
        if isinstance(first, str) or all(isinstance(source, str) for source in against):
            return False
        return self.margin(label) < _OPPOSED_MARGIN

    def contradicts(self, curated_id: str) -> bool:
        """Whether the evidence is so strongly against this approval that a person should see it."""
        label = self._answer(curated_id) or curated_id
        if self.margin(label) > _CONTRADICTED_MARGIN:
            return False
        labels = [self._labels[at] for at in self._about(label)]
        # One or two examples may be errors themselves.
        return any(labels.count(other) > 2 for other in {*labels} - {label})

    @property
    def promising(self) -> bool:
        """Whether an approval would be served, so that the verdict is worth a race."""
        return self.in_reach and not self.contradicts(self.best)

    @property
    def similarity(self) -> float:
        """Of the question to the nearest wording or approved question of `entry`."""
        return min(self._cosines.item(self._labels.index(self.best)), 1.0)

    @property
    def wordings(self) -> tuple[str, ...]:
        """The nearest few of those, which the asker may be shown, so none is another tenant's."""
        if self.entry is None:
            return ()
        own = self.texts(self.entry.id, self._asked.tenant)
        return tuple(own[:_WORDINGS]) or (self.entry.question,)

    def texts(self, curated_id: str, tenant: str | None = None) -> list[str]:
        """The entry's wordings and approved questions around this one, of one tenant or all."""
        texts = (
            at if isinstance(at, str) else at.question
            for at in self._for(curated_id)
            if isinstance(at, str)
            or (
                tenant in (None, at.tenant)
                and (at.match == curated_id or not self._is_foreign(at.match or ""))
            )
        )
        return [text for text in texts if text]

    @property
    def stands_alone(self) -> bool:
        """Whether the nearest approval says that `best` is right whatever was said before."""
        approvals = (at for at in self._for(self.best) if not isinstance(at, str))
        # People are not asked, so their silence is no denial.
        return next(
            (at.stands_alone for at in approvals if at.stands_alone or not at.by_person), False
        )

    @property
    def reason(self) -> str:
        """Why there is no `entry`, in plain words."""
        likeliest, wrong = f"the likeliest entry, {self.best!r},", self.wrong(self.best)
        if self.margin(self.best) <= 0:
            return "verdicts on similar questions found no curated answer"
        if self._labels.count(self.best) < 2:
            return f"{likeliest} needs more phrasings or verdicts"
        return f"{likeliest} has a {wrong:.0%} chance of being wrong, too much for max_error"


def _outranked(neighbours: Sequence[Neighbour]) -> dict[str, str | None]:
    """Entries that share their nearest wording with one that names more of the audience."""
    ranked = sorted(neighbours, key=lambda near: precedence(near.entry, near.similarity))
    first = {near.wording: near.entry for near in reversed(ranked)}
    return {
        near.entry.id: first[near.wording].id
        for near in ranked
        if len(near.entry.audience) < len(first[near.wording].audience)
    }
