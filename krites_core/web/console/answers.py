"""Answers: search, add, edit, retire and restore, with each one's versions and questions."""

from itertools import pairwise
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from krites_core import ConfigError, Krites, KritesError, StaleEditError
from krites_core.curation.changes import differences
from krites_core.text import normalise
from krites_core.web.console.entry_form import EntryForm, FormError
from krites_core.web.console.forms import SOURCE, Offset, Posted, done, own_path, typed
from krites_core.web.entries import add_new, current, history, rival
from krites_core.web.rendering import link, page
from krites_core.web.site import Cache

router = APIRouter(prefix="/answers")

_ANSWERS = 25
_QUESTIONS = 20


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
    return _form_page(request, EntryForm(question=krites.case(case).question if case else ""))


# A post, so that customers' questions stay out of the browser's history and proxies' logs.
@router.post("/start")
def start(request: Request, posted: Posted) -> Response:
    question, audience = typed(posted, "question"), typed(posted, "audience")
    return _form_page(request, EntryForm(question=question, audience=audience))


@router.post("/new")
def add(
    request: Request, krites: Cache, posted: Posted, case: str = "", back: str = ""
) -> Response:
    """An answer that was written for a `case` in review also decides it, and leads `back`."""
    form = EntryForm.posted(posted)
    try:
        entry = form.entry(None)
        if existing := rival(krites, entry):
            problems = {"question": "this question already has an answer for this audience"}
            return _form_page(request, form, 409, problems=problems, existing=existing)
        entry = add_new(krites, entry, SOURCE)
    except FormError as error:
        return _form_page(request, form, 422, problems=error.problems)
    except KritesError as error:
        return _form_page(request, form, _status(error), failure=str(error))
    address = link("/answers/edit", id=entry.id)
    if not case:
        return done(request, address, "Added.")
    try:
        krites.decide(case, entry.id)
        notice = "Added. That question now gets your new answer."
    except KritesError:
        notice = "Added. That question cannot get it now, so it still waits."
    return done(request, own_path(back, "/review"), notice, see=("Open the answer", address))


@router.get("/edit")
def edit(request: Request, krites: Cache, id: str) -> Response:
    latest = history(krites, id)[0]
    form = EntryForm.of(latest.entry)
    return _form_page(request, form, id=id, base=latest.number, latest=latest)


@router.post("/edit")
def save(request: Request, krites: Cache, posted: Posted, id: str, base: int) -> Response:
    form = EntryForm.posted(posted)
    try:
        return _save(request, krites, form, id, base)
    except FormError as error:
        latest = current(krites, id)
        values = {"id": id, "base": base, "latest": latest, "problems": error.problems}
        return _form_page(request, form, 422, **values)
    except KritesError as error:
        return _form_page(request, form, _status(error), id=id, base=base, failure=str(error))


def _save(request: Request, krites: Krites, form: EntryForm, id: str, base: int) -> Response:
    versions = history(krites, id)
    edited = next((each for each in versions if each.number == base), versions[-1]).entry
    try:
        krites.edit(form.entry(edited), base=base, source=SOURCE)
    except StaleEditError:
        latest = history(krites, id)[0]
        values = {"id": id, "base": latest.number, "latest": latest}
        merged, theirs = form.onto(edited, latest.entry), differences(edited, latest.entry)
        return _form_page(request, merged, 409, theirs=theirs, **values)
    return done(request, link("/answers/edit", id=id), "Saved.")


@router.post("/retire")
def retire(request: Request, krites: Cache, id: str, base: int) -> Response:
    krites.retire(id, base=base, source=SOURCE)
    undo = link("/answers/restore", id=id, number=base, base=history(krites, id)[0].number)
    return done(request, "/answers", "Retired. That answer is no longer served.", undo=undo)


@router.post("/restore")
def restore(request: Request, krites: Cache, id: str, number: int, base: int) -> Response:
    krites.restore(id, number, base=base, source=SOURCE)
    return done(request, link("/answers/edit", id=id), "Restored.")


@router.get("/versions")
def versions(request: Request, krites: Cache, id: str) -> Response:
    found = history(krites, id)
    changes = [differences(older.entry, newer.entry) for newer, older in pairwise(found)]
    rows = list(zip(found, [*changes, None], strict=True))
    return page(request, "versions.html", id=id, latest=found[0], rows=rows)


@router.get("/questions")
def questions(request: Request, krites: Cache, id: str, offset: Offset = 0) -> Response:
    latest, served = history(krites, id)[0], krites.served(id, offset=offset, limit=_QUESTIONS)
    # A verdict cannot take an entry's own wording from it; only an edit can.
    own_wordings = set(map(normalise, (latest.entry.question, *latest.entry.phrasings)))
    values = {"id": id, "latest": latest, "served": served, "own_wordings": own_wordings}
    return page(request, "served.html", offset=offset, size=_QUESTIONS, **values)


def _status(error: KritesError) -> int:
    return 422 if isinstance(error, ConfigError) else 503


def _form_page(request: Request, form: EntryForm, status: int = 200, **values: Any) -> Response:
    blank = dict.fromkeys(("id", "base", "latest", "theirs", "existing", "failure"))
    return page(request, "answer.html", status, form=form, **blank | {"problems": {}} | values)
