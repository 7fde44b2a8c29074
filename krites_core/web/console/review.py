"""Review: one question at a time beside its candidate answers, and the verdicts given so far."""

import time
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from krites_core import Curated, Page, Review, Version
from krites_core.audiences import Viewer, labels, may_see
from krites_core.web.console.forms import Offset, Posted, done, own_path
from krites_core.web.rendering import link, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/review")

_FOUND = 5
_VERDICTS = 20
_ID_CHARS, _MOST_SKIPPED = 6, 100

Skipped = Annotated[str, Query(max_length=(_ID_CHARS + 1) * _MOST_SKIPPED)]


@router.get("")
def review(
    request: Request, krites: Cache, skip: Skipped = "", case: str = "", q: str = ""
) -> Response:
    """The first waiting case that was not skipped, or the one named.

    `skip` holds the ends of the skipped cases' ids, since each verdict changes the order.
    """
    skipped = skip.split("-") if skip else []
    unseen = (each for each in krites.waiting() if each.id[-_ID_CHARS:] not in skipped)
    shown = krites.case(case) if case else next(unseen, None)
    if shown and not case:
        skipped.append(shown.id[-_ID_CHARS:])
    found = krites.search(q, limit=_FOUND) if q.strip() else None
    return page(
        request,
        "review.html",
        case=shown,
        choices=_choices(shown, found) if shown else [],
        found=found,
        q=q,
        skip=skip,
        skip_this="-".join(skipped[-_MOST_SKIPPED:]),
        waiting=krites.sizes().queued,
    )


def _choices(case: Review, found: Page[Version] | None) -> list[tuple[Curated, bool]]:
    """What a search found, or else the candidates with the one that was served first.

    Each comes with whether this customer could be given it.
    """
    nearest = sorted((entry for entry, _ in case.candidates), key=lambda at: at.id != case.served)
    entries = [version.entry for version in found.items] if found else nearest
    viewer = Viewer(labels(case.audience), time.time())
    return [(entry, may_see(entry, viewer)) for entry in entries]


@router.post("/decide")
def decide(
    request: Request,
    krites: Cache,
    form: Posted,
    case: str,
    match: str | None = None,
    back: str = "",
) -> Response:
    """With no `match`, no vetted answer fits."""
    case_id = krites.decide(case, match, all_tenants="all_tenants" in form)
    notice = "Saved. The question you decided " + (
        "now gets the answer you chose." if match else "will not get those answers."
    )
    undo = link("/review/undo", case=case_id, back=back)
    return done(request, own_path(back, "/review"), notice, undo=undo)


@router.post("/reject")
def reject(request: Request, krites: Cache, hit: str, back: str) -> Response:
    """Reject a served answer, from the list of an entry's questions."""
    case_id = krites.decide(hit, None)
    undo = link("/review/undo", case=case_id, back=back)
    see = ("Choose the right answer", link("/review", case=case_id))
    notice = "Rejected. That question no longer gets this answer."
    return done(request, own_path(back, "/answers"), notice, undo=undo, see=see)


@router.post("/undo")
def undo(request: Request, krites: Cache, case: str, back: str = "") -> Response:
    krites.undo(case)
    return done(request, own_path(back, "/review"), "Undone.")


@router.get("/verdicts")
def verdicts(request: Request, krites: Cache, offset: Offset = 0) -> Response:
    cases = list(islice(krites.verdicts(offset=offset), _VERDICTS))
    total = krites.sizes().verdicts
    return page(request, "verdicts.html", cases=cases, total=total, offset=offset, size=_VERDICTS)
