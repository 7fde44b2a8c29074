"""Uploading answers, with a preview of the changes, and downloading them."""

import io
import re
import zipfile
from dataclasses import asdict, dataclass, field
from functools import partial
from secrets import token_hex
from typing import Any, Literal, Self

from fastapi import APIRouter, Request
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from krites_core import Changes, ConfigError, Curated, Faq, Krites, read_faq, write_faq
from krites_core.curation.catalog import Progress
from krites_core.curation.changes import plan
from krites_core.curation.files.table import ColumnError
from krites_core.reporting.figures import counted
from krites_core.text import digest
from krites_core.web.console.checks import described
from krites_core.web.console.forms import Posted, author, download, file_name, read_upload, typed
from krites_core.web.limits import MAX_UPLOAD_BYTES, UPLOAD_PATH, Offset, size_in_words
from krites_core.web.rendering import link, page
from krites_core.web.site import Cache, Site, TheSite
from krites_core.web.uploads import GONE, Job, upload_of
from krites_core.web.words import FIELDS, conditions

router = APIRouter()

_OPTIONS = ("question_column", "answer_column", "sheet", "encoding", "base_url", "dates", "keys")
_ONE_COLUMN = ("status", "valid_from", "valid_until")
# The readers' messages name the command line's flags, and the form has a control for each.
_FLAG = re.compile(r"--([a-z]+(?:-[a-z]+)*)(?: '')?")
_CONTROLS = {
    "audience-column": "Audience columns",
    "base-url": "Help centre address",
    "ignore-column": "Ignore it",
}
_CHANGES = 25
_NOTES = 100
_SUMMARY_CHARS = 250


@dataclass(frozen=True, slots=True)
class Upload:
    """An uploaded file's name, and how to read it. `meanings` is by the name of a column."""

    name: str = ""
    options: dict[str, str] = field(default_factory=dict)
    meanings: dict[str, str] = field(default_factory=dict)
    retire_missing: bool = False

    @classmethod
    def posted(cls, name: str, form: FormData) -> Self:
        options = {option: typed(form, option).strip() for option in _OPTIONS}
        pairs = zip(form.getlist("column"), form.getlist("meaning"), strict=False)
        return cls(name, options, {str(at): str(it) for at, it in pairs}, "retire_missing" in form)

    def read(self, content: bytes) -> Faq:
        given: dict[str, Any] = {name: text for name, text in self.options.items() if text}
        given["day_first"] = {"day": True, "month": False}.get(given.pop("dates", ""))
        keys = [name.strip() for name in given.pop("keys", "").split(",") if name.strip()]
        meanings = self.meanings.items()
        given["audience_columns"] = keys + [name for name, it in meanings if it == "audience"]
        given["ignore_columns"] = [name for name, it in meanings if it == "ignore"]
        given |= {f"{it}_column": name for name, it in meanings if it in _ONE_COLUMN}
        return read_upload(self.name, content, partial(read_faq, **given))


@router.get(UPLOAD_PATH)
def upload_page(request: Request) -> Response:
    return _upload_page(request, Upload())


@router.post(UPLOAD_PATH)
def receive(request: Request, site: TheSite, form: Posted) -> Response:
    name, content = _received(form)
    if not name:
        return _upload_page(request, Upload.posted("", form), problem="choose a file or a folder")
    return _start_preview(site, site.uploads.keep(content), Upload.posted(name, form))


@router.post("/answers/preview")
def read_again(site: TheSite, form: Posted, job: str) -> Response:
    _job(site, job)
    name = site.uploads.result(job)["upload"]["name"]
    return _start_preview(site, upload_of(job), Upload.posted(name, form))


@router.get("/answers/preview")
def preview(request: Request, site: TheSite, job: str, offset: Offset = 0) -> Response:
    if site.uploads.job(f"{job}-import"):
        return RedirectResponse(link("/answers/import", job=job), 303)
    if (found := _job(site, job)).state != "done":
        return page(request, "progress.html", job=found, title="Reading the file")
    result = site.uploads.result(job)
    if "problem" in result:
        return _upload_page(request, Upload(**result.pop("upload")), job=job, **result)
    return page(request, "preview.html", job=job, plan=result, offset=offset, size=_CHANGES)


@router.post("/answers/import")
def start_import(request: Request, site: TheSite, job: str) -> Response:
    if not site.uploads.job(f"{job}-import"):
        if _job(site, job).state != "done" or "problem" in (previewed := site.uploads.result(job)):
            return RedirectResponse(link("/answers/preview", job=job), 303)
        site.uploads.start(f"{job}-import", partial(_import, site, job, previewed, author(request)))
    return RedirectResponse(link("/answers/import", job=job), 303)


@router.get("/answers/import")
def imported(request: Request, site: TheSite, job: str) -> Response:
    if (found := _job(site, f"{job}-import")).state != "done":
        return page(request, "progress.html", job=found, title="Importing")
    return page(request, "imported.html", counts=site.uploads.result(f"{job}-import"))


@router.get("/answers/download")
def as_file(krites: Cache, format: Literal["csv", "xlsx", "json", "yaml"] = "csv") -> Response:
    return download(f"vetted-answers.{format}", lambda path: write_faq(path, krites.curated()))


