"""What the console's screens share: posted forms, files, and the redirect after a change."""

import re
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from krites_core import ConfigError
from krites_core.web.access import same_secret
from krites_core.web.limits import MAX_BODY_BYTES, MAX_FILES
from krites_core.web.rendering import leave_notice

_NAME_CHARS = 50

T = TypeVar("T")


async def _posted(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=MAX_FILES, max_part_size=MAX_BODY_BYTES) as form:
        yield form


Posted = Annotated[FormData, Depends(_posted)]


def typed(form: FormData, name: str) -> str:
    """A field's text, with the line ends that were typed and not those that a browser sends."""
    value = form.get(name)
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""


def file_name(given: str | None) -> str:
    """A name for an uploaded file that is safe in any folder, or ""."""
    return re.sub(r"[^\w .()-]", "_", given or "")[-_NAME_CHARS:].strip(". ")


def read_upload(name: str, content: bytes, read: Callable[[Path], T]) -> T:
    """Call a reader on an uploaded file. Its `ConfigError` names no path of the server's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        try:
            return read(Path(folder, name))
        except ConfigError as error:
            error.args = (str(error).replace(f"{folder}/", ""),)
            raise


def download(name: str, write: Callable[[Path], None]) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        content = Path(folder, name).read_bytes()
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


def author(request: Request) -> str:
    return request.state.visitor.name or "the admin token"


def signed(request: Request) -> dict[str, str]:
    """The arguments that say where a new version came from."""
    return {"source": "console", "author": author(request)}


async def check_form_token(request: Request, form: Posted) -> None:
    """A browser sends its cookie unasked, so a change must come from a form that it was given."""
    token = request.state.visitor.form_token
    if request.method == "POST" and token and not same_secret(typed(form, "form_token"), token):
        raise HTTPException(403, "That page is out of date. Go back and try again.")


def done(
    request: Request,
    address: str,
    notice: str,
    *,
    undo: str = "",
    see: tuple[str, str] | None = None,
    warn: bool = False,
) -> RedirectResponse:
    """Go on to a page that shows `notice`.

    `undo` is where the notice's Undo button posts, and `see` a link's label and address. `warn`
    says that the change was saved and did not have the effect that one would expect.
    """
    reply = RedirectResponse(address, 303)
    leave_notice(request, reply, {"text": notice, "undo": undo, "see": see, "warn": warn})
    return reply
