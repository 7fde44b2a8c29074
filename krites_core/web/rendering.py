"""Renders the console's templates."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from itsdangerous import URLSafeSerializer
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from krites_core.curation.fields import format_audience
from krites_core.reporting.page import environment
from krites_core.text import digest
from krites_core.web import words
from krites_core.web.access import Role
from krites_core.web.marking import marked
from krites_core.web.sessions import NOBODY, cookie, set_cookie

_NOTICE_SECONDS = 60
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
_templates.filters |= {"moment": words.moment, "audience_text": format_audience, "digest": digest}


def leave_notice(request: Request, reply: Response, notice: Mapping[str, Any]) -> None:
    """Leave a notice for the next page, in a cookie that is signed for this session."""
    set_cookie(request, reply, "notice", _signer(request).dumps(notice), _NOTICE_SECONDS)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """A page. It shows the notice that the last change left, once.

    After a post, the page's script replaces its address in the browser's history with
    `came_from`. Back and reload then never send the post again.
    """
    visitor = getattr(request.state, "visitor", NOBODY)
    left = cookie(request, "notice") if status == 200 and template != "progress.html" else ""
    genuine, notice = _signer(request).loads_unsafe(left) if left else (False, None)
    shared = {
        "here": request.scope["path"],
        "query": dict(request.query_params),
        "visitor": visitor,
        "may_edit": visitor.role >= Role.EDITOR,
        "is_admin": visitor.role >= Role.ADMIN,
        "notice": notice if genuine else None,
        "came_from": _referrer(request) if request.method == "POST" else "",
    }
    reply = HTMLResponse(_templates.get_template(template).render(shared | values), status)
    if left:
        set_cookie(request, reply, "notice", "", 0)
    return reply


def _signer(request: Request) -> URLSafeSerializer:
    return URLSafeSerializer(getattr(request.state, "visitor", NOBODY).form_token or "none")


def _referrer(request: Request) -> str:
    try:
        parts = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return own_path(f"{parts.path}?{parts.query}".rstrip("?"), "/")