def _received(form: FormData) -> tuple[str, bytes]:
    """A folder becomes a zip, so that its reader checks the paths that the browser gave."""
    if isinstance(file := form.get("file"), UploadFile) and file_name(file.filename):
        return file_name(file.filename), file.file.read()
    files = [at for at in form.getlist("folder") if isinstance(at, UploadFile) and at.filename]
    if not files:
        return "", b""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for each in files:
            archive.writestr(str(each.filename), each.file.read())
    return file_name(f"{str(files[0].filename).partition('/')[0]}.zip"), packed.getvalue()


def _start_preview(site: Site, upload_id: str, upload: Upload) -> Response:
    job = f"{upload_id}-{token_hex(4)}"
    site.uploads.start(job, lambda _: _preview(site.krites, upload, site.uploads.content(job)))
    return RedirectResponse(link("/answers/preview", job=job), 303)


def _job(site: Site, job_id: str) -> Job:
    if job := site.uploads.job(job_id[:100]):
        return job
    raise HTTPException(404, GONE)


def _upload_page(request: Request, upload: Upload, **values: Any) -> Response:
    blank = {"job": "", "problem": "", "columns": [], "undecided": [], "upload": upload}
    limit = {"max_bytes": MAX_UPLOAD_BYTES, "max_size": size_in_words(MAX_UPLOAD_BYTES)}
    return page(request, "upload.html", 422 if values else 200, **blank | limit | values)


def _for_the_form(message: str) -> str:
    def control(flag: re.Match[str]) -> str:
        return f"“{_CONTROLS.get(flag[1], flag[1].replace('-', ' ').capitalize())}”"

    return _FLAG.sub(control, message)


def _preview(krites: Krites, upload: Upload, content: bytes) -> dict[str, Any]:
    """What importing the file would change, or the problem with it."""
    try:
        faq = upload.read(content)
        changes = krites.sync(faq, retire_missing=upload.retire_missing, dry_run=True)
    except ConfigError as error:
        found: dict[str, Any] = {"upload": asdict(upload), "problem": _for_the_form(str(error))}
        if isinstance(error, ColumnError):
            found |= {"columns": error.columns, "undecided": error.undecided}
        return found
    stored = {entry.id: entry for entry in krites.curated()}
    entries = stored | plan(faq, stored)[0]
    written = [entries[at] for at in (*changes.changed, *changes.added)]
    # What could be lost comes first.
    rows = [
        _row(kind, entries[at], changes)
        for kind in ("retired", "changed", "added")
        for at in getattr(changes, kind)
        if at in entries
    ]
    notes = [changes.advice] if changes.advice else []
    notes += [
        f"the file has no column for “{FIELDS.get(name, name)}”, so that stays as it is in"
        f" {counted(count, 'answer')}"
        for name, count in changes.kept.items()
    ]
    notes += [
        f"“{stored[at].question[:_SUMMARY_CHARS]}” is no longer in this file, and is still served"
        for at in changes.missing
        if at in stored and at not in changes.retired
    ]
    notes += [
        f"two answers have the wording “{each.questions[0][:_SUMMARY_CHARS]}”, so one loses it"
        for each in changes.conflicts
    ]
    notes += map(_for_the_form, faq.notes)
    return {
        "upload": asdict(upload),
        "counts": _counts(changes),
        "rows": rows,
        "notes": notes[:_NOTES],
        "note_count": len(notes),
        "broken": described(krites, krites.would_break(written, changes.retired), written),
        "replaces": _replaced(changes),
    }


def _row(kind: str, entry: Curated, changes: Changes) -> dict[str, Any]:
    badges = [(counted(len(entry.phrasings), "phrasing"), "")] if entry.phrasings else []
    if len(entry.answer) > 4 * _SUMMARY_CHARS:
        badges.append((counted(len(entry.answer.split()), "word"), ""))
    return {
        "kind": kind,
        "question": entry.question[:_SUMMARY_CHARS],
        "answer": entry.answer[:_SUMMARY_CHARS],
        "badges": conditions(entry) + badges,
        "fields": [asdict(each) for each in changes.differences.get(entry.id, ())],
    }


def _replaced(changes: Changes) -> str:
    """A digest of what an import would overwrite or retire."""
    return digest(repr(changes.differences), *changes.retired)


def _import(
    site: Site, job: str, previewed: dict[str, Any], by: str, progress: Progress
) -> dict[str, int]:
    upload = Upload(**previewed["upload"])
    faq = upload.read(site.uploads.content(job))
    sync = partial(site.krites.sync, faq, retire_missing=upload.retire_missing)
    if _replaced(sync(dry_run=True)) != previewed["replaces"]:
        raise ConfigError(
            "the answers have changed since this preview, so nothing was imported. Upload the file"
            " again to see what it would change now"
        )
    changes = sync(progress=progress, source=upload.name, author=by)
    site.uploads.drop_content(job)
    return _counts(changes)


def _counts(changes: Changes) -> dict[str, int]:
    kinds = ("added", "changed", "retired", "unchanged")
    return {kind: len(getattr(changes, kind)) for kind in kinds}
