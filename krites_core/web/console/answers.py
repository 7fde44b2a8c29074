"""Answers: search, add, edit, retire and restore, with each one's versions and questions."""

import secrets
from itertools import pairwise
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from krites_core import ConfigError, Curated, Krites, KritesError, StaleEditError
from krites_core.curation.changes import differences, with_phrasings
from krites_core.errors import TakenError
from krites_core.reporting.figures import counted
from krites_core.text import digest, normalise, plain_form
from krites_core.web import words
from krites_core.web.console import audience_field
from krites_core.web.console.checks import broken_by, unless_confirmed
from krites_core.web.console.entry_form import EntryForm, FormError
from krites_core.web.console.forms import Posted, author, done, signed, typed
from krites_core.web.console.outcomes import who_gets
from krites_core.web.entries import add_new, current, history, with_free_id
from krites_core.web.limits import Offset
from krites_core.web.rendering import link, own_path, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/answers")

_ANSWERS = 25
_QUESTIONS = 20
_CONDITIONS = ("audience", "valid_from", "valid_until", "status")


@router.get("")
def answers(
    request: Request, krites: Cache, q: str = "", retired: bool = False, offset: Offset = 0
) -> Response:
    found = krites.search(q, retired=retired, offset=offset, limit=_ANSWERS)
    return page(
        request, "answers.html", found=found, q=q, retired=retired, offset=offset, size=_ANSWERS
    )


@router.get("/new")
def new(request: Request, krites: Cache, case: str = "") -> Response:
    form = EntryForm(question=krites.case(case).question if case else "")
    return _form_page(request, krites, form)


# A post, so that customers' questions stay out of the browser's history and proxies' logs.
@router.post("/start")
def start(request: Request, krites: Cache, posted: Posted) -> Response:
    keep = secrets.token_hex(4)
    form, address = EntryForm.posted(posted), link("/answers/new", keep=keep)
    return _form_page(request, krites, form, query={"keep": keep}, came_from=address)


@router.post("/new")
def add(
    request: Request, krites: Cache, posted: Posted, case: str = "", seen: str = "", back: str = ""
) -> Response:
    """Add an answer. With `case`, also approve it for that case, and then go to `back`."""
    form = EntryForm.posted(posted)
    try:
        entry = with_free_id(krites, form.entry(None))
        if broken := broken_by(krites, posted, [entry]):
            return _form_page(request, krites, form, 409, broken=broken)
        add_new(krites, entry, **signed(request))
    except (FormError, KritesError) as error:
        return _failed(request, krites, form, error)
    if not case:
        return _saved(request, krites, entry, "Added.")
    try:
        krites.decide(case, entry.id, all_tenants=True, by=author(request), seen=seen or None)
        after, left = "It also answers the question that you were reviewing.", False
    except StaleEditError as error:
        after, left, back = words.in_owners_words(str(error)), True, link("/review", case=case)
    except KritesError:
        after, left = "The question that you were reviewing cannot get it.", True
    notice = f"Added. {who_gets(krites, entry)} {after}"
    see = ("Open the answer", link("/answers/edit", id=entry.id))
    return done(request, own_path(back, "/review"), notice, see=see, warn=left)


@router.get("/edit")
def edit(request: Request, krites: Cache, id: str) -> Response:
    latest = history(krites, id)[0]
    form, drafted = EntryForm.of(latest.entry), krites.drafted_phrasings(id)
    return _form_page(request, krites, form, id=id, base=latest.number, drafts=drafted)


@router.post("/drafts")
def drafts(
    request: Request, krites: Cache, posted: Posted, id: str, keep: bool = False
) -> Response:
    """Keep or remove the ticked phrasings. Browsers alter text, so the form sends digests."""
    address, chosen = link("/answers/edit", id=id), posted.getlist("drafted")
    ticked = [text for text in krites.drafted_phrasings(id) if digest(text) in chosen]
    which = counted(len(ticked), "drafted phrasing")
    if not ticked:
        problem = "Those are no longer drafts." if chosen else "Tick at least one phrasing."
        return done(request, address, problem, warn=True)
    if not keep:
        krites.remove_drafts(id, ticked)
        return done(request, address, f"Removed {which}. Krites no longer learns from them.")
    entry = with_phrasings(history(krites, id)[0].entry, ticked)
    if confirming := unless_confirmed(request, krites, posted, [entry]):
        return confirming
    entry = krites.keep_drafts(id, ticked, **signed(request)).entry
    return _saved(request, krites, entry, f"Kept {which} as your own.")


