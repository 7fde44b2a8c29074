"""The admin's routes for review and statistics. They hold customers' questions."""

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BeforeValidator, Field

from krites_core import Served, Stats
from krites_core.facade.explanation import Nearby
from krites_core.reporting.report import read_stats
from krites_core.web.api.shapes import (
    Asking,
    Done,
    EntryJson,
    HitJson,
    Input,
    ListingJson,
    Name,
    Output,
)
from krites_core.web.limits import MAX_PAGE_ITEMS, Limit, Offset
from krites_core.web.site import Cache

router = APIRouter(tags=["review"])


class Candidate(Output):
    entry: EntryJson
    similarity: float


class VerdictJson(Output):
    match: str | None
    judge: str
    reason: str
    decided_at: float
    by: str
    all_tenants: bool


class CaseJson(Output):
    id: str
    question: str
    tenant: str
    audience: dict[str, str | list[str]]
    instructions: str
    asks: int
    why: str
    served: str | None
    candidates: list[
        Annotated[
            Candidate, BeforeValidator(lambda pair: {"entry": pair[0], "similarity": pair[1]})
        ]
    ]
    verdict: VerdictJson | None
    seen: str


class ExplanationJson(Output):
    hit: HitJson | None
    reason: str
    nearest: list[Nearby] = Field(validation_alias="static")


class Deciding(Input):
    case: Name = Field(description="A case's id, or a hit's.")
    match: Name | None = Field(description="The right entry's id, or null if none fits.")
    reason: Name = ""
    all_tenants: bool = False
    by: Annotated[str, Field(max_length=100, description="Who decided.")] = ""
    seen: Name | None = Field(None, description="The case's or the hit's. 409 if it has changed.")


class CaseId(Input):
    case: Name


@router.get("/waiting", response_model=ListingJson[CaseJson])
def waiting(krites: Cache, offset: Offset = 0, limit: Limit = 50) -> Any:
    """The cases that wait for a verdict, most useful first."""
    cases = list(islice(krites.waiting(offset=offset), limit))
    return {"items": cases, "total": krites.sizes().queued}


@router.get("/verdicts", response_model=ListingJson[CaseJson])
def verdicts(krites: Cache, q: str = "", offset: Offset = 0, limit: Limit = 50) -> Any:
    """The cases that have a verdict and the words of `q`, newest first."""
    return krites.search_verdicts(q, offset=offset, limit=limit)


@router.post("/decide")
def decide(krites: Cache, given: Deciding) -> CaseId:
    """Give a person's verdict, which outranks the judge's. The reply is what /v1/undo takes."""
    return CaseId(case=krites.decide(**given.model_dump()))


@router.post("/undo")
def undo(krites: Cache, given: CaseId) -> Done:
    """Take a person's verdict back."""
    krites.undo(given.case)
    return Done()


@router.get("/served", response_model=ListingJson[Served])
def served(
    krites: Cache, curated_id: str | None = None, offset: Offset = 0, limit: Limit = 50
) -> Any:
    """The latest questions that got a curated answer, or one entry's."""
    return krites.served(curated_id, offset=offset, limit=limit)


@router.post("/explain", response_model=ExplanationJson)
def explain(krites: Cache, asking: Asking) -> Any:
    """What a lookup would serve, and why. It changes nothing."""
    return krites.explain(asking.question, **asking.arguments())


@router.get("/stats")
def stats(krites: Cache) -> Stats:
    """Totals over every process on the store. `curated_uses` holds the 500 most used entries."""
    return read_stats(krites, MAX_PAGE_ITEMS)
