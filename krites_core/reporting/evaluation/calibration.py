"""Recommends thresholds from a log, for one embedder and one error rate.

Each distinct question is paired with the nearest earlier one that the guard lets through, which
is the hit that a cache holding them all would give it. Exact repeats are left out: they hit under
any threshold. Both tiers compare two questions in this way, so the same pairs serve for both.
"""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from krites_core.curation.catalog import Progress
from krites_core.curation.logs import LoggedQuestion
from krites_core.curation.neighbours import near_pairs
from krites_core.errors import ConfigError, JudgeError, describe
from krites_core.language.guard import doubt
from krites_core.policy import Policy
from krites_core.reporting.evaluation.replay import MAX_FAILURES_IN_A_ROW
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import NO_ANSWER, Workload, class_of
from krites_core.text import normalise
from krites_core.types import Case, Curated, Judge

MAX_JUDGED_PAIRS = 2_000

_NEIGHBOURS = 4
_LOWEST_THRESHOLD = 0.7
# Of the hits that the error rate allows, how many to keep: the last few are the least safe. The
# static tier gives up more, since the judge wins back what it passes over.
_DYNAMIC_KEEPS, _STATIC_KEEPS = 0.95, 0.8
_FLOOR_KEEPS = 0.95
_CHUNK = 1_024
_Z = 1.2816  # 90%, one-sided


@dataclass(frozen=True)
class Step:
    """At one threshold: hits per distinct question, and the share of those that are wrong."""

    threshold: float
    hits: float
    wrong: float


@dataclass(frozen=True)
class Calibration:
    """A threshold of 1 means that none is shown to be safe. `grey_floor` needs classes."""

    static_threshold: float
    dynamic_threshold: float
    grey_floor: float | None
    pairs: int
    steps: list[Step]


@dataclass(frozen=True)
class _Pair:
    asked: LoggedQuestion
    stored: LoggedQuestion
    similarity: float


