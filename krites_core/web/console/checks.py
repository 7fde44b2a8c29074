"""Checks: questions with the answer that each should get, and the changes that would break them."""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request
from starlette.datastructures import FormData, UploadFile
from starlette.responses import Response

from krites_core import Check, CheckResult, ConfigError, Curated, Krites, read_checks
from krites_core.curation.fields import format_audience
from krites_core.curation.files.writing import write_rows
from krites_core.reporting.figures import counted
from krites_core.web import words
from krites_core.web.console.audience_field import audience_from, posted_pairs
from krites_core.web.console.forms import Posted, done, download, file_name, read_upload, typed
from krites_core.web.entries import current
from krites_core.web.limits import Offset
from krites_core.web.rendering import page
from krites_core.web.site import Cache

router = APIRouter(prefix="/checks")

_CHECKS = 25


@router.get("")
def checks(request: Request, krites: Cache, offset: Offset = 0) -> Response:
    return _page(request, krites, offset)


@router.post("/add")
def add(request: Request, krites: Cache, form: Posted, id: str = "") -> Response:
    """Keep a check. With `id`, change what that one expects."""
    expected = typed(form, "expected") or None
    if id:
        if (old := next((each for each in krites.checks() if each.id == id), None)) is None:
            raise ConfigError("that check has been removed")
        check = Check(old.question, expected, audience=old.audience, tenant=old.tenant)
    else:
        audience, tenant = audience_from(posted_pairs(form)), typed(form, "tenant").strip()
        check = Check(typed(form, "question").strip(), expected, audience=audience, tenant=tenant)
    notice, warn = keep(krites, [check])
    return done(request, "/checks", notice, warn=warn)


@router.post("/remove")
def remove(request: Request, krites: Cache, id: str) -> Response:
    krites.drop_check(id)
    return done(request, "/checks", "Removed that check. What customers get has not changed.")


@router.post("/upload")
def upload(request: Request, krites: Cache, form: Posted) -> Response:
    file = form.get("file")
    if not (isinstance(file, UploadFile) and (name := file_name(file.filename))):
        return _page(request, krites, 0, problem="choose a file")
    try:
        notice, warn = keep(krites, read_upload(name, file.file.read(), read_checks))
    except ConfigError as error:
        problem = str(error).partition(" Choose among")[0]
        return _page(request, krites, 0, problem=f"nothing was read from {problem}")
    return done(request, "/checks", notice, warn=warn)


@router.get("/download")
def as_file(krites: Cache) -> Response:
    rows = [
        {"question": at.question, "expected": at.expected or ""}
        | {"audience": format_audience(at.audience)}
        for at in krites.checks()
    ]
    header = ["question", "expected", "audience"]
    return download("checks.csv", lambda path: write_rows(path, header, rows))


def keep(krites: Krites, given: Sequence[Check]) -> tuple[str, bool]:
    """Keep checks, and return what to tell the owner and whether that is bad news.

    It raises no `ConfigError`, since the change that they came with has already been saved.
    """
    checks = list({check.id: check for check in given}.values())
    try:
        krites.keep_checks(checks)
    except ConfigError as error:
        return f"No check was kept. {words.in_owners_words(str(error))}", True
    failing = sum(not each.passed for each in krites.check(checks))
    if len(checks) == 1:
        result = "It fails." if failing else "It passes."
    else:
        result = f"{len(checks) - failing:,} of them now pass."
    return f"Kept {counted(len(checks), 'check')}. {result}", failing > 0


def described(krites: Krites, results: Sequence[CheckResult], new: Sequence[Curated] = ()) -> Any:
    """Results as plain data for a page, with each answer's question in place of its id."""
    questions = {entry.id: entry.question for entry in new}

    def named(curated_id: str | None) -> str | None:
        latest = current(krites, curated_id)
        return questions.get(curated_id or "") or (latest.entry.question if latest else curated_id)

    return [
        {"id": each.check.id, "question": each.check.question, "audience": each.check.audience}
        | {"passed": each.passed, "reason": words.reason(each), "got_id": each.got}
        | {"expected": named(each.check.expected), "got": named(each.got)}
        for each in results
    ]


def broken_by(
    krites: Krites, form: FormData, entries: Sequence[Curated], retired: Sequence[str] = ()
) -> Any:
    """The checks that a change would break, unless the form says to go ahead."""
    if "anyway" in form:
        return []
    return described(krites, krites.would_break(entries, retired), entries)


def unless_confirmed(
    request: Request,
    krites: Krites,
    form: FormData,
    entries: Sequence[Curated],
    retired: Sequence[str] = (),
    changes: Sequence[object] = (),
) -> Response | None:
    """A page that asks first, if the change would break checks or has `changes` to point out."""
    broken = broken_by(krites, form, entries, retired)
    if broken or (changes and "anyway" not in form):
        return page(request, "confirm.html", broken=broken, changes=changes, posted=form)
    return None


def _page(request: Request, krites: Krites, offset: int, problem: str = "") -> Response:
    results = sorted(krites.check(), key=lambda each: each.passed)
    return page(
        request,
        "checks.html",
        422 if problem else 200,
        rows=described(krites, results[offset : offset + _CHECKS]),
        total=len(results),
        failing=sum(not each.passed for each in results),
        offset=offset,
        size=_CHECKS,
        problem=problem,
        here="/checks",
    )
