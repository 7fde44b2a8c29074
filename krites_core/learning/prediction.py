"""What the learner makes of a question: the chance that an entry is wrong, and what to serve."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from krites_core.audiences import Viewer, precedence
from krites_core.language.sentences import opening, outline
from krites_core.learning.catalogue import Catalogue, Listing
from krites_core.learning.curve import bin_of
from krites_core.learning.examples import Example
from krites_core.learning.forecast import Forecast, words_of
from krites_core.learning.kernel import NEAREST_EXAMPLES, RIDGE, SHARPNESS, Kernel, lead
from krites_core.learning.reliability import Reliability
from krites_core.storage.records import Asked, Neighbour
from krites_core.text import plain_form
from krites_core.types import Curated, Vector

# Verdicts withhold a hit by a threshold if they leave its entry less than the first margin. Under
# the second, an approval is more likely the judge's error than not.
_OPPOSED_MARGIN, _CONTRADICTED_MARGIN = 0.2, -0.5
_JUDGE_RIDGE, _MAX_RIDGE = 0.2, 10.0
_ENOUGH_TRIALS = 10
_WORDINGS, _WATCHED_WORDS = 8, 24


class Assessment:
    """The wordings and verdicts around one question, and what they say of any entry.

    Each is labelled with a curated id, or with None for "no answer". An approval has the label of
    the entry that answers its question for this viewer, or None if there is none or it was edited.

    ranking: the entries with any support, likeliest first.
    nearest_answered: the similarity of the nearest wording or approved question.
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
    ) -> None:
        self._asked, self._instructions, self._viewer = asked, instructions, viewer
        self._catalogue, self._reliability = catalogue, reliability
        self._listings = {near.entry.id: catalogue.listing(near.entry) for near in neighbours}
        self._answering = _outranked(neighbours)
        self._odds, sharpness = reliability.odds, catalogue.sharpness
        self.trials = len(reliability)
        # With one entry, only verdicts can show what its questions do not look like.
        is_tested = sharpness or self.trials >= _ENOUGH_TRIALS
        self.limit = self._odds.limit if is_tested else 0.0
        self._sources: list[Example | str] = []
        self._labels: list[str | None] = []
        vectors, self._cosines, ridges = self._gather(neighbours, *judged)
        self._kernel = Kernel(vectors, self._cosines, ridges, sharpness or SHARPNESS)
        scores = self._scores = self._kernel.scores(self._labels)
        self.ranking = sorted((e for e in scores if e and scores[e] > 0), key=lambda e: -scores[e])
        self.best = self.ranking[0] if self.ranking else self._answer(neighbours[0].entry.id)
        answered = (self._cosines[at] for at, label in enumerate(self._labels) if label)
        self.nearest_answered = max(neighbours[0].similarity, float(next(answered, 0.0)))
        self._margins: dict[str, float] = {}

    def _gather(
        self, neighbours: Sequence[Neighbour], examples: Sequence[Example | None], rows: Vector
    ) -> tuple[Vector, Vector, list[float]]:
        """Fill `_sources` and `_labels`, and return their vectors, cosines and ridges."""
        question = self._asked.vector
        assert question is not None
        candidates: list[Example | str | None] = [*examples]
        owners: list[str | None] = [None] * len(examples)
        blocks = [rows.reshape(len(examples), len(question))]
        nearby = set(self._listings)
        for near in neighbours:
            own = [self._listings[near.entry.id].around(near.wording)]
            for other in self._catalogue.translations(near.entry.id):
                if other.entry.id not in nearby:
                    # Without their text, since the guard compares words within one language.
                    own.append(([""] * len(other.examples[0]), other.examples[1]))
            for texts, vectors in own:
                candidates += texts
                owners += [self._answer(near.entry.id)] * len(texts)
                blocks.append(vectors.reshape(-1, len(question)))
        vectors = np.concatenate(blocks)
        cosines = np.vecdot(vectors, question)
        order, ridges, judge_error = [], [], self._odds.judge_error
        for at in (-cosines).argsort(kind="stable").tolist():
            source, label, ridge = candidates[at], owners[at], RIDGE
            if source is None:
                continue
            if not isinstance(source, str):
                if source.opening and source.opening not in self._frames:
                    continue
                if (match := source.match) and self._weighed(source, match):
                    label = self._answer(match)
                if match and not label and self._is_foreign(match):
                    continue
                if not source.by_person:
                    # The likelier it is that the judge erred, the less the fit follows it.
                    ridge = min(_JUDGE_RIDGE + judge_error * source.surprise, _MAX_RIDGE)
            order.append(at)
            ridges.append(ridge)
            self._sources.append(source)
            self._labels.append(label)
            if len(order) == NEAREST_EXAMPLES:
                break
        return vectors.take(order, axis=0), cosines.take(order), ridges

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

    def _lead(self, curated_id: str, kept: list[int]) -> float:
        is_all = len(kept) == len(self._labels)
        return lead(self._scores if is_all else self._kernel.scores(self._labels, kept), curated_id)

    def margin(self, curated_id: str) -> float:
        """The entry's lead over its best rival, which may be "no answer"."""
        if curated_id not in self._margins:
            stands = None in self._scores and self._labels.count(curated_id) > 1
            kept = self._about(curated_id) if stands else [*range(len(self._labels))]
            self._margins[curated_id] = self._lead(curated_id, kept)
        return self._margins[curated_id]

    def _new_words(self, curated_id: str) -> tuple[str, ...]:
        """The question's words that the entry's wordings lack: the first ones and the last."""
        listing = self._listing(curated_id)
        known = listing.words if listing else ()
        words = [at for at in self._words if at not in known]
        del words[_WATCHED_WORDS // 2 : -_WATCHED_WORDS // 2]
        return tuple(words)

    @cached_property
    def _words(self) -> list[str]:
        return list(dict.fromkeys(words_of(self._asked.question)))

    def doubt(self, curated_id: str) -> float:
        """The part of `wrong` that comes from recent rejections of this entry, or these words."""
        return self._reliability.doubt(curated_id, self._new_words(curated_id))

    def wrong(self, curated_id: str) -> float:
        """The chance that this entry does not answer the question."""
        usual = self._odds.wrong[bin_of(self.margin(curated_id))]
        return usual + (1 - usual) * self.doubt(curated_id)

    def _is_held(self, curated_id: str) -> bool:
        """Whether recent rejections alone would keep the entry from being served."""
        return self.doubt(curated_id) > max(self.limit, 0.05)

    def forecast(self, curated_id: str, chance: float = 1.0, origin: str = "") -> Forecast:
        margin, odds = self.margin(curated_id), self._odds
        right = (1 - odds.wrong[bin_of(margin)]) * (1 - odds.judge_error)
        numbers = round(margin, 3), round(1 - right, 3), chance
        held, words = self._is_held(curated_id), self._new_words(curated_id)
        return Forecast(curated_id, *numbers, origin, held, words)

    def opposes(self, curated_id: str) -> bool:
        """Whether verdicts speak against a hit on this entry that rests on similarity alone."""
        label = self._answer(curated_id) or curated_id
        about = self._about(label)
        first = self._sources[about[0]] if about and self._labels[about[0]] == label else None
        if isinstance(first, str) and plain_form(first) == plain_form(self._asked.question):
            return False
        if self._is_held(label):
            return True
        # Wordings alone never overrule a threshold, nor do verdicts that are further than they are.
        against = (self._sources[at] for at in about if self._labels[at] != label)
        if isinstance(first, str) or all(isinstance(source, str) for source in against):
            return False
        return self._lead(label, about) < _OPPOSED_MARGIN

    def contradicts(self, curated_id: str) -> bool:
        """Whether the evidence is so strongly against this approval that a person should see it."""
        label = self._answer(curated_id) or curated_id
        about = self._about(label)
        labels = [self._labels[at] for at in about]
        # One or two examples may be errors themselves.
        has_rival = any(labels.count(other) > 2 for other in {*labels} - {label})
        return has_rival and self._lead(label, about) <= _CONTRADICTED_MARGIN

    def _wordings(self, curated_id: str) -> tuple[str, ...]:
        """The entry's nearest wordings and approved questions, but never another tenant's."""
        texts = (
            source if isinstance(source, str) else source.question
            for source, label in zip(self._sources, self._labels, strict=True)
            if label == curated_id and (isinstance(source, str) or self._is_own(source, curated_id))
        )
        return tuple(filter(None, texts))[:_WORDINGS]

    def _is_own(self, approval: Example, curated_id: str) -> bool:
        is_translated = approval.match != curated_id and self._is_foreign(approval.match or "")
        return approval.tenant == self._asked.tenant and not is_translated

    def _stands_alone(self, curated_id: str) -> bool:
        """Whether the entry's nearest approval said so."""
        for source, label in zip(self._sources, self._labels, strict=True):
            if label != curated_id or isinstance(source, str):
                continue
            # People are not asked, so their silence is no denial.
            if source.stands_alone or not source.by_person:
                return source.stands_alone
        return False

    def predict(self, floor: float) -> "Prediction":
        """`floor` is the policy's grey floor."""
        best, in_reach = self.best, self.nearest_answered >= floor
        if best is None:
            return Prediction(promising=in_reach, in_reach=in_reach, assessment=self)
        wrong, likeliest = self.wrong(best), f"the likeliest entry, {best!r},"
        listing, similarity = None, 0.0
        wordings: tuple[str, ...] = ()
        reason = f"{likeliest} is wrong {wrong:.1%} of the time, and {self.limit:.1%} is allowed"
        if self.margin(best) <= 0:
            reason = "verdicts on similar questions found no curated answer"
        elif self._labels.count(best) < 2:
            reason = f"{likeliest} needs more phrasings or verdicts"
        elif wrong <= self.limit and (listing := self._listing(best)):
            similarity = min(float(self._cosines[self._labels.index(best)]), 1.0)
            # Every other example may be another tenant's.
            wordings = self._wordings(best) or (listing.entry.question,)
        promising = in_reach and (self.margin(best) > 0 or not self.contradicts(best))
        entry, stands_alone = listing.entry if listing else None, self._stands_alone(best)
        return Prediction(
            entry, similarity, wordings, reason, stands_alone, promising, in_reach, self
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


@dataclass(frozen=True, slots=True)
class Prediction:
    """What the learner makes of a question.

    entry: the entry that it is confident enough to serve.
    similarity: of the question to the nearest known wording of that entry.
    wordings: a few of those, nearest first, for the guard to compare the question with.
    reason: why it is confident or is not, in plain words.
    stands_alone: verdicts predict that the likeliest entry is right whatever was said before.
    promising: an approval would be served, so the verdict is worth a race.
    in_reach: a wording or an approved question is at least as similar as the grey floor.
    """

    entry: Curated | None = None
    similarity: float = 0.0
    wordings: tuple[str, ...] = ()
    reason: str = "no wording or verdict is near enough to learn from"
    stands_alone: bool = False
    promising: bool = True
    in_reach: bool = True
    assessment: Assessment | None = field(default=None, repr=False, compare=False)

    def opposes(self, curated_id: str) -> bool:
        """Whether verdicts speak against a hit on this entry that rests on similarity alone."""
        return self.assessment is not None and self.assessment.opposes(curated_id)
