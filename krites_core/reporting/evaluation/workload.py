"""A static tier and a stream of requests, made from a log."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from krites_core.curation.grouping import group
from krites_core.curation.logs import LoggedQuestion
from krites_core.errors import ConfigError
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.text import MAX_QUESTION_CHARS, flaw, normalise
from krites_core.types import Curated

NO_ANSWER = "(A correct answer to this question.)"
"""What a judge is shown where the log has no answer."""

_HISTORY_SHARE = 0.2
_COVERAGE = 0.6
_GROUP_SIMILARITY = 0.75


@dataclass(frozen=True)
class Workload:
    """`classes` has the class of each curated id, and is None if the log has no classes."""

    curated: Sequence[Curated]
    stream: Sequence[LoggedQuestion]
    classes: Mapping[str, str] | None


def class_of(request: LoggedQuestion) -> str:
    """A question without a class is in one of its own."""
    return f"\0{normalise(request.question)}" if request.label is None else request.label


def by_protocol(
    log: Sequence[LoggedQuestion], seed: int, embedder: Remembering, wordings: int = 1
) -> Workload:
    """The paper's split, after a shuffle.

    The first fifth is history. Its largest classes, enough to cover 60% of it, are curated by their
    shortest questions, with others as phrasings up to `wordings` in all. Groups of similar
    questions stand in if the log has no classes.
    """
    rows = list(log)
    random.Random(seed).shuffle(rows)
    cut = int(len(rows) * _HISTORY_SHARE)
    history = [row for row in rows[:cut] if not flaw(row.question, MAX_QUESTION_CHARS)]
    if not history:
        raise ConfigError("the log is too short to make a static tier from; pass curated entries")
    labelled = _is_labelled(log)
    groups = _classes(history) if labelled else _similar(history, embedder)
    curated: list[Curated] = []
    classes, covered = {}, 0
    for members in sorted(groups, key=len, reverse=True):
        if covered >= _COVERAGE * len(history):
            break
        covered += len(members)
        shortest = min(members, key=lambda row: len(row.question))
        others = [row.question for row in members if row is not shortest][: wordings - 1]
        answer = shortest.answer or NO_ANSWER
        curated.append(Curated(shortest.question, answer, str(len(curated)), phrasings=others))
        classes[curated[-1].id] = class_of(shortest)
    return Workload(curated, rows[cut:], classes if labelled else None)


def with_curated(log: Sequence[LoggedQuestion], curated: Sequence[Curated]) -> Workload:
    """The whole log in order. An entry's class is its id, or that of its question in the log."""
    if not _is_labelled(log):
        return Workload(curated, log, None)
    labels = {row.label for row in log}
    by_text = {normalise(row.question): class_of(row) for row in log}
    classes = {}
    for entry in curated:
        logged = (by_text.get(normalise(text)) for text in (entry.question, *entry.phrasings))
        if label := entry.id if entry.id in labels else next(filter(None, logged), None):
            classes[entry.id] = label
    if not classes:
        raise ConfigError(
            "no curated entry belongs to a class of the log; give each the class as its id, or"
            ' leave the classes unread with --class-column ""'
        )
    return Workload(curated, log, classes)


def _is_labelled(log: Sequence[LoggedQuestion]) -> bool:
    return any(row.label is not None for row in log)


def _classes(history: Sequence[LoggedQuestion]) -> Iterable[list[LoggedQuestion]]:
    members = defaultdict(list)
    for row in history:
        members[class_of(row)].append(row)
    return members.values()


def _similar(
    history: Sequence[LoggedQuestion], embedder: Remembering
) -> Iterable[list[LoggedQuestion]]:
    embedder.learn(row.question for row in history)
    readable = [row for row in history if embedder.can_read(row.question)]
    if not readable:
        return _classes(history)
    groups = group(embedder.embed([row.question for row in readable]), _GROUP_SIMILARITY)
    return [[readable[at] for at in rows] for rows in groups]
