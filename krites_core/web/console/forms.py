"""What the console's screens share: posted forms, page numbers, and the redirect after a change."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Query, Request
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse

from krites_core.web.access import same_secret
from krites_core.web.limits import MAX_BODY_BYTES, MAX_OFFSET

SOURCE = "console"
"""What a version saved here gives as its source."""

Offset = Annotated[int, Query(ge=0, le=MAX_OFFSET)]


async def _posted(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=1, max_part_size=MAX_BODY_BYTES) as form:
        yield form


Posted = Annotated[FormData, Depends(_posted)]


def typed(form: FormData, name: str) -> str:
    """A field's text, with the line ends that were typed and not those that a browser sends."""
    value = form.get(name)
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""


async def check_form_token(request: Request, form: Posted) -> None:
    """A change made with the session's cookie must come from a form that the session was given."""
    changes = request.method == "POST" and request.state.by_cookie
    if changes and not same_secret(typed(form, "form_token"), request.session["form"]):
        raise HTTPException(403, "That page is out of date. Go back, reload it and try again.")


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
    request.session["notice"] = {"text": notice, "undo": undo, "see": see, "warn": warn}
    return RedirectResponse(address, 303)
