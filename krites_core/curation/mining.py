"""Proposals for the static tier: the fewest groups of questions that cover a share of requests."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from krites_core.curation import names
from krites_core.curation.catalog import Progress
from krites_core.curation.files.writing import write_rows
from krites_core.curation.grouping import group
from krites_core.curation.logs import LoggedQuestion
from krites_core.errors import ConfigError
from krites_core.language.guard import doubt
from krites_core.policy import Policy
from krites_core.search.embedders import as_embedder
from krites_core.search.embedding import Embedding
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.storage.records import Neighbour, wordings
from krites_core.storage.store import Store
from krites_core.text import MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw, has_words, normalise
from krites_core.types import Curated, Embedder, Vector

SHARE = 0.6
SIMILARITY = 0.7

# An accepted phrasing is served without a judge, so no more are offered than a person will read.
_PHRASINGS = 5
_NEIGHBOURS = 5
_BATCH = 1_024
_SHOWN_CHARS = 500
_POLICY = Policy()

Nearest = Callable[[Vector], list[Neighbour]]
"""The curated entries nearest to a question, nearest first."""


class Logged(Protocol):
    """A row of `read_log` or of `Krites.traffic`. It counts `asks` times, if it has that."""

    @property
    def question(self) -> str: ...
    @property
    def answer(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Proposal:
    """A group of questions that one entry might answer. It is not curated until it is accepted.

    `count` is of requests. `members` holds every distinct question, the most typical first, and
    `draft` is an answer that the log gave to one of them, or "". `nearest` is the curated entry
    nearest to its question, at cosine `similarity`: the group may be phrasings of that entry.
    """

    count: int
    members: tuple[str, ...]
    draft: str
    nearest: Curated | None = None
    similarity: float = 0.0

    @property
    def question(self) -> str:
        return self.members[0]

    @property
    def phrasings(self) -> tuple[str, ...]:
        return self.members[1 : 1 + _PHRASINGS]


@dataclass(frozen=True, slots=True)
class Mined:
    """Proposals, largest first, and counts of requests.

    `covered` are in the proposals, `already_curated` in groups that curated entries answer, and
    `unreadable` could be grouped only with their exact repeats. `wordless` held nothing to match,
    as in "??" or a phone number, and are not among the `requests`.
    """

    proposals: list[Proposal]
    requests: int
    covered: int
    already_curated: int
    unreadable: int
    wordless: int = 0


@dataclass(frozen=True, slots=True)
class Goal:
    """How to group, and when to stop proposing."""

    share: float
    similarity: float
    limit: int | None

    def __post_init__(self) -> None:
        for name, value in (("share", self.share), ("similarity", self.similarity)):
            if not 0 < value <= 1:
                raise ConfigError(f"{name}={value!r} is out of range; use above 0, up to 1")
        if self.limit is not None and self.limit < 1:
            raise ConfigError(f"limit={self.limit!r} is out of range; use 1 or more, or None")


@dataclass(slots=True)
class _Distinct:
    question: str
    asks: int = 0
    answers: dict[str, int] = field(default_factory=dict)
    vector: Vector | None = None


class Tallies:
    """Distinct questions, with their asks and answers. Empty or overlong text is left out."""

    def __init__(self) -> None:
        self.by_question: dict[str, _Distinct] = {}
        self.wordless = 0

    def add(self, question: str, answer: str | None, asks: int, vector: Vector | None) -> None:
        if flaw(question, MAX_QUESTION_CHARS):
            return
        if not has_words(question):
            self.wordless += asks
            return
        question = normalise(question)
        tally = self.by_question.setdefault(question, _Distinct(question, vector=vector))
        tally.asks += asks
        if answer and not flaw(answer, MAX_ANSWER_CHARS):
            tally.answers[answer] = tally.answers.get(answer, 0) + asks


def mine(
    log: Iterable[str | Logged],
    *,
    share: float = SHARE,
    similarity: float = SIMILARITY,
    limit: int | None = None,
    curated: Iterable[Curated] = (),
    embedder: Embedder | Any = None,
    progress: Progress | None = None,
) -> Mined:
    """Group questions, and propose the largest groups until they cover `share` of the requests.

    `log` is questions, `read_log(...)` or `Krites.traffic()`. Groups join while their mean cosine
    is `similarity` or more. One counts as covered, and is not proposed, if it holds a question of
    `curated` or the default policy would answer its first from there. `limit` caps the proposals.
    It changes no store, and blocks while it embeds.
    """
    if isinstance(log, str | os.PathLike):
        raise ConfigError("mine takes questions, not a file's name; pass read_log(path)")
    goal, tallies = Goal(share, similarity, limit), Tallies()
    for item in log:
        asked = LoggedQuestion(item) if isinstance(item, str) else item
        tallies.add(asked.question, asked.answer, getattr(asked, "asks", 1), None)
    embedding = Embedding(as_embedder(embedder))
    current = (entry for entry in curated if time.time() < entry.ends_at)
    known = {text: entry for entry in current for text in wordings(entry).values()}
    return _propose(tallies, embedding, known.keys(), _index(known, embedding), goal, progress)


def mine_store(
    store: Store, embedding: Embedding, now: float, goal: Goal, progress: Progress | None
) -> Mined:
    """Proposals from the questions that a model answered, or that still wait for a verdict."""
    tallies, promoted, answered = Tallies(), set(), set()
    for entry in store.all_entries(now):
        asked = entry.asked
        if entry.curated_id is None:
            tallies.add(asked.question, entry.answer, entry.asks, asked.vector)
            answered.add((asked.tenant, asked.question))
        else:
            promoted.add(asked.question)
    for case in store.all_queued():
        asked = case.asked
        missed = case.why == "near miss" and case.audits is None
        if missed and (asked.tenant, asked.question) not in answered:
            tallies.add(asked.question, None, case.asks, asked.vector)
    for question in promoted:
        tallies.by_question.pop(question, None)
    current = (entry for entry in store.all_curated() if now < entry.ends_at)
    known = {text for entry in current for text in wordings(entry).values()}

    def nearest(vector: Vector) -> list[Neighbour]:
        found = store.nearest_curated(vector, _NEIGHBOURS)
        return [near for near in found if now < near.entry.ends_at]

    return _propose(tallies, embedding, known, nearest, goal, progress)


def _propose(
    tallies: Tallies,
    embedding: Embedding,
    known: Set[str],
    nearest: Nearest,
    goal: Goal,
    progress: Progress | None,
) -> Mined:
    """Group the questions, and propose the largest groups that curated entries do not answer."""
    asked = list(tallies.by_question.values())
    readable, vectors, unreadable = _embed(asked, embedding, progress)
    groups: list[tuple[list[_Distinct], Vector | None]] = []
    for rows in group(vectors, goal.similarity):
        rows = _typical_first(rows, readable, vectors)
        groups.append(([readable[row] for row in rows], vectors[rows[0]]))
    groups += (([tally], None) for tally in unreadable)
    fresh: list[tuple[list[_Distinct], list[Neighbour]]] = []
    for members, vector in sorted(groups, key=lambda each: -_asks(each[0])):
        near = [] if vector is None else nearest(vector)
        if not _answered(members, near, known):
            fresh.append((members, near))
    requests = _asks(asked)
    already = requests - sum(_asks(members) for members, _ in fresh)
    proposals: list[Proposal] = []
    covered = 0
    for members, near in fresh[: goal.limit]:
        if (already + covered) / requests >= goal.share:
            break
        proposals.append(_proposal(members, near))
        covered += proposals[-1].count
    return Mined(proposals, requests, covered, already, _asks(unreadable), tallies.wordless)


def _answered(members: list[_Distinct], neighbours: list[Neighbour], known: Set[str]) -> bool:
    """Whether a group holds a curated wording, or its first question would be served as similar."""
    similar = (near for near in neighbours if near.similarity >= _POLICY.static_threshold)
    return any(tally.question in known for tally in members) or any(
        not doubt(members[0].question, near.wording) for near in similar
    )


def purity(proposals: Iterable[Proposal], log: Iterable[LoggedQuestion]) -> float | None:
    """Of the labelled requests in the proposals, the share of their group's commonest class."""
    groups = {text: at for at, proposal in enumerate(proposals) for text in proposal.members}
    classes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for asked in log:
        if asked.label is not None and (at := groups.get(normalise(asked.question))) is not None:
            classes[at][asked.label] += 1
    labelled = sum(counts.total() for counts in classes.values())
    return sum(max(counts.values()) for counts in classes.values()) / labelled if labelled else None


