"""Renders the console's templates."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse

from krites_core.reporting.figures import plain
from krites_core.reporting.page import environment
from krites_core.web import words


def link(path: str, query: Mapping[str, object] | None = None, /, **more: object) -> str:
    """An address with the parameters that have a value."""
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def _moment(seconds: float) -> str:
    when = datetime.fromtimestamp(seconds, UTC)
    return f"{when.day} {when:%b %Y, %H:%M} UTC"


def _one_line(text: str, limit: int) -> str:
    return plain(" ".join(text[: 2 * limit].split()), limit)


def _paragraphs(text: str) -> str:
    """Text with its line breaks, and with other controls spelled out so that nothing obeys them."""
    return "\n".join(plain(line.expandtabs()) for line in text.splitlines())


_templates = environment("krites_core.web")
_templates.globals |= {"link": link, "words": words}
_templates.filters |= {"moment": _moment, "one_line": _one_line, "paragraphs": _paragraphs}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """A page. It shows the notice that the last change left in the session, once."""
    session = request.scope.get("session", {})
    shared = {
        "here": request.scope["path"],
        "query": dict(request.query_params),
        "form_token": session.get("form", ""),
        "notice": session.pop("notice", None) if status == 200 else None,
    }
    return HTMLResponse(_templates.get_template(template).render(shared | values), status)
