"""Learns, from verdicts on prompts that open alike, which of them curated answers suit.

The approved prompts give a template: sentences that are fixed, values in them that vary, and gaps
between them where whole sentences vary. A prompt is suited when it fits the template and the
verdicts on all that fit are clearly in favour. Verdicts are counted by distinct question, since a
judge that errs on a question errs on it every time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import islice
from typing import NamedTuple

from krites_core.language.passages import Habit
from krites_core.language.sentences import Cue, Sentence

# Approvals less rejections that settle a prompt. A judge that errs 5% of the time gets there for
# a wrong one about once in 7,000 tries.
_ENOUGH = 3
# The different contents that show a value or a gap to vary.
_VARIED = 3
_FIXED_SHARE = 0.6
# More causes than this could explain away any run of rejections.
_MOST_CAUSES = 3
# With this many approved sentences that drift, an app does not keep its passages on separate lines.
_DRIFTING = 8
_START = 0


class Fit(IntEnum):
    NO = auto()
    ON_TRIAL = auto()  # suited, but with a part that verdicts have yet to clear
    YES = auto()


class Sample(NamedTuple):
    """One verdict on whether a curated answer suits a prompt."""

    sentences: tuple[Sentence, ...]
    question: int
    entry: str
    approved: bool


class _Parts(NamedTuple):
    """A prompt as one template sees it."""

    keys: dict[int, Sentence]  # each sentence, by its frame and the values that do not vary
    features: set[Hashable]  # what a rejection can be blamed on: keys, and values that do vary
    gaps: dict[int, list[tuple[int, Sentence]]]  # what follows each fixed sentence


@dataclass(frozen=True, slots=True)
class _Gap:
    """What the approved prompts hold between two fixed sentences."""

    most_sentences: int
    most_lines: int
    has_advice: bool

    def has_room(self, content: Sequence[tuple[int, Sentence]]) -> bool:
        return len(content) <= self.most_sentences and _lines(content) <= self.most_lines


class Template:
    """Built once from samples, oldest first, and then only read."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        approved = [sample for sample in samples if sample.approved]
        self._varying = _varying_values(approved)
        self._fixed: dict[int, Cue] = {}
        keyed = [(sample, self._parts(sample.sentences).keys) for sample in samples]
        self._leads = _leads(keyed)
        self._fixed = _fixed_sentences(keyed)
        read = [(sample, self._parts(sample.sentences)) for sample in samples]
        self._gaps = _open_gaps([parts for sample, parts in read if sample.approved])

        relevant = [(sample, parts) for sample, parts in read if not self._is_another(parts)]
        self._causes, relevant = _causes(relevant)
        leads = _leads((sample, parts.features) for sample, parts in relevant)
        self._doubted = {feature for feature, lead in leads.items() if lead < 0}
        self._undecided = {feature for feature, lead in leads.items() if lead <= 0}
        self._settled = _is_in_favour([sample for sample, _ in relevant])
        self.leans_in_favour = _lead([sample for sample, _ in relevant]) > 0
        self._approved = {sentence.frame for sample in approved for sentence in sample.sentences}
        self._refused = _refused(samples)

    def fit(self, sentences: Sequence[Sentence], habit: Callable[[int], Habit]) -> Fit:
        """`habit` says of a sentence's frame how it has turned up in requests."""
        if not self._settled:
            return Fit.NO
        parts = self._parts(sentences)
        if not (
            self._fixed.keys() <= parts.keys.keys()
            and self._causes.isdisjoint(parts.features)
            and not self._is_another(parts)
            and all(self._fits_gap(anchor, content) for anchor, content in parts.gaps.items())
        ):
            return Fit.NO
        fits = [
            self._fit_in_gap(key, sentence, habit, alone=len(content) == 1)
            for content in parts.gaps.values()
            for key, sentence in content
        ]
        return min([*fits, Fit.ON_TRIAL if self._doubted & parts.features else Fit.YES])

    def refuses(self, sentences: Sequence[Sentence]) -> bool:
        """Whether prompts like this one are clearly unsuitable, not just unproven."""
        shared = self._refused.get(_instructions(sentences))
        return shared is not None and shared <= _marks(sentences)

    def _parts(self, sentences: Sequence[Sentence]) -> _Parts:
        parts = _Parts({}, set(), {})
        anchor = _START
        for sentence in sentences:
            key = sentence.frame
            for at, value in enumerate(sentence.values):
                if (sentence.frame, at) in self._varying:
                    parts.features.add((sentence.frame, value))
                else:
                    key = hash((key, value))
            parts.keys[key] = sentence
            if key in self._fixed:
                anchor = key
            else:
                parts.features.add(key)
                parts.gaps.setdefault(anchor, []).append((key, sentence))
        return parts

    def _is_another(self, parts: _Parts) -> bool:
        """Whether a prompt's own sentences differ, so that its verdicts say nothing of this one."""
        if any(cue and key not in parts.keys for key, cue in self._fixed.items()):
            return True
        return any(
            self._leads[key] < _ENOUGH and (sentence.cue == Cue.STRONG or anchor not in self._gaps)
            for anchor, content in parts.gaps.items()
            for key, sentence in content
        )

    def _fits_gap(self, anchor: int, content: list[tuple[int, Sentence]]) -> bool:
        new = [(key, sentence) for key, sentence in content if self._leads[key] < _ENOUGH]
        if not new:
            return True
        gap = self._gaps[anchor]
        harmless = Cue.ADVICE if gap.has_advice else Cue.NONE
        return gap.has_room(content) and all(
            sentence.cue <= harmless or self._leads[key] > 0 for key, sentence in new
        )

    def _fit_in_gap(
        self, key: int, sentence: Sentence, habit: Callable[[int], Habit], *, alone: bool
    ) -> Fit:
        """Words cannot show that a sentence sets no task, so it is trusted unjudged only once."""
        lead = self._leads[key]
        if lead >= _ENOUGH:
            return Fit.YES
        seen = habit(sentence.frame)
        if seen.drifts and self._keeps_passages_whole(habit):
            return Fit.ON_TRIAL if lead > 1 else Fit.NO
        added = seen.added and not alone
        if not seen.approved and (added or key in self._doubted):
            return Fit.NO
        if added and key in self._undecided:
            return Fit.NO
        needs_a_verdict = (added and lead == 1) or (lead < 1 and seen.recurs and not seen.approved)
        return Fit.ON_TRIAL if needs_a_verdict or sentence.cue == Cue.ORDER else Fit.YES

    def _keeps_passages_whole(self, habit: Callable[[int], Habit]) -> bool:
        drifting = (frame for frame in self._approved if habit(frame).drifts)
        return len(list(islice(drifting, _DRIFTING))) < _DRIFTING