def as_record(proposal: Proposal) -> dict[str, Any]:
    record = {
        "count": proposal.count,
        "question": proposal.question,
        names.DRAFT: proposal.draft,
        "phrasings": list(proposal.phrasings),
    }
    if near := proposal.nearest:
        record |= {
            "nearest_question": near.question,
            "nearest_answer": near.answer[:_SHOWN_CHARS],
            "nearest_similarity": f"{proposal.similarity:.2f}",
            "nearest_id": near.id,
        }
    return record


def write_proposals(path: str | os.PathLike[str], proposals: Iterable[Proposal]) -> None:
    """Write a file for a person to edit. `read_faq` takes only the rows they mark as accepted."""
    rows = [{names.ACCEPT: "no", **as_record(each)} for each in proposals]
    header = [names.ACCEPT, "count", "question", names.DRAFT, "phrasings"]
    write_rows(path, max([header, *map(list, rows)], key=len), rows)


def _embed(
    tallies: list[_Distinct], embedding: Embedding, progress: Progress | None
) -> tuple[list[_Distinct], Vector, list[_Distinct]]:
    readable: list[_Distinct] = []
    unreadable: list[_Distinct] = []
    vectors: Vector = np.empty((0, 0), np.float32)
    for start in range(0, len(tallies), _BATCH):
        batch = tallies[start : start + _BATCH]
        new = iter(embedding.of_many([tally.question for tally in batch if tally.vector is None]))
        for tally in batch:
            vector = next(new) if tally.vector is None else tally.vector
            if vector is None:
                unreadable.append(tally)
                continue
            if not readable:
                vectors = np.empty((len(tallies), len(vector)), np.float32)
            vectors[len(readable)] = vector
            readable.append(tally)
        if progress:
            progress(start + len(batch), len(tallies))
    return readable, vectors[: len(readable)], unreadable


