"""Curated questions that are nearly the same, with different answers for the same people."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from krites_core.audiences import as_audience, labels
from krites_core.curation.neighbours import near_pairs
from krites_core.storage.records import wordings
from krites_core.text import plain_form
from krites_core.types import Curated, Vector

NEAR_IDENTICAL = 0.9
_MAX_READERSHIPS = 32

Readership = tuple[tuple[str, str], ...]
_Wording = tuple[Curated, str]


@dataclass(frozen=True, slots=True)
class Conflict:
    """Two entries' ids, and the wording of each that is near the other's."""

    ids: tuple[str, str]
    questions: tuple[str, str]
    similarity: float


def readerships(entry: Curated) -> list[Readership]:
    """Every combination of one value for each key of an entry's audience. A draft has none.

    Two entries conflict only if they share one. An entry that names more keys is meant to win.
    """
    choices = [
        [(k, v) for v in values] for k, values in as_audience(labels(entry.audience)).items()
    ]
    return list(
        itertools.islice(itertools.product(*choices), 0 if entry.draft else _MAX_READERSHIPS)
    )


def overlap(one: Curated, other: Curated) -> bool:
    """Whether there is a time within the dates of both."""
    return max(one.starts_at, other.starts_at) < min(one.ends_at, other.ends_at)


def shared_wordings(one: Curated, other: Curated) -> list[str]:
    """The wordings for which two entries would give the same people different answers."""
    differ = one.id != other.id and one.answer.strip() != other.answer.strip()
    if not (differ and overlap(one, other) and {*readerships(one)} & {*readerships(other)}):
        return []
    theirs = wordings(other)
    return [text for key, text in wordings(one).items() if key in theirs]


def find_conflicts(
    entries: Iterable[Curated], vectors: Mapping[str, Vector], among: Container[str]
) -> list[Conflict]:
    """Pairs of near-identical wordings that have different answers, nearest first.

    One entry of each pair is in `among`. `vectors` is by wording key, and a wording with no vector
    is compared as text, ignoring case.
    """
    rivals: defaultdict[Readership, list[Curated]] = defaultdict(list)
    for entry in entries:
        for readers in readerships(entry):
            rivals[readers].append(entry)
    pairs = [pair for each in rivals.values() if len(each) > 1 for pair in _near(each, vectors)]
    found: dict[tuple[str, str], Conflict] = {}
    for dot, (one, asked), (other, also) in sorted(pairs, key=lambda pair: -pair[0]):
        ids = one.id, other.id
        if overlap(one, other) and (one.id in among or other.id in among):
            found.setdefault(ids, Conflict(ids, (asked, also), round(dot, 4)))
    return list(found.values())


def _near(
    entries: Sequence[Curated], vectors: Mapping[str, Vector]
) -> Iterator[tuple[float, _Wording, _Wording]]:
    answers: dict[str, int] = {}
    first: dict[str, tuple[int, _Wording]] = {}
    rows, kinds, embedded = [], [], []
    for entry in entries:
        kind = answers.setdefault(entry.answer.strip(), len(answers))
        for key, text in wordings(entry).items():
            if key in vectors:
                rows.append(vectors[key])
                kinds.append(kind)
                embedded.append((entry, text))
                continue
            earlier_kind, earlier = first.setdefault(plain_form(text), (kind, (entry, text)))
            if earlier_kind != kind:
                yield 1.0, earlier, (entry, text)
    # The nearest wording may be the same question for other dates, so look at a few more.
    count = 4 if any(entry.valid_from or entry.valid_until for entry in entries) else 1
    near = near_pairs(np.array(rows, np.float32), count, NEAR_IDENTICAL, np.array(kinds, np.intp))
    for dot, one, other in zip(*near, strict=True):
        yield float(dot), embedded[one], embedded[other]