@router.post("/edit")
def save(request: Request, krites: Cache, posted: Posted, id: str) -> Response:
    """Save an edit, or show how it conflicts with a newer version.

    The form's `base` is the version that the edit began from. Its `seen` is a later version that
    the editor was shown as a conflict, and has accepted.
    """
    form = EntryForm.posted(posted)
    base, seen = typed(posted, "base"), typed(posted, "seen")
    try:
        versions = history(krites, id)
        latest = versions[0]
        edited = next((at for at in versions if str(at.number) == (seen or base)), versions[-1])
        merged, clashes = form.onto(edited.entry, latest.entry)
        if edited is not latest and (latest.retired or merged != EntryForm.of(latest.entry)):
            theirs = differences(edited.entry, latest.entry)
            values = {"id": id, "base": edited.number, "theirs": theirs, "clashes": clashes}
            return _form_page(request, krites, merged, 409, **values)
        entry = (form if edited is latest else merged).entry(latest.entry)
        if entry != latest.entry and (broken := broken_by(krites, posted, [entry])):
            return _form_page(request, krites, form, 409, id=id, base=seen or base, broken=broken)
        krites.edit(entry, base=latest.number, **signed(request))
    except StaleEditError:
        return save(request, krites, posted, id)
    except (FormError, KritesError) as error:
        return _failed(request, krites, form, error, id=id, base=seen or base)
    return _saved(request, krites, entry, "Saved.")


@router.post("/retire")
def retire(request: Request, krites: Cache, posted: Posted, id: str, base: int) -> Response:
    if not (latest := history(krites, id)[0]).retired:
        if confirming := unless_confirmed(request, krites, posted, [], [id]):
            return confirming
        latest = krites.retire(id, base=base, **signed(request)) or latest
    undo = link("/answers/restore", id=id, number=latest.number, base=latest.number)
    return done(request, "/answers", "Retired. Nobody gets that answer now.", undo=undo)


@router.post("/restore")
def restore(
    request: Request, krites: Cache, posted: Posted, id: str, number: int, base: int
) -> Response:
    versions = history(krites, id)
    entry = next((each.entry for each in versions if each.number == number), None)
    if entry is None:
        raise ConfigError("that version is no longer kept")
    if versions[0].retired or versions[0].entry != entry:
        reach = [at for at in differences(versions[0].entry, entry) if at.field in _CONDITIONS]
        if confirming := unless_confirmed(request, krites, posted, [entry], changes=reach):
            return confirming
        krites.restore(id, number, base=base, widen=True, **signed(request))
    return _saved(request, krites, entry, "Restored.")


@router.get("/versions")
def versions(request: Request, krites: Cache, id: str) -> Response:
    found = history(krites, id)
    changes = [differences(older.entry, newer.entry) for newer, older in pairwise(found)]
    rows = list(zip(found, [*changes, None], strict=True))
    return page(request, "versions.html", id=id, latest=found[0], rows=rows)


@router.get("/questions")
def questions(request: Request, krites: Cache, id: str, offset: Offset = 0) -> Response:
    latest, served = history(krites, id)[0], krites.served(id, offset=offset, limit=_QUESTIONS)
    # A verdict covers every way to type a question, so rejecting these would silence a wording.
    own = {plain_form(normalise(at)) for at in (latest.entry.question, *latest.entry.phrasings)}
    own_wordings = {row.hit_id for row in served.items if plain_form(row.question) in own}
    values = {"id": id, "latest": latest, "served": served, "own_wordings": own_wordings}
    return page(request, "served.html", offset=offset, size=_QUESTIONS, **values)


def _saved(request: Request, krites: Krites, entry: Curated, what: str) -> Response:
    reach = who_gets(krites, entry)
    address = link("/answers/edit", id=entry.id)
    return done(request, address, f"{what} {reach}", warn=reach.startswith("Nobody"))


def _failed(
    request: Request, krites: Krites, form: EntryForm, error: Exception, **values: Any
) -> Response:
    if isinstance(error, TakenError):
        problem = "this question, or a phrasing, already has an answer for this audience"
        values |= {"problems": {"question": problem}, "existing": error.existing}
        return _form_page(request, krites, form, 409, **values)
    if isinstance(error, FormError):
        return _form_page(request, krites, form, 422, problems=error.problems, **values)
    status = 422 if isinstance(error, ConfigError) else 503
    return _form_page(request, krites, form, status, failure=str(error), **values)


def _form_page(
    request: Request, krites: Krites, form: EntryForm, status: int = 200, **values: Any
) -> Response:
    """It works while the store is down, so that what was typed is still shown."""
    try:
        offered = audience_field.choices(krites, form.audience)
        latest = current(krites, values.get("id"))
    except KritesError:
        offered, latest = audience_field.grouped(form.audience), None
    blank: dict[str, Any] = dict.fromkeys(("id", "base", "theirs", "existing", "failure"))
    blank |= {"problems": {}, "clashes": [], "broken": [], "drafts": []}
    known = {"form": form, "latest": latest, "audiences": offered}
    return page(request, "answer.html", status, **blank | known | values)
