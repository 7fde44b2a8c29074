"""What stores keep. All of it is plain data, and every time is in seconds since the epoch."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from krites_core.audiences import Labels, encode
from krites_core.text import digest, normalise, plain_form
from krites_core.types import Curated, Origin, Usage, Vector

PERSON = "person"
"""The judge id of a verdict given in review."""

_MAX_REMOVED = 200

Why = Literal["feedback", "disagreement", "sample", "near miss"]
"""Why a case waits, most urgent first: a thumbs-down, an approval that the evidence contradicts,
a served answer picked at random for checking, or a question that got no curated answer."""

FOR_PEOPLE: tuple[Why, ...] = ("feedback", "disagreement")
"""Cases that no judge is given."""


def topic(entry: Curated) -> str:
    """Changes when an entry's question does, after which nothing known about it holds."""
    return digest(normalise(entry.question))


def answer_mark(entry: Curated) -> str:
    """Changes when an entry's question or answer does, after which a judge looks again."""
    return digest(entry.question, entry.answer)


def revision(entry: Curated) -> str:
    """Changes with any edit."""
    text = digest(entry.question, entry.answer, *entry.phrasings)
    conditions: list[object] = [entry.audience, entry.valid_from, entry.valid_until, entry.draft]
    conditions += [entry.not_for] if entry.not_for else []
    return digest(text, json.dumps(conditions, default=str)) if any(conditions) else text


def draft_mark(entry: Curated) -> str:
    """Changes when an entry's drafted phrasings may no longer fit it."""
    return digest(entry.question, entry.answer, *entry.not_for)


def applied_key(entry: Curated) -> str:
    """Names one version of one entry, so that `curated=` applies it only once."""
    return digest(entry.id, revision(entry))


def form(question: str, instructions: str, tenant: str | None) -> str:
    """The key under which a person's verdict or a thumbs-down covers every way to type a question.

    A `tenant` of None means all tenants.
    """
    return digest(plain_form(question), instructions, *([] if tenant is None else [tenant]))


def owner(tenant: str) -> str:
    """Stands for a tenant where its name must not appear, as in a hit's id."""
    return digest(tenant)[:16]


def audience_parts(audience: Labels) -> list[str]:
    """The audience's part of a key. An empty one adds nothing, so stored keys stay valid."""
    return [encode(audience)] if audience else []


def pointer_partition(tenant: str, instructions: str, audience: Labels) -> str:
    return digest(tenant, instructions, *audience_parts(audience))


def wordings(entry: Curated) -> dict[str, str]:
    """Each distinct way to ask an entry, by its exact key."""
    texts = map(normalise, (entry.question, *entry.phrasings))
    return {digest(text): text for text in texts}


class Keys(NamedTuple):
    """Where one request's records are.

    A pointer, a verdict and a queued case share `case`, which leaves out the scope: whether a
    curated answer fits depends on the question and the system prompt, not on the model.
    """

    wording: str
    case: str
    generated: str
    pointer_partition: str
    generated_partition: str
    forms: tuple[str, ...] = ()
    """The question's `form` for this tenant, then for all tenants."""


NOT_KEPT = "(There was a system prompt. Its text is kept only while a case waits on it.)"


class PromptMark(NamedTuple):
    """What is kept of a system prompt in place of its text: the keys that were made from it."""

    name: str
    form: str
    shared_form: str
    partition: str


@dataclass(frozen=True, slots=True)
class Asked:
    """A question as one tenant asked it. `vector` is None if it is only matched exactly.

    prompt: it is set, and `instructions` is `NOT_KEPT`, once the prompt's text has been dropped.
    """

    key: str
    tenant: str
    question: str
    instructions: str = ""
    vector: Vector | None = field(default=None, compare=False, repr=False)
    audience: Labels = frozenset()
    prompt: PromptMark | None = None

    @property
    def form(self) -> str:
        return self.prompt.form if self.prompt else self._form(self.tenant)

    @property
    def shared_form(self) -> str:
        return self.prompt.shared_form if self.prompt else self._form(None)

    @property
    def partition(self) -> str:
        """Where its pointer is searched."""
        if self.prompt:
            return self.prompt.partition
        return pointer_partition(self.tenant, self.instructions, self.audience)

    def _form(self, tenant: str | None) -> str:
        return form(self.question, self.instructions, tenant)

    def with_vector(self, vector: Vector | None) -> "Asked":
        asked = self.key, self.tenant, self.question, self.instructions
        return Asked(*asked, vector, self.audience, self.prompt)

    def without_prompt(self) -> "Asked":
        if self.prompt or not self.instructions:
            return self
        name = digest(self.tenant, self.instructions)
        mark = PromptMark(name, self.form, self.shared_form, self.partition)
        return replace(self, instructions=NOT_KEPT, prompt=mark)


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
    """The curated id that this case checks: one that was served, or would have been."""
    asks: int = 1
    attempts: int = 0
    _: KW_ONLY
    why: Why = "near miss"
    forecast: str = ""
    """What the learner expected, as JSON of its own. It is copied to the verdict."""
    abstained: tuple[str, ...] = ()
    """The ids of the judges that could not decide it."""


