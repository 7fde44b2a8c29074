"""What stores keep. All of it is plain data, and every time is in seconds since the epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from krites_core.text import digest, normalise
from krites_core.types import Curated, Origin, Usage, Vector

PERSON = "person"
"""The judge id of a verdict given in review."""


def topic(entry: Curated) -> str:
    """Changes when an entry's question does, after which nothing known about it holds."""
    return digest(normalise(entry.question))


def revision(entry: Curated) -> str:
    """Changes with any edit. Stores also keep it as the entry's checksum."""
    return digest(entry.question, entry.answer, *entry.phrasings)


def wordings(entry: Curated) -> dict[str, str]:
    """Each distinct way to ask an entry, by its exact key."""
    texts = map(normalise, (entry.question, *entry.phrasings))
    return {digest(text): text for text in texts}


@dataclass(frozen=True, slots=True)
class Keys:
    """Where one request's records are.

    A pointer, a verdict and a queued case share `case`, which leaves out the scope: whether a
    curated answer fits depends on the question and the system prompt, not on the model.
    """

    wording: str
    case: str
    generated: str
    pointer_partition: str
    generated_partition: str


@dataclass(frozen=True, slots=True)
class Asked:
    """A question as one tenant asked it. `vector` is None if it is only matched exactly."""

    key: str
    tenant: str
    question: str
    instructions: str = ""
    vector: Vector | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of the dynamic tier: a pointer if it has a `curated_id`, or else a generated answer."""

    asked: Asked
    partition: str
    expires_at: float | None
    answer: str = ""
    data: str = ""
    """JSON, or "" for none."""
    usage: Usage | None = None
    curated_id: str | None = None
    topic: str = ""
    """The curated entry's topic when the pointer was written."""
    asks: int = field(default=1, compare=False)

    @property
    def checksum(self) -> str:
        """Stores keep this, so that a cut-off or altered row is never served."""
        return digest(self.asked.question, self.answer, self.data, self.curated_id or "")


@dataclass(frozen=True, slots=True)
class QueuedCase:
    """A question that waits for a verdict. Its candidates are chosen when it is judged.

    Stores rank cases by `weight * asks / 4 ** attempts`, highest first. Failures lower the rank, so
    an outage spreads over the backlog instead of using up the attempts of its best cases.
    """

    asked: Asked
    weight: float
    queued_at: float
    replaces: str = ""
    """The key of the generated entry that a promotion removes."""
    audits: str | None = None
    """The curated id that learned serving gave, if this case checks it."""
    asks: int = 1
    attempts: int = 0


@dataclass(frozen=True, slots=True)
class Ruling:
    """A stored verdict.

    `marks` holds the match and every rejected entry, each with the mark it had when it was
    decided on: its revision for a judge, its topic for a person.
    """

    asked: Asked
    match: str | None
    marks: Mapping[str, str]
    judge: str
    reason: str
    decided_at: float
    audits: str | None = None
    asks: int = 1


@dataclass(frozen=True, slots=True)
class Sighting:
    """What shadow mode would have served."""

    tenant: str
    question: str
    answer: str
    origin: Origin
    similarity: float
    curated_id: str | None
    seen_at: float


@dataclass(frozen=True, slots=True)
class Probe:
    """Everything stored under one request's exact keys. Expired entries are left out."""

    generation: int
    curated: Curated | None
    """If several entries share the wording, the one written last."""
    pointer: Entry | None
    generated: Entry | None
    ruling: Ruling | None
    queued: bool


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A curated entry, with the wording of it that is nearest to a question."""

    entry: Curated
    wording: str
    similarity: float


@dataclass(frozen=True, slots=True)
class Claim:
    """A case leased to one verifier. No other claim ever has this token."""

    case: QueuedCase
    token: str


@dataclass(frozen=True, slots=True)
class Wait:
    """Why no case can be claimed now, and when to try again.

    empty: no case is left but parked ones. leased: every other case is with a verifier.
    backoff: a failed case is not due yet. rate, daily: a limit on judge calls.
    """

    reason: Literal["empty", "leased", "backoff", "rate", "daily"]
    until: float | None = None


@dataclass(frozen=True, slots=True)
class Sizes:
    """How much a store holds."""

    curated: int
    dynamic: int
    verdicts: int
    queued: int
    oldest_queued_at: float | None
