"""Proposals for the static tier: the fewest groups of questions that cover a share of requests."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from krites_core import rules
from krites_core.curation import names
from krites_core.curation.catalog import Progress
from krites_core.curation.grouping import group
from krites_core.curation.logs import LoggedQuestion
from krites_core.embedders import as_embedder
from krites_core.errors import ConfigError
from krites_core.files.writing import write_rows
from krites_core.indexes.memory import MemoryIndex
from krites_core.policy import Policy
from krites_core.records import wordings
from krites_core.serving.embedding import Embedding
from krites_core.text import MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw, normalise
from krites_core.types import Curated, Embedder, Vector

if TYPE_CHECKING:
    from krites_core.cache import Traffic

SHARE = 0.6
SIMILARITY = 0.7

# An accepted phrasing is served without a judge, so no more are offered than a person will read.
_PHRASINGS = 5
_BATCH = 1_024


@dataclass(frozen=True, slots=True)
class Proposal:
    """A group of questions that one entry might answer. It is not curated until it is accepted.

    `count` is of requests. `members` holds every distinct question, the most typical first, and
    `draft` is an answer that the log gave to one of them, or "".
    """

    count: int
    members: tuple[str, ...]
    draft: str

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
    `unreadable` could be grouped only with their exact repeats.
    """

    proposals: list[Proposal]
    requests: int
    covered: int
    already_curated: int
    unreadable: int


@dataclass(slots=True)
class _Tally:
    question: str
    asks: int = 0
    answers: dict[str, int] = field(default_factory=dict)


def mine(
    log: "Iterable[str | LoggedQuestion | Traffic]",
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
    for name, value in (("share", share), ("similarity", similarity)):
        if not 0 < value <= 1:
            raise ConfigError(f"{name}={value!r} is out of range; use a number above 0, up to 1")
    if limit is not None and limit < 1:
        raise ConfigError(f"limit={limit!r} is out of range; use 1 or more, or None")
    tallies = _tally(log)
    embedding = Embedding(as_embedder(embedder))
    readable, vectors, unreadable = _embed(tallies, embedding, progress)
    ordered = [_typical_first(rows, readable, vectors) for rows in group(vectors, similarity)]
    known = {text for entry in curated for text in wordings(entry).values()}
    answers = _static_tier(sorted(known), embedding)
    groups = [
        [readable[row] for row in rows]
        for rows in ordered
        if not answers(readable[rows[0]].question, vectors[rows[0]])
    ]
    groups += ([tally] for tally in unreadable)
    fresh = [each for each in groups if known.isdisjoint(tally.question for tally in each)]
    requests = _asks(tallies)
    already = requests - sum(map(_asks, fresh))
    proposals: list[Proposal] = []
    covered = 0
    for members in sorted(fresh, key=_asks, reverse=True)[:limit]:
        if (already + covered) / requests >= share:
            break
        proposals.append(_propose(members))
        covered += proposals[-1].count
    return Mined(proposals, requests, covered, already, _asks(unreadable))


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
    return {
        "count": proposal.count,
        "question": proposal.question,
        names.DRAFT: proposal.draft,
        "phrasings": list(proposal.phrasings),
    }


def write_proposals(path: str | os.PathLike[str], proposals: Iterable[Proposal]) -> None:
    """Write a file for a person to edit. `read_faq` takes only the rows they mark as accepted."""
    header = [names.ACCEPT, "count", "question", names.DRAFT, "phrasings"]
    write_rows(path, header, [{names.ACCEPT: "no", **as_record(each)} for each in proposals])


def _tally(log: "Iterable[str | LoggedQuestion | Traffic]") -> list[_Tally]:
    """Text that could never be stored is left out."""
    tallies: dict[str, _Tally] = {}
    for item in log:
        asked = LoggedQuestion(item) if isinstance(item, str) else item
        if flaw(asked.question, MAX_QUESTION_CHARS):
            continue
        question, asks = normalise(asked.question), getattr(asked, "asks", 1)
        tally = tallies.setdefault(question, _Tally(question))
        tally.asks += asks
        if asked.answer and not flaw(asked.answer, MAX_ANSWER_CHARS):
            tally.answers[asked.answer] = tally.answers.get(asked.answer, 0) + asks
    return list(tallies.values())


def _embed(
    tallies: list[_Tally], embedding: Embedding, progress: Progress | None
) -> tuple[list[_Tally], Vector, list[_Tally]]:
    readable: list[_Tally] = []
    unreadable: list[_Tally] = []
    vectors: Vector = np.empty((0, 0), np.float32)
    for start in range(0, len(tallies), _BATCH):
        batch = tallies[start : start + _BATCH]
        embedded = embedding.of_many([tally.question for tally in batch])
        for tally, vector in zip(batch, embedded, strict=True):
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


def _static_tier(texts: list[str], embedding: Embedding) -> Callable[[str, Vector], bool]:
    """Says whether a static tier with these wordings would answer a question."""
    policy, index = Policy(), MemoryIndex()
    readable, vectors, _ = _embed([_Tally(text) for text in texts], embedding, None)
    if readable:
        index.add("", range(len(readable)), vectors)

    def answers(question: str, vector: Vector) -> bool:
        nearest = index.search("", vector, policy.static_threshold, policy.shortlist)
        stored = (readable[at].question for at, _ in nearest)
        return any(not rules.objection(policy, question, text, None, None) for text in stored)

    return answers


def _typical_first(rows: list[int], tallies: list[_Tally], vectors: Vector) -> list[int]:
    """The most asked first, and among equals the nearest to the middle of the group."""
    members = vectors[rows]
    nearness = dict(zip(rows, (members @ members.sum(axis=0)).tolist(), strict=True))
    return sorted(rows, key=lambda row: (-tallies[row].asks, -nearness[row]))


def _propose(members: Sequence[_Tally]) -> Proposal:
    answers: Counter[str] = Counter()
    for tally in members:
        answers.update(tally.answers)
    draft = max(answers, key=answers.__getitem__, default="")
    return Proposal(_asks(members), tuple(tally.question for tally in members), draft)


def _asks(tallies: Iterable[_Tally]) -> int:
    return sum(tally.asks for tally in tallies)
