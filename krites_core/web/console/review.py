"""Review: one question at a time beside its candidate answers, and the verdicts given so far."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from krites_core import Check, ConfigError, Curated, Krites, Page, Review, StaleEditError, Version
from krites_core.request import split_instructions
from krites_core.web import words
from krites_core.web.access import Role
from krites_core.web.console.checks import keep
from krites_core.web.console.forms import Posted, author, done, typed
from krites_core.web.console.outcomes import vetted
from krites_core.web.entries import current
from krites_core.web.limits import Offset
from krites_core.web.rendering import link, own_path, page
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
        choices=_choices(krites, shown, found) if shown else [],
        call=split_instructions(shown.instructions if shown else ""),
        found=found,
        q=q,
        skip=skip,
        skip_this="-".join(skipped[-_MOST_SKIPPED:]),
        waiting=krites.sizes().queued,
    )


def _choices(
    krites: Krites, case: Review, found: Page[Version] | None
) -> list[tuple[Curated, bool]]:
    """What a search found, or else the candidates with the one that was served first.

    Each comes with whether this customer could be given it.
    """
    nearest = sorted((entry for entry, _ in case.candidates), key=lambda at: at.id != case.served)
    entries = [version.entry for version in found.items] if found else nearest
    return [(entry, krites.may_answer(case, entry)) for entry in entries]


@router.post("/decide")
def decide(
    request: Request,
    krites: Cache,
    form: Posted,
    case: str,
    match: str | None = None,
    back: str = "",
) -> Response:
    """Save a verdict, for every customer unless the form narrows it. No `match` rejects."""
    asked, back = krites.case(case), own_path(back, "/review")
    narrow, by = "only_asker" in form and bool(asked.tenant), author(request)
    try:
        krites.decide(case, match, all_tenants=not narrow, by=by, seen=typed(form, "seen") or None)
    except StaleEditError as error:
        given = asked.verdict
        sent_twice = given and (given.by, given.match, given.all_tenants) == (by, match, not narrow)
        if not sent_twice or asked.seen.partition("-")[2] != typed(form, "seen").partition("-")[2]:
            return _stale(request, link("/review", case=case), error)
    notice, warn = _outcome(krites, asked, match, narrow=narrow)
    if "as_check" in form and request.state.visitor.role >= Role.EDITOR:
        check = Check(asked.question, match, audience=asked.audience, tenant=asked.tenant)
        kept, fails = keep(krites, [check])
        notice, warn = f"{notice} {kept}", warn or fails
    return done(request, back, notice, undo=_undo_link(krites, case, back), warn=warn)


@router.post("/reject")
def reject(request: Request, krites: Cache, hit: str, back: str, seen: str = "") -> Response:
    """Reject a served answer, from the list of an entry's questions."""
    back = own_path(back, "/")
    try:
        case = krites.decide(hit, None, all_tenants=True, by=author(request), seen=seen or None)
    except StaleEditError as error:
        return _stale(request, back, error)
    notice, warn = _outcome(krites, krites.case(case), None, narrow=False)
    see = ("Choose the right answer", link("/review", case=case))
    return done(request, back, notice, undo=_undo_link(krites, case, back), see=see, warn=warn)


@router.post("/undo")
def undo(request: Request, krites: Cache, case: str, seen: str = "", back: str = "") -> Response:
    asked = krites.case(case)
    try:
        krites.undo(case, seen=seen or None)
    except StaleEditError as error:
        return _stale(request, link("/review", case=case), error)
    _, gets, _ = _gets(krites, asked)
    notice = f"Undone. {words.quoted(asked.question)} now gets {gets}."
    return done(request, own_path(back, "/review"), notice)


@router.get("/verdicts")
def verdicts(request: Request, krites: Cache, q: str = "", offset: Offset = 0) -> Response:
    found = krites.search_verdicts(q, offset=offset, limit=_VERDICTS)
    return page(request, "verdicts.html", found=found, q=q, offset=offset, size=_VERDICTS)


def _undo_link(krites: Krites, case: str, back: str) -> str:
    return link("/review/undo", case=case, seen=krites.case(case).seen.partition("-")[0], back=back)


def _stale(request: Request, address: str, error: StaleEditError) -> Response:
    return done(request, address, words.in_owners_words(str(error)), warn=True)


def _gets(krites: Krites, case: Review) -> tuple[str | None, str, str]:
    """The entry that a case's question now gets: its id, a description of it, and the reason."""
    found = vetted(krites, case.question, case.tenant, case.audience, case.instructions)
    served = found.hit.curated_id if found.hit else None
    if found.case_id != case.id:
        # It was asked under a system prompt that is no longer kept, so only its verdict can tell.
        with suppress(ConfigError):
            verdict = krites.case(case.id).verdict
            served = verdict.match if verdict else served
    if latest := current(krites, served):
        return served, f"the answer to {words.quoted(latest.entry.question)}", words.reason(found)
    return None, "no vetted answer", words.reason(found)


def _outcome(krites: Krites, case: Review, match: str | None, *, narrow: bool) -> tuple[str, bool]:
    """The notice after a verdict, and whether the question gets something else than was chosen."""
    served, gets, why = _gets(krites, case)
    whom = f"only {words.quoted(case.tenant)}" if narrow else words.people(case.audience)
    notice = f"Saved. For {whom}, {words.quoted(case.question)} now gets {gets}."
    return (notice, False) if served == match else (f"{notice} {why}", True)