@dataclass(frozen=True, slots=True)
class Opinion:
    """What a judge had said of a case before a person decided it."""

    judge: str
    match: str | None


@dataclass(frozen=True, slots=True)
class StoredVerdict:
    """A verdict, with its question and who gave it.

    `marks` holds the match and every rejected entry, each with the mark it had when it was
    decided on: its `answer_mark` for a judge, its topic for a person.
    """

    asked: Asked
    match: str | None
    marks: Mapping[str, str]
    judge: str
    reason: str
    decided_at: float
    audits: str | None = None
    asks: int = 1
    _: KW_ONLY
    stands_alone: bool = False
    forecast: str = ""
    disputed: bool = False
    """An approval that the evidence contradicts. It serves nothing until a person agrees."""
    overrules: Opinion | None = None
    form: str = ""
    """For a person's verdict, the `form` of the questions that it covers."""
    by: str = ""
    """The person's name, if one was given."""
    versions: Mapping[str, int] = field(default_factory=dict)
    """The number of the version that each entry in `marks` was at."""
    taken_back: frozenset[str] = frozenset()
    """The entries that people turned down after they were served."""
    why: Why | None = None
    """Why its case waited, if one did. With the `complaints` that it ended, `undo` restores it."""
    complaints: Mapping[str, str] = field(default_factory=dict)
    outline: str = ""
    """What the learner needs of the system prompt, with none of its text."""


def _no_vectors() -> Vector:
    return np.empty((0, 0), np.float32)


@dataclass(frozen=True, slots=True)
class Drafted:
    """Phrasings that a judge drafted for an entry. They hold while its `draft_mark` is `mark`.

    vectors: a row for each phrasing. removed: the plain forms that the owner turned down.
    """

    curated_id: str
    mark: str
    phrasings: tuple[str, ...]
    vectors: Vector = field(default_factory=_no_vectors, compare=False, repr=False)
    removed: tuple[str, ...] = ()

    def without(self, texts: Iterable[str]) -> "Drafted":
        """These drafts, with `texts` turned down."""
        removed = tuple(dict.fromkeys((*self.removed, *map(plain_form, texts))))[-_MAX_REMOVED:]
        kept = [at for at, text in enumerate(self.phrasings) if plain_form(text) not in removed]
        phrasings = tuple(self.phrasings[at] for at in kept)
        return Drafted(self.curated_id, self.mark, phrasings, self.vectors[kept], removed)


@dataclass(frozen=True, slots=True)
class DraftClaim:
    """An entry whose drafting is leased to one worker."""

    entry: Curated
    until: float


@dataclass(frozen=True, slots=True)
class ServedRow:
    """A curated answer that was served. `asked` has no vector; stores fill `helpful` on reading."""

    hit_id: str
    asked: Asked
    curated_id: str
    origin: Origin
    served_at: float
    helpful: bool | None = None


@dataclass(frozen=True, slots=True)
class Feedback:
    """A thumbs-up or -down on a curated answer. It holds no text, as it is read from a hit's id.

    form: the question's `form` for its tenant. owner: see `owner`. entry: a digest of the curated
    id.
    """

    hit_id: str
    form: str
    owner: str
    entry: str
    helpful: bool
    given_at: float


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


class Probe(NamedTuple):
    """Everything stored under one request's exact keys. Expired entries are left out."""

    generation: int
    edition: int
    """Of the curated entries in memory, for `Snapshot.confirm`."""
    curated: Curated | None
    """Of the visible entries with this wording, the one that names most audience keys, and of
    those the one written last."""
    pointer: Entry | None
    generated: Entry | None
    verdict: StoredVerdict | None
    queued: bool
    by_person: StoredVerdict | None = None
    """What holds of people's verdicts on `Keys.forms`, for this audience."""
    complaints: frozenset[str] = frozenset()
    """`Feedback.entry` of each thumbs-down on `Keys.forms[0]` that no person has decided since."""


class Neighbour(NamedTuple):
    """A curated entry, with the wording of it that is nearest to a question."""

    entry: Curated
    wording: str
    similarity: float


@dataclass(frozen=True, slots=True)
class Claim:
    """A case leased to one worker. No other claim ever has this token."""

    case: QueuedCase
    token: str


@dataclass(frozen=True, slots=True)
class Wait:
    """Why no case can be claimed now, and when to try again.

    empty: no case is left but parked ones. leased: every other case is with a worker.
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
    queued_by_why: Mapping[str, int] = field(default_factory=dict)
