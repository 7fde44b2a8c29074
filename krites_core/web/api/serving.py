"""The routes that an app calls, and the health check."""

from asyncio import create_task
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field
from starlette.exceptions import HTTPException

from krites_core import Usage
from krites_core.web.api.shapes import Answer, Asking, Done, HitJson, Input, Name, Output, Problem
from krites_core.web.site import Cache, TheSite, site_of

router = APIRouter(tags=["serving"])
health = APIRouter(tags=["serving"])

Count = Annotated[int, Field(ge=0, lt=10**12)]


class Found(Output):
    hit: HitJson | None


class TokenCounts(Input):
    model: str = Field(min_length=1, max_length=200)
    input_tokens: Count
    output_tokens: Count
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0
    provider: str = Field("", max_length=200)


class Answered(Asking):
    answer: Answer
    usage: TokenCounts | None = Field(None, description="What the call took. Savings need it.")
    ttl_seconds: float | None = Field(
        None, ge=0, le=1e18, description="How long to keep the answer. 0 keeps none."
    )


class FeedbackJson(Input):
    hit_id: Name
    helpful: bool


@health.get("/healthz", responses={503: {"model": Problem}}, openapi_extra={"security": []})
def healthz(site: TheSite) -> Done:
    """200 when the server can serve, and 503 while its store does not answer."""
    if not (site.attachment.krites and site.krites.ready):
        raise HTTPException(503, "The store does not answer.")
    return Done()


@router.post("/lookup")
async def lookup(request: Request, asking: Asking) -> Found:
    """The cached answer, or null. A fault in the cache is a miss, not an error."""
    krites, arguments = site_of(request).attachment.krites, asking.arguments()
    # In a task of its own, since the next update on this connection may be another caller's.
    hit = await create_task(krites.alookup(asking.question, **arguments)) if krites else None
    return Found(hit=HitJson.model_validate(hit) if hit else None)


@router.post("/update")
async def update(request: Request, answered: Answered) -> Done:
    """Store the model's answer to a question that missed."""
    if krites := site_of(request).attachment.krites:
        await krites.aupdate(
            answered.question,
            answered.answer,
            usage=Usage(**answered.usage.model_dump()) if answered.usage else None,
            ttl_seconds=answered.ttl_seconds,
            **answered.arguments(),
        )
    return Done()


@router.post("/feedback")
def feedback(krites: Cache, given: FeedbackJson) -> Done:
    """A thumbs-up or a thumbs-down for a hit."""
    krites.feedback(given.hit_id, helpful=given.helpful)
    return Done()