def _varying_values(approved: Sequence[Sample]) -> set[tuple[int, int]]:
    seen = defaultdict(set)
    for sentence in {sentence for sample in approved for sentence in sample.sentences}:
        for at, value in enumerate(sentence.values):
            seen[sentence.frame, at].add(value)
    return {place for place, values in seen.items() if len(values) >= _VARIED}


def _leads(samples: Iterable[tuple[Sample, Iterable[Hashable]]]) -> Counter[Hashable]:
    """For each feature, the questions approved less those rejected in prompts that have it."""
    leads: Counter[Hashable] = Counter()
    seen: dict[tuple[int, bool], set[Hashable]] = defaultdict(set)
    for sample, features in samples:
        seen[sample.question, sample.approved].update(features)
    for (_, approved), features in seen.items():
        (leads.update if approved else leads.subtract)(features)
    return leads


def _fixed_sentences(keyed: Sequence[tuple[Sample, dict[int, Sentence]]]) -> dict[int, Cue]:
    """Those that most approved prompts have, unless prompts without them are approved too."""
    approved = [keys for sample, keys in keyed if sample.approved]
    counts = Counter(key for keys in approved for key in keys)
    common = {
        key: sentence.cue
        for keys in approved
        for key, sentence in keys.items()
        if counts[key] >= _FIXED_SHARE * len(approved)
    }
    without = _leads((sample, common.keys() - keys.keys()) for sample, keys in keyed)
    return {key: cue for key, cue in common.items() if without[key] < (_ENOUGH if cue else 2)}


def _open_gaps(approved: Sequence[_Parts]) -> dict[int, _Gap]:
    gaps = {}
    for anchor in {anchor for parts in approved for anchor in parts.gaps}:
        contents = [parts.gaps[anchor] for parts in approved if anchor in parts.gaps]
        if len({frozenset(key for key, _ in content) for content in contents}) >= _VARIED:
            gaps[anchor] = _Gap(
                _room([len(content) for content in contents]),
                _room([_lines(content) for content in contents]),
                any(at.cue == Cue.ADVICE for content in contents for _, at in content),
            )
    return gaps


def _lines(content: Sequence[tuple[int, Sentence]]) -> int:
    return sum(sentence.opens_line for _, sentence in content)


def _room(sizes: Sequence[int]) -> int:
    """The largest size to expect: no more than was seen if it never varied."""
    return 2 * max(sizes) - min(sizes)


def _causes(
    read: list[tuple[Sample, _Parts]],
) -> tuple[set[Hashable], list[tuple[Sample, _Parts]]]:
    """The features that go with rejections again and again, and the samples that have none."""
    causes: set[Hashable] = set()
    for _ in range(_MOST_CAUSES):
        leads = _leads((sample, parts.features) for sample, parts in read)
        worst = min(leads, key=leads.__getitem__, default=None)
        if leads[worst] > -2:
            break
        causes.add(worst)
        read = [(sample, parts) for sample, parts in read if worst not in parts.features]
    return causes, read


def _is_in_favour(samples: Sequence[Sample]) -> bool:
    """Whether the verdicts are clearly in favour, and no one entry is rejected every time."""
    approved = {sample.entry for sample in samples if sample.approved}
    rejected = Counter(at.entry for at in _latest(samples) if at.entry not in approved)
    return _lead(samples) >= _ENOUGH and max(rejected.values(), default=0) < _ENOUGH


def _lead(samples: Sequence[Sample]) -> int:
    """Approvals less rejections, capped as it goes, so that old verdicts can be outvoted."""
    lead = 0
    for sample in _latest(samples):
        lead = max(-2 * _ENOUGH, min(2 * _ENOUGH, lead + (1 if sample.approved else -1)))
    return lead


def _latest(samples: Sequence[Sample]) -> list[Sample]:
    """The last verdict on each question, oldest first."""
    last = {sample.question: at for at, sample in enumerate(samples)}
    return [samples[at] for at in sorted(last.values())]


def _refused(samples: Sequence[Sample]) -> dict[frozenset[int], set[Hashable]]:
    """For each set of instructions that is clearly rejected, all that its prompts had in common."""
    groups = defaultdict(list)
    for sample in samples:
        groups[_instructions(sample.sentences)].append(sample)
    return {
        instructions: set.intersection(*(_marks(at.sentences) for at in group if not at.approved))
        for instructions, group in groups.items()
        if _lead(group) <= -_ENOUGH
    }


def _instructions(sentences: Sequence[Sentence]) -> frozenset[int]:
    return frozenset(sentence.frame for sentence in sentences if sentence.cue == Cue.STRONG)


def _marks(sentences: Sequence[Sentence]) -> set[Hashable]:
    return {at.frame for at in sentences} | {(at.frame, at.values) for at in sentences}
