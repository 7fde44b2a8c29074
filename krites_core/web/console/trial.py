"""Try it: what a question would be served, and why."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.datastructures import FormData
from starlette.responses import Response

from krites_core import ConfigError, Krites
from krites_core.curation.changes import with_phrasings
from krites_core.web.console.audience_field import audience_from, choices, posted_pairs
from krites_core.web.console.checks import unless_confirmed
from krites_core.web.console.forms import Posted, done, signed, typed
from krites_core.web.console.outcomes import vetted, who_gets_it_for
from krites_core.web.entries import current, history
from krites_core.web.rendering import link, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/try")


@router.get("")
def blank(request: Request, krites: Cache) -> Response:
    return _page(request, krites, FormData())


# A post, so that customers' questions stay out of the browser's history and proxies' logs.
@router.post("")
def explain(request: Request, krites: Cache, posted: Posted) -> Response:
    question, tenant = typed(posted, "question"), typed(posted, "tenant").strip()
    try:
        audience = audience_from(posted_pairs(posted))
    except ConfigError as error:
        return _page(request, krites, posted, problems={"audience": str(error)})
    try:
        found = vetted(krites, question, tenant, audience)
    except ConfigError as error:
        return _page(request, krites, posted, problems={"question": str(error)})
    return _page(
        request,
        krites,
        posted,
        found=found,
        audience=audience,
        served=current(krites, found.hit.curated_id) if found.hit else None,
        reused=found.hit or krites.explain(question, tenant=tenant, audience=audience).hit,
        nearest=[(near, current(krites, near.curated_id)) for near in found.static],
    )


@router.post("/add")
def add_phrasing(request: Request, krites: Cache, posted: Posted, id: str) -> Response:
    question, audience = typed(posted, "question").strip(), audience_from(posted_pairs(posted))
    entry = with_phrasings(history(krites, id)[0].entry, [question])
    if confirming := unless_confirmed(request, krites, posted, [entry]):
        return confirming
    entry = krites.add_phrasings(id, [question], **signed(request)).entry
    truth, left = who_gets_it_for(krites, entry, [(question, typed(posted, "tenant"), audience)])
    address = link("/answers/edit", id=id)
    return done(request, address, f"Added as a phrasing. {truth}", warn=left is not None)


def _page(request: Request, krites: Krites, posted: FormData, **values: Any) -> Response:
    chosen = posted_pairs(posted)
    form = {name: typed(posted, name) for name in ("question", "tenant")} | {"audience": chosen}
    blank = {"form": form, "audiences": choices(krites, chosen), "found": None, "problems": {}}
    return page(request, "try.html", 422 if "problems" in values else 200, **blank | values)