def calibrate(
    workload: Workload,
    embedder: Remembering,
    max_error: float,
    *,
    guard: bool = True,
    judge: Judge | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """`max_error` is a share of hits. A `judge` labels a sample of pairs in place of classes."""
    policy = Policy(max_error=max_error)
    if judge is None and workload.classes is None:
        raise ConfigError("the log has no classes; name their column, or pass --judge")
    distinct = {normalise(row.question): row for row in workload.stream}
    rows = [row for text, row in distinct.items() if embedder.can_read(text)]
    if not rows:
        raise ConfigError(f"embedder {embedder.id!r} can read no question of the log")
    pairs = everything = _pairs(rows, embedder, guard=guard)
    if judge and len(pairs) > MAX_JUDGED_PAIRS:
        pairs = random.Random(0).sample(pairs, MAX_JUDGED_PAIRS)
    pairs, verdicts = _labelled(pairs, judge, progress)
    # Rounded down to the thresholds on offer, so that the bound is tested at exactly those.
    similarities = np.array([_hundredths(pair.similarity) for pair in pairs])
    wrong = np.array(verdicts, bool)
    scale = len(everything) / max(len(pairs), 1) / len(rows)
    steps = [
        Step(
            cut, scale * int((similarities >= cut).sum()), float(wrong[similarities >= cut].mean())
        )
        for cut in np.unique(similarities).tolist()
    ]

    def threshold(keeps: float) -> float:
        loosest = loosest_cut(similarities, wrong, max_error)
        if loosest is None:
            return 1.0
        tighter = _keeping(similarities[similarities >= loosest].tolist(), keeps)
        # Fewer hits are less evidence, so the bound has to be shown again for the tighter cut.
        above = similarities >= tighter
        shown = loosest_cut(similarities[above], wrong[above], max_error)
        return loosest if shown is None else shown

    dynamic = threshold(_DYNAMIC_KEEPS)
    static = max(threshold(_STATIC_KEEPS), dynamic)
    floor = _floor(workload, rows, embedder, policy.shortlist)
    return Calibration(static, dynamic, floor, len(pairs), steps)


def loosest_cut(scores: ArrayLike, wrong: ArrayLike, max_error: float) -> float | None:
    """The lowest score from which Wilson's upper bound on the share wrong is within `max_error`."""
    columns = np.array([scores, wrong], float)
    score, error = columns[:, np.argsort(-columns[0])]
    total = np.arange(1, len(score) + 1)
    rate, slack = error.cumsum() / total, _Z**2 / total
    bound = (rate + slack / 2 + np.sqrt(slack * rate * (1 - rate) + slack**2 / 4)) / (1 + slack)
    # A cut cannot fall between equal scores.
    passing = (bound <= max_error) & (np.diff(score, append=-np.inf) < 0)
    return float(score[passing][-1]) if passing.any() else None


def _pairs(rows: Sequence[LoggedQuestion], embedder: Remembering, *, guard: bool) -> list[_Pair]:
    vectors = embedder.embed([row.question for row in rows])
    pairs: dict[int, _Pair] = {}
    near = (column.tolist() for column in near_pairs(vectors, _NEIGHBOURS, _LOWEST_THRESHOLD))
    for similarity, earlier, later in zip(*near, strict=True):
        asked, stored = rows[later], rows[earlier]
        if later not in pairs and not (guard and doubt(asked.question, stored.question)):
            pairs[later] = _Pair(asked, stored, similarity)
    return list(pairs.values())


def _labelled(
    pairs: list[_Pair], judge: Judge | None, progress: Progress | None
) -> tuple[list[_Pair], list[bool]]:
    """The pairs that got a verdict, and which are wrong. A failed call costs only its own pair."""
    kept, verdicts, failures = [], [], 0
    for done, pair in enumerate(pairs, 1):
        try:
            verdicts.append(_is_wrong(pair, judge))
            kept.append(pair)
            failures = 0
        except Exception as error:
            failures += 1
            if failures >= min(MAX_FAILURES_IN_A_ROW, len(pairs)):
                raise JudgeError(f"the judge keeps failing: {describe(error)}") from error
            if isinstance(error, JudgeError):
                if error.permanent:
                    raise
                time.sleep(error.retry_after_seconds or 0)
        if progress:
            progress(done, len(pairs))
    return kept, verdicts


def _is_wrong(pair: _Pair, judge: Judge | None) -> bool:
    if judge is None:
        return class_of(pair.asked) != class_of(pair.stored)
    candidate = Curated(pair.stored.question, pair.stored.answer or NO_ANSWER)
    return judge.judge(Case(pair.asked.question, [candidate])).match != candidate.id


def _floor(
    workload: Workload, rows: Sequence[LoggedQuestion], embedder: Remembering, shortlist: int
) -> float | None:
    """The highest floor that keeps most of the questions whose entry is on their shortlist."""
    classes = workload.classes or {}
    entries = [entry for entry in workload.curated if embedder.can_read(entry.question)]
    labels = np.array([classes.get(entry.id) for entry in entries], object)
    covered = set(classes.values())
    answerable = [row for row in rows if class_of(row) in covered]
    if not (entries and answerable):
        return None
    curated = embedder.embed([entry.question for entry in entries])
    reached = []
    for start in range(0, len(answerable), _CHUNK):
        chunk = answerable[start : start + _CHUNK]
        cosines = embedder.embed([row.question for row in chunk]) @ curated.T
        for row, own in zip(chunk, cosines, strict=True):
            if class_of(row) in labels[np.argsort(-own)[:shortlist]].tolist():
                reached.append(_hundredths(float(own.max())))
    return max(_keeping(reached, _FLOOR_KEEPS), 0.0) if reached else None


def _keeping(similarities: list[float], share: float) -> float:
    """The highest cut that keeps this share of them."""
    return sorted(similarities, reverse=True)[math.ceil(share * len(similarities)) - 1]


def _hundredths(similarity: float) -> float:
    return math.floor(round(100 * similarity, 4)) / 100
