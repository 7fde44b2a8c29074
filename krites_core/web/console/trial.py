"""Try it: what a question would be served, and why."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from krites_core import ConfigError, Explanation, Krites
from krites_core.curation.fields import format_audience, parse_audience
from krites_core.web.console.forms import SOURCE, Posted, done, typed
from krites_core.web.entries import current
from krites_core.web.rendering import link, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/try")

_FIELDS = ("question", "audience", "tenant")
_ENTRIES_SCANNED = 200


@router.get("")
def blank(request: Request, krites: Cache) -> Response:
    return _page(request, krites, dict.fromkeys(_FIELDS, ""))


# A post, so that customers' questions stay out of the browser's history and proxies' logs.
@router.post("")
def explain(request: Request, krites: Cache, posted: Posted) -> Response:
    form = {name: typed(posted, name) for name in _FIELDS}
    try:
        audience = parse_audience(form["audience"])
    except ConfigError as error:
        return _page(request, krites, form, problems={"audience": str(error)})
    try:
        found = krites.explain(form["question"], tenant=form["tenant"].strip(), audience=audience)
    except ConfigError as error:
        return _page(request, krites, form, problems={"question": str(error)})
    return _page(request, krites, form, found)


@router.post("/add")
def add_phrasing(request: Request, krites: Cache, posted: Posted, id: str) -> Response:
    krites.add_phrasings(id, [typed(posted, "question").strip()], source=SOURCE)
    return done(request, link("/answers/edit", id=id), "Added as a phrasing.")


def _page(
    request: Request,
    krites: Krites,
    form: dict[str, str],
    found: Explanation | None = None,
    problems: dict[str, str] | None = None,
) -> Response:
    served = current(krites, found.hit.curated_id) if found and found.hit else None
    entries = [version.entry for version in krites.search(limit=_ENTRIES_SCANNED).items]
    audiences = sorted({format_audience(entry.audience) for entry in entries if entry.audience})
    nearest = [(near, current(krites, near.curated_id)) for near in found.static] if found else []
    values: dict[str, object] = {
        "form": form,
        "found": found,
        "served": served,
        "audiences": audiences,
    }
    values |= {"nearest": nearest, "problems": problems or {}}
    return page(request, "try.html", 422 if problems else 200, **values)
