"""Uploading a file of answers, with a preview of the changes, and downloading one."""

import re
import shutil
import tempfile
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Request
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from krites_core import Changes, ConfigError, Curated, Faq, Krites, read_faq, write_faq
from krites_core.reporting.figures import counted
from krites_core.text import digest
from krites_core.web.console.forms import Offset, Posted, typed
from krites_core.web.jobs import Job, Jobs, Progress
from krites_core.web.limits import MAX_UPLOAD_BYTES, UPLOAD_PATH, size_in_words
from krites_core.web.rendering import link, page
from krites_core.web.site import Cache, Site, TheSite
from krites_core.web.words import FIELDS, conditions

router = APIRouter()

_OPTIONS = ("question_column", "answer_column", "audience_columns", "sheet", "encoding", "dates")
# The readers' messages name the command line's flags, and the form has a field for each.
_FLAGS = {
    "--question-column": "Question column",
    "--answer-column": "Answer column",
    "--audience-column": "Audience columns",
    "--sheet": "Sheet",
    "--encoding": "Encoding",
    "--day-first": "Day first",
    "--month-first": "Month first",
}
_CHANGES = 25
_NOTES = 100
_SUMMARY_CHARS = 250
_NAME_CHARS = 50


@dataclass(frozen=True, slots=True)
class Upload:
    """An uploaded file's name, and how to read it."""

    name: str
    options: dict[str, str]
    retire_missing: bool

    def path(self, folder: Path) -> Path:
        return folder / "upload" / self.name

    def read(self, folder: Path) -> Faq:
        options: dict[str, Any] = {name: text for name, text in self.options.items() if text}
        listed = options.pop("audience_columns", "").split(",")
        audience_columns = [name.strip() for name in listed if name.strip()]
        day_first = {"day": True, "month": False}.get(options.pop("dates", ""))
        path = self.path(folder)
        return read_faq(path, audience_columns=audience_columns, day_first=day_first, **options)


@router.get(UPLOAD_PATH)
def upload_page(request: Request) -> Response:
    return _upload_page(request, Upload("", {}, retire_missing=False))


@router.post(UPLOAD_PATH)
def receive(request: Request, site: TheSite, form: Posted) -> Response:
    file, options = form.get("file"), {name: typed(form, name).strip() for name in _OPTIONS}
    given = file.filename or "" if isinstance(file, UploadFile) else ""
    name = re.sub(r"[^\w .()-]", "_", given)[-_NAME_CHARS:].strip(". ")
    upload = Upload(name, options, "retire_missing" in form)
    if not (name and isinstance(file, UploadFile)):
        return _upload_page(request, upload, "choose a file")

    def keep(folder: Path) -> None:
        upload.path(folder).parent.mkdir()
        with upload.path(folder).open("wb") as copy:
            shutil.copyfileobj(file.file, copy)

    job = site.jobs.start("preview", partial(_preview, site.krites, upload), keep)
    return RedirectResponse(link("/answers/preview", job=job), 303)


@router.get("/answers/preview")
def preview(request: Request, site: TheSite, job: str, offset: Offset = 0) -> Response:
    found = _job(site.jobs, "preview", job)
    if found.state != "done":
        return page(request, "progress.html", job=found, title="Reading the file", back=UPLOAD_PATH)
    plan = site.jobs.result(found)
    if "problem" in plan:
        return _upload_page(request, Upload(**plan["upload"]), plan["problem"])
    return page(request, "preview.html", job=job, plan=plan, offset=offset, size=_CHANGES)


@router.post("/answers/import")
def start_import(site: TheSite, job: str) -> Response:
    previewed = _job(site.jobs, "preview", job)
    if previewed.state != "done" or "problem" in (plan := site.jobs.result(previewed)):
        return RedirectResponse(link("/answers/preview", job=job), 303)
    work = partial(_import, site, job, plan)
    return RedirectResponse(link("/answers/import", job=site.jobs.start("import", work)), 303)


