"""The routes that an app calls, and the health check."""

from fastapi import APIRouter, Request
from starlette.exceptions import HTTPException

from krites_core.web.api.shapes import Answer, Asking, Done, Hit, Input, Name, Output, Problem
from krites_core.web.site import Cache, TheSite, site_of

router = APIRouter(tags=["serving"])
health = APIRouter(tags=["serving"])


class Found(Output):
    hit: Hit | None


class Answered(Asking):
    answer: Answer


class Feedback(Input):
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
    hit = await krites.alookup(asking.question, **arguments) if krites else None
    return Found(hit=Hit.model_validate(hit) if hit else None)


@router.post("/update")
async def update(request: Request, answered: Answered) -> Done:
    """Store the model's answer to a question that missed."""
    if krites := site_of(request).attachment.krites:
        await krites.aupdate(answered.question, answered.answer, **answered.arguments())
    return Done()


@router.post("/feedback")
def feedback(krites: Cache, given: Feedback) -> Done:
    """A thumbs-up or a thumbs-down for a hit."""
    krites.feedback(given.hit_id, helpful=given.helpful)
    return Done()