def _index(known: Mapping[str, Curated], embedding: Embedding) -> Nearest:
    """A search over curated wordings that are in no store."""
    index = MemoryIndex()
    readable, vectors, _ = _embed([_Distinct(text) for text in sorted(known)], embedding, None)
    if readable:
        index.add("", range(len(readable)), vectors)

    def nearest(vector: Vector) -> list[Neighbour]:
        found = index.search("", vector, -1.0, _POLICY.shortlist)
        texts = ((readable[at].question, similarity) for at, similarity in found)
        return [Neighbour(known[text], text, similarity) for text, similarity in texts]

    return nearest


def _typical_first(rows: list[int], tallies: list[_Distinct], vectors: Vector) -> list[int]:
    """The most asked first, and among equals the nearest to the middle of the group."""
    members = vectors[rows]
    nearness = dict(zip(rows, (members @ members.sum(axis=0)).tolist(), strict=True))
    return sorted(rows, key=lambda row: (-tallies[row].asks, -nearness[row]))


def _proposal(members: Sequence[_Distinct], neighbours: Sequence[Neighbour]) -> Proposal:
    answers: Counter[str] = Counter()
    for tally in members:
        answers.update(tally.answers)
    draft = max(answers, key=answers.__getitem__, default="")
    near = (neighbours[0].entry, neighbours[0].similarity) if neighbours else (None, 0.0)
    return Proposal(_asks(members), tuple(tally.question for tally in members), draft, *near)


def _asks(tallies: Iterable[_Distinct]) -> int:
    return sum(tally.asks for tally in tallies)