@router.get("/answers/import")
def imported(request: Request, site: TheSite, job: str) -> Response:
    found = _job(site.jobs, "import", job)
    if found.state != "done":
        return page(request, "progress.html", job=found, title="Importing", back=UPLOAD_PATH)
    return page(request, "imported.html", counts=site.jobs.result(found))


@router.get("/answers/download")
def download(krites: Cache, format: Literal["csv", "xlsx", "json", "yaml"] = "csv") -> Response:
    name = f"vetted-answers.{format}"
    with tempfile.TemporaryDirectory() as folder:
        write_faq(Path(folder, name), krites.curated())
        content = Path(folder, name).read_bytes()
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


def _job(jobs: Jobs, kind: str, job_id: str) -> Job:
    if job := jobs.get(kind, job_id):
        return job
    raise HTTPException(404, "That upload is no longer kept. Please upload the file again.")


def _upload_page(request: Request, upload: Upload, problem: str = "") -> Response:
    limit = {"max_bytes": MAX_UPLOAD_BYTES, "max_size": size_in_words(MAX_UPLOAD_BYTES)}
    status = 422 if problem else 200
    return page(request, "upload.html", status, upload=upload, problem=problem, **limit)


def _preview(krites: Krites, upload: Upload, folder: Path, _: Progress) -> dict[str, Any]:
    """What importing the file would change, or the problem with it."""

    def for_the_form(message: str) -> str:
        for flag, label in _FLAGS.items():
            message = message.replace(flag, f"“{label}”")
        return message.replace(str(upload.path(folder)), upload.name)

    try:
        faq = upload.read(folder)
        changes = krites.sync(faq, retire_missing=upload.retire_missing, dry_run=True)
    except ConfigError as error:
        upload.path(folder).unlink()
        return {"upload": asdict(upload), "problem": for_the_form(str(error))}
    entries = {entry.id: entry for entry in faq.entries}
    entries |= {entry.id: entry for entry in krites.curated()}
    # What could be lost comes first.
    rows = [
        _row(kind, entries[at], changes)
        for kind in ("retired", "changed", "added")
        for at in getattr(changes, kind)
        if at in entries
    ]
    notes = [
        f"the file has no column for “{FIELDS.get(name, name)}”, so that stays as it is in"
        f" {counted(count, 'answer')}"
        for name, count in changes.kept.items()
    ]
    return {
        "upload": asdict(upload),
        "counts": _counts(changes),
        "rows": rows,
        "notes": notes + [for_the_form(note) for note in faq.notes[:_NOTES]],
        "note_count": len(notes) + len(faq.notes),
        "replaces": _replaced(changes),
    }


def _row(kind: str, entry: Curated, changes: Changes) -> dict[str, Any]:
    phrasings = [(counted(len(entry.phrasings), "phrasing"), "")] if entry.phrasings else []
    return {
        "kind": kind,
        "question": entry.question[:_SUMMARY_CHARS],
        "answer": entry.answer[:_SUMMARY_CHARS],
        "badges": conditions(entry) + phrasings,
        "fields": [asdict(each) for each in changes.differences.get(entry.id, ())],
    }


def _replaced(changes: Changes) -> str:
    """A digest of what an import would overwrite or retire."""
    return digest(repr(changes.differences), *changes.retired)


def _import(
    site: Site, preview: str, previewed: dict[str, Any], _: Path, progress: Progress
) -> dict[str, int]:
    upload = Upload(**previewed["upload"])
    faq = upload.read(site.jobs.folder(preview))
    sync = partial(site.krites.sync, faq, retire_missing=upload.retire_missing)
    if _replaced(sync(dry_run=True)) != previewed["replaces"]:
        raise ConfigError(
            "the answers have changed since this preview, so nothing was imported. Upload the file"
            " again to see what it would change now"
        )
    changes = sync(progress=progress, source=upload.name)
    site.jobs.delete(preview)
    return _counts(changes)


def _counts(changes: Changes) -> dict[str, int]:
    kinds = ("added", "changed", "retired", "unchanged")
    return {kind: len(getattr(changes, kind)) for kind in kinds}
