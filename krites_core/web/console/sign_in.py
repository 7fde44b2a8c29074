"""Signing in with the admin token, and out."""

import secrets

from fastapi import APIRouter, Depends, Request
from starlette.responses import RedirectResponse, Response

from krites_core.web.access import Role
from krites_core.web.console.forms import Posted, check_form_token, typed
from krites_core.web.rendering import own_path, page
from krites_core.web.site import site_of

router = APIRouter()

_PROBLEMS = {
    Role.ANYONE: "That is not this server's admin token. It may have changed since a restart.",
    Role.APP: "That is the API token. The console needs the admin token.",
}


@router.get("/sign-in")
async def sign_in_page(request: Request, token: str = "", next: str = "/") -> Response:
    if token:
        return _sign_in(request, token, next)
    return page(request, "sign_in.html", next=next, problem="")


@router.post("/sign-in")
async def sign_in(request: Request, form: Posted) -> Response:
    return _sign_in(request, typed(form, "token"), typed(form, "next"))


@router.post("/sign-out", dependencies=[Depends(check_form_token)])
async def sign_out(request: Request) -> Response:
    request.session.clear()
    return RedirectResponse("/sign-in", 303)


def _sign_in(request: Request, token: str, then: str) -> Response:
    if problem := _PROBLEMS.get(site_of(request).tokens.role(token.strip())):
        return page(request, "sign_in.html", 401, next=then, problem=problem)
    # A session that is already open keeps its token, so that forms in other tabs still work.
    request.session["form"] = request.session.get("form") or secrets.token_urlsafe(16)
    return RedirectResponse(own_path(then, "/"), 303)
