"""The values that cross the public API, and the two parts that users can supply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from krites_core.errors import ConfigError
from krites_core.text import MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, digest, flaw, normalise

Origin = Literal["curated", "promoted", "learned", "generated"]
Vector = NDArray[np.float32]

_MAX_ID_CHARS = 1_000


@dataclass(frozen=True, slots=True, init=False)
class Curated:
    """An answer that people vetted.

    `id` defaults to a hash of the question. `phrasings` are other ways to ask it, each matched as
    the question is. Raises `ConfigError` for text that is empty or over its limit.
    """

    question: str
    answer: str
    id: str
    phrasings: tuple[str, ...]

    def __init__(
        self, question: str, answer: str, id: str | None = None, *, phrasings: Sequence[str] = ()
    ) -> None:
        if isinstance(phrasings, str):
            raise ConfigError("phrasings is one string; pass a list of them")
        checks = [("question", question, MAX_QUESTION_CHARS), ("answer", answer, MAX_ANSWER_CHARS)]
        checks += [("phrasing", text, MAX_QUESTION_CHARS) for text in phrasings]
        if id is not None:
            checks.append(("id", id, _MAX_ID_CHARS))
        for name, text, limit in checks:
            if problem := flaw(text, limit):
                raise ConfigError(f"a curated {name} {problem}")
        if id and "\0" in id:
            raise ConfigError("a curated id holds a NUL character")
        object.__setattr__(self, "question", question)
        object.__setattr__(self, "answer", answer)
        object.__setattr__(self, "id", id or digest(normalise(question))[:16])
        object.__setattr__(self, "phrasings", tuple(phrasings))


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that one model call took."""

    model: str
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Hit:
    """An answer from the cache. `data` is a fresh copy of what `finish` stored beside it."""

    answer: str
    origin: Origin
    similarity: float
    curated_id: str | None = None
    data: Any = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    def provenance(self) -> dict[str, Any]:
        """What adapters report under the key "krites"."""
        return {"origin": self.origin, "similarity": self.similarity, "curated_id": self.curated_id}


@dataclass(frozen=True, slots=True)
class Case:
    """What a judge decides: candidates nearest first, and the system prompt or ""."""

    question: str
    candidates: Sequence[Curated]
    instructions: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's decision: the id of the candidate that answers the question, or None."""

    match: str | None
    reason: str = ""
    usage: Usage | None = field(default=None, kw_only=True, compare=False)


@runtime_checkable
class Judge(Protocol):
    """Decides cases. It is called from several background threads at once."""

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
