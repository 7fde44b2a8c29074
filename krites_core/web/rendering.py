"""Renders the console's templates."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse

from krites_core.curation.fields import format_audience
from krites_core.reporting.page import environment
from krites_core.web import words
from krites_core.web.marking import marked

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def own_path(address: str, otherwise: str) -> str:
    """`address`, if it is on this server."""
    return address if _OWN_PATH.fullmatch(address) else otherwise


def link(path: str, query: Mapping[str, object] | None = None, /, **more: object) -> str:
    """An address with the parameters that have a value."""
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


_templates = environment("krites_core.web")
_templates.globals |= {"link": link, "marked": marked, "words": words}
_templates.filters |= {"moment": words.moment, "audience_text": format_audience}


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """A page. It shows the notice that the last change left in the session, once.

    A page that answers a post stands in the browser's history as `came_from`, so that Back and
    reload never send the post again.
    """
    session = request.scope.get("session", {})
    shared = {
        "here": request.scope["path"],
        "query": dict(request.query_params),
        "form_token": session.get("form", ""),
        "notice": session.pop("notice", None) if status == 200 else None,
        "came_from": _referrer(request) if request.method == "POST" else "",
    }
    return HTMLResponse(_templates.get_template(template).render(shared | values), status)


def _referrer(request: Request) -> str:
    try:
        parts = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return own_path(f"{parts.path}?{parts.query}".rstrip("?"), "/")
