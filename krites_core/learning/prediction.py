"""What the learner makes of one question: the entry to serve, if any, and why."""

import math
from dataclasses import dataclass, field

from krites_core.learning.evidence import AUDIT_LEVEL, HOLD_LEVEL, Evidence
from krites_core.learning.forecast import Forecast, words_of
from krites_core.learning.kernel import lead
from krites_core.learning.neighbourhood import ENOUGH_EXAMPLES, Neighbourhood
from krites_core.storage.records import Asked
from krites_core.types import Curated

# Below this the judge would almost surely find no answer.
_HOPELESS_MARGIN = -0.15
_DISPUTED_MARGIN = 0.2
_CONTRADICTED_MARGIN = -0.5
_WORDINGS, _WATCHED_WORDS = 8, 24


class Assessment:
    """Judges any entry as an answer to one question, by its neighbourhood and the evidence."""

    def __init__(
        self, asked: Asked, around: Neighbourhood, evidence: Evidence, similarity: float
    ) -> None:
        """`similarity` is that of the nearest wording."""
        self.around = around
        answered = (around.cosines[at] for at, label in enumerate(around.labels) if label)
        self.nearest_answered = max(similarity, float(next(answered, -1.0)))
        self.best = next(iter(around.ranking), None)
        self._asked, self.evidence = asked, evidence
        self._new_words: dict[str, tuple[str, ...]] = {}

    def new_words(self, curated_id: str) -> tuple[str, ...]:
        """The question's words that the entry's wordings lack: the first ones and the last."""
        if curated_id not in self._new_words:
            listing = self.around.listing(curated_id)
            known = listing.words if listing else ()
            words = [at for at in dict.fromkeys(words_of(self._asked.question)) if at not in known]
            del words[_WATCHED_WORDS // 2 : -_WATCHED_WORDS // 2]
            self._new_words[curated_id] = tuple(words)
        return self._new_words[curated_id]

    def hold(self, curated_id: str) -> str | None:
        """Why recent rejections keep this entry from this question, or None."""
        if self.evidence.entry_alarm(curated_id) >= HOLD_LEVEL:
            return f"the likeliest entry, {curated_id!r}, is on hold after recent rejections"
        alarms = self.evidence.word_alarms(self.new_words(curated_id))
        if alarms and alarms[0][0] >= HOLD_LEVEL:
            return "questions that are worded like this one have been rejected lately"
        return None

    def is_suspect(self, curated_id: str) -> bool:
        """Whether a recent rejection of this entry, or of these words, may be the first of many."""
        # One word in common with one rejected question is nearly always chance.
        by_words = sum(at for at, _ in self.evidence.word_alarms(self.new_words(curated_id))[:2])
        return max(self.evidence.entry_alarm(curated_id), by_words / 1.5) >= AUDIT_LEVEL

    def forecast(self, curated_id: str, chance: float = 1.0, origin: str = "") -> Forecast:
        margin = self.around.margin(curated_id)
        numbers = round(margin, 3), round(self.evidence.disagreement(margin), 3), chance
        held = self.hold(curated_id) is not None
        return Forecast(curated_id, *numbers, origin, held, self.new_words(curated_id))

    def opposes(self, curated_id: str) -> bool:
        around = self.around
        label = around.answering(curated_id) or curated_id
        if self.hold(label):
            return True
        if around.margin(label) >= _DISPUTED_MARGIN:
            return False
        # Wordings alone never overrule a threshold: that takes a verdict against the entry.
        against = (at for at in around.about(label) if around.labels[at] != label)
        if all(isinstance(around.sources[at], str) for at in against):
            return False
        return lead(around.scores_about(label), label) < _DISPUTED_MARGIN

    def contradicts(self, curated_id: str) -> bool:
        """Whether the evidence is so strongly against this approval that a person should see it."""
        label = self.around.answering(curated_id) or curated_id
        scores = self.around.scores_about(label)
        if lead(scores, label) > _CONTRADICTED_MARGIN:
            return False
        rival = max(scores, key=scores.__getitem__)
        labels = [self.around.labels[at] for at in self.around.about(label)]
        return labels.count(rival) >= ENOUGH_EXAMPLES

    def doubt(self, curated_id: str, needed: float) -> str | None:
        """Why the entry may not be served, or None."""
        margin = self.around.margin(curated_id)
        if self.around.labels.count(curated_id) < 2:
            return f"the likeliest entry, {curated_id!r}, needs more phrasings or verdicts"
        if needed == math.inf:
            return "the phrasings and verdicts so far do not show that predictions are safe"
        if margin <= 0:
            return "verdicts on similar questions found no curated answer"
        if margin < needed:
            return (
                f"the likeliest entry, {curated_id!r}, leads by {margin:.2f} and needs {needed:.2f}"
            )
        return self.hold(curated_id)

    def wordings(self, curated_id: str) -> tuple[str, ...]:
        """The entry's nearest wordings and approved questions, but never another tenant's."""
        texts = (
            source if isinstance(source, str) else source.question
            for source, label in zip(self.around.sources, self.around.labels, strict=True)
            if label == curated_id
            and (isinstance(source, str) or source.tenant == self._asked.tenant)
        )
        return tuple(filter(None, texts))[:_WORDINGS]

    def stands_alone(self, curated_id: str) -> bool:
        """Whether the entry's nearest approval said so."""
        for source, label in zip(self.around.sources, self.around.labels, strict=True):
            if label != curated_id or isinstance(source, str):
                continue
            # People are not asked, so their silence is no denial.
            if source.stands_alone or not source.by_person:
                return source.stands_alone
        return False


@dataclass(frozen=True, slots=True)
class Prediction:
    """What the learner makes of a question.

    entry: the entry that it is confident enough to serve.
    similarity: of the question to the nearest known wording of that entry.
    wordings: a few of those, nearest first, for the guard to compare the question with.
    reason: why it is confident or is not, in plain words.
    stands_alone: verdicts predict that the likeliest entry is right whatever was said before.
    promising: the judge may well approve an entry, so that its verdict is worth waiting for.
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


def predict(assessment: Assessment, needed: float, floor: float) -> Prediction:
    """`needed` is the margin from which an entry may be served, and `floor` the grey floor."""
    best, around = assessment.best, assessment.around
    in_reach = max(assessment.nearest_answered, 0.0) >= floor
    if best is None:
        return Prediction(promising=not around.labels, in_reach=in_reach, assessment=assessment)
    margin, doubt = around.margin(best), assessment.doubt(best, needed)
    listing = None if doubt else around.listing(best)
    return Prediction(
        listing.entry if listing else None,
        min(float(around.cosines[around.labels.index(best)]), 1.0),
        assessment.wordings(best) if listing else (),
        doubt or f"entry {best!r} leads by {margin:.2f} and needs {needed:.2f}",
        assessment.stands_alone(best),
        in_reach and margin > _HOPELESS_MARGIN,
        in_reach,
        assessment,
    )
