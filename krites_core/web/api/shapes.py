"""The JSON that several routes take or give."""

from datetime import date
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from krites_core import Curated
from krites_core.conditions import known_audience
from krites_core.text import MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw
from krites_core.types import Origin

T = TypeVar("T")


def _storable(limit: int, text: str) -> str:
    if problem := flaw(text, limit):
        raise ValueError(problem)
    return text


Question = Annotated[str, AfterValidator(partial(_storable, MAX_QUESTION_CHARS))]
Answer = Annotated[str, AfterValidator(partial(_storable, MAX_ANSWER_CHARS))]
Name = Annotated[str, Field(max_length=MAX_QUESTION_CHARS)]
When = Annotated[
    str | None,
    BeforeValidator(lambda when: when.isoformat() if isinstance(when, date) else when),
    Field(description="A day or a moment, in ISO 8601. A day is whole, and in UTC."),
]


class Input(BaseModel):
    """An unknown field is refused: a misspelt "tenant" would share one customer's answers."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Output(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Problem(Output):
    error: str


class Done(Output):
    ok: bool = True


class ListingJson(Output, Generic[T]):
    """A part of a list, and the length of the whole."""

    items: list[T]
    total: int


class Asking(Input):
    question: Question
    scope: Annotated[
        Name | None, Field(description="All else that shapes a model's answer; matched exactly.")
    ] = None
    tenant: Annotated[
        Name | None, Field(description="Tenants share curated answers and nothing else.")
    ] = None
    audience: Annotated[
        dict[str, str | list[str] | None] | None, Field(examples=[{"locale": "de"}])
    ] = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `lookup`, `update` and `explain`."""
        audience = known_audience(self.audience)
        return {"scope": self.scope or "", "tenant": self.tenant or "", "audience": audience}


class HitJson(Output):
    id: str = Field(description="What /v1/feedback takes as hit_id.")
    answer: str
    origin: Origin
    similarity: float
    curated_id: str | None


class EntryJson(BaseModel):
    """A curated entry. With no id, it gets a hash of its question and audience."""

    model_config = ConfigDict(extra="forbid", from_attributes=True)

    id: str | None = None
    question: str
    answer: str
    phrasings: list[str] = []
    not_for: list[str] = Field([], description="Wordings that must not get this answer.")
    audience: dict[str, str | list[str]] = {}
    valid_from: When = None
    valid_until: When = None
    draft: bool = False

    def curated(self) -> Curated:
        return Curated(**self.model_dump())
