"""The values that cross the public API, and the two parts that users can supply."""

import json
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from krites_core.conditions import Audience, seconds, tidy_audience, tidy_date
from krites_core.errors import ConfigError
from krites_core.text import (
    MAX_ANSWER_CHARS,
    MAX_QUESTION_CHARS,
    digest,
    flaw,
    normalise,
    plain_form,
)
from krites_core.usage import Usage as Usage

T = TypeVar("T")
Origin = Literal["curated", "promoted", "learned", "generated"]
Vector = NDArray[np.float32]

_MAX_ID_CHARS = 1_000


@dataclass(frozen=True, slots=True, init=False)
class Curated:
    """An answer that people vetted.

    id: defaults to a hash of the question and the audience.
    phrasings: other ways to ask it, each matched as the question is.
    audience: it is served only to requests that have a matching value for each key.
    valid_from, valid_until: a date, a datetime or ISO text. A date includes its whole day, in UTC.
    draft: it is kept, and never served.
    not_for: wordings that must not get this answer, nor may questions that are nearer to them.

    Raises `ConfigError` for a value that is empty, over its limit or unreadable.
    """

    question: str
    answer: str
    id: str
    phrasings: tuple[str, ...]
    audience: Audience = field(hash=False)
    valid_from: date | None
    valid_until: date | None
    draft: bool
    not_for: tuple[str, ...]

    def __init__(
        self,
        question: str,
        answer: str,
        id: str | None = None,
        *,
        phrasings: Sequence[str] = (),
        audience: Audience | None = None,
        valid_from: date | str | None = None,
        valid_until: date | str | None = None,
        draft: bool = False,
        not_for: Sequence[str] = (),
    ) -> None:
        for name, texts in (("phrasings", phrasings), ("not_for", not_for)):
            if isinstance(texts, str):
                raise ConfigError(f"{name} is one string; pass a list of them")
        checks = [("question", question, MAX_QUESTION_CHARS), ("answer", answer, MAX_ANSWER_CHARS)]
        checks += [("phrasing", text, MAX_QUESTION_CHARS) for text in phrasings]
        checks += [("not_for wording", text, MAX_QUESTION_CHARS) for text in not_for]
        if id is not None:
            checks.append(("id", id, _MAX_ID_CHARS))
        for name, text, limit in checks:
            if problem := flaw(text, limit):
                raise ConfigError(f"a curated {name} {problem}")
        if id and "\0" in id:
            raise ConfigError("a curated id holds a NUL character")
        refused = set(map(plain_form, not_for))
        for text in (question, *phrasings) if refused else ():
            if plain_form(text) in refused:
                raise ConfigError(f"{text[:80]!r} is both a wording of an entry and in its not_for")
        if not isinstance(draft, bool):
            raise ConfigError(f"draft is {type(draft).__name__}; pass True or False")
        audience = tidy_audience(audience)
        named = [json.dumps(audience)] if audience else []
        values = {
            "question": question,
            "answer": answer,
            "id": id or digest(normalise(question), *named)[:16],
            "phrasings": tuple(phrasings),
            "audience": audience,
            "valid_from": tidy_date(valid_from, "valid_from"),
            "valid_until": tidy_date(valid_until, "valid_until"),
            "draft": draft,
            "not_for": tuple(not_for),
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)
        if self.starts_at >= self.ends_at:
            raise ConfigError(f"valid_from ({valid_from}) is after valid_until ({valid_until})")

    @property
    def starts_at(self) -> float:
        """When it may first be served, in seconds since the epoch."""
        return seconds(self.valid_from) if self.valid_from else -math.inf

    @property
    def ends_at(self) -> float:
        """When it stops being served, in seconds since the epoch."""
        return seconds(self.valid_until, end_of_day=True) if self.valid_until else math.inf


@dataclass(frozen=True, slots=True)
class Version:
    """A curated entry as it was saved once. Numbers start at 1, and retiring it is a version too.

    source: where the change came from, such as a file's name or "console".
    author: who made it, or "" if that is not known.
    """

    number: int
    entry: Curated
    retired: bool
    saved_at: float
    source: str
    author: str = ""


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """A part of a long list, and the length of the whole."""

    items: list[T]
    total: int


@dataclass(frozen=True, slots=True)
class Estimate:
    """An estimated share, its 95% interval, and how many checked cases it rests on."""

    share: float
    low: float
    high: float
    checked: int


@dataclass(frozen=True, slots=True)
class Hit:
    """An answer from the cache.

    data: a fresh copy of what `finish` stored beside the answer.
    id: what `Krites.feedback` takes, in any process.
    """

    answer: str
    origin: Origin
    similarity: float
    curated_id: str | None = None
    _: KW_ONLY
    data: Any = field(default=None, repr=False, compare=False)
    id: str = field(default="", repr=False, compare=False)

    @property
    def provenance(self) -> dict[str, Any]:
        """What adapters report under the key "krites"."""
        found = {"origin": self.origin, "similarity": self.similarity}
        return found | {"curated_id": self.curated_id, "hit_id": self.id}


class Tool(NamedTuple):
    """A tool that the app's model could call."""

    name: str
    description: str = ""


class Precedent(NamedTuple):
    """What a person decided for a similar question: whether it may have this entry's answer."""

    question: str
    curated_id: str
    approved: bool


@dataclass(frozen=True, slots=True)
class Case:
    """What a judge decides: candidates nearest first, the system prompt or "", and the tools.

    precedents: people's verdicts on these candidates, for the nearest other questions.
    """

    question: str
    candidates: Sequence[Curated]
    instructions: str = ""
    tools: Sequence[Tool] = field(default=(), kw_only=True)
    precedents: Sequence[Precedent] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a judge found: the id of the candidate that answers the question, or None.

    stands_alone: the match is right whatever was said earlier in a conversation.
    """

    match: str | None
    reason: str = ""
    stands_alone: bool = False
    usage: Usage | None = field(default=None, kw_only=True, compare=False)


@runtime_checkable
class Judge(Protocol):
    """Decides cases. It is called from several background threads at once.

    It may also have `draft(entry, count) -> list[str]`, which gives other ways to ask for an entry.
    """

    @property
    def id(self) -> str:
        """Names the judge in the verdicts it gives."""

    def judge(self, case: Case) -> Verdict:
        """Decide a case, or raise. A failure must never be returned as a rejection."""


@runtime_checkable
class Embedder(Protocol):
    """Turns questions into vectors.

    It may also have `can_read(text) -> bool`; text that it cannot read is only matched exactly.
    """

    @property
    def id(self) -> str:
        """Names the vector space. A store accepts one id for life."""

    def embed(self, texts: Sequence[str]) -> Vector:
        """One unit-length float32 row for each text."""
