"""Signing in and out, and setting a password."""

from fastapi import APIRouter, Depends, Request
from starlette.responses import RedirectResponse, Response

from krites_core import ConfigError
from krites_core.web.access import Role
from krites_core.web.console.forms import Posted, check_form_token, typed
from krites_core.web.rendering import link, own_path, page
from krites_core.web.site import Site, TheSite
from krites_core.web.users import MIN_PASSWORD_CHARS, TooManyGuessesError, User

router = APIRouter()

_PROBLEMS = {
    Role.ANYONE: "That is not this server's admin token. It may have changed since a restart.",
    Role.APP: "That is the API token. The console needs the admin token.",
}


@router.get("/sign-in")
def sign_in_page(request: Request, site: TheSite, token: str = "", next: str = "/") -> Response:
    return _by_token(request, site, token, next) if token else _page(request, site, next)


@router.post("/sign-in")
def sign_in(request: Request, site: TheSite, form: Posted) -> Response:
    name, then = typed(form, "name"), typed(form, "next")
    if "name" not in form:
        return _by_token(request, site, typed(form, "token"), then)
    try:
        user = site.users.verify(name, typed(form, "password"))
    except TooManyGuessesError as error:
        return _page(request, site, then, 429, name, password=str(error))
    if user is None:
        return _page(request, site, then, 401, name, password="that name or password is wrong")
    return _enter(request, site, user, then)


@router.post("/sign-out", dependencies=[Depends(check_form_token)])
def sign_out(request: Request, site: TheSite) -> Response:
    reply = RedirectResponse("/sign-in", 303)
    site.sessions.close(request, reply)
    return reply


# Opening the link uses nothing up, since a mail scanner may open it first.
@router.get("/welcome")
def welcome(request: Request, site: TheSite, token: str = "") -> Response:
    return _welcome_page(request, site, token)


@router.post("/welcome")
def set_password(request: Request, site: TheSite, form: Posted) -> Response:
    token = typed(form, "token")
    try:
        user = site.users.accept(token, typed(form, "password"))
    except ConfigError as error:
        return _welcome_page(request, site, token, str(error))
    return _enter(request, site, user, "/")


def _by_token(request: Request, site: Site, token: str, then: str) -> Response:
    if problem := _PROBLEMS.get(site.tokens.role(token.strip())):
        return _page(request, site, then, 401, token=problem)
    return _enter(request, site, None, then)


def _enter(request: Request, site: Site, user: User | None, then: str) -> Response:
    reply = RedirectResponse(own_path(then, "/"), 303)
    site.sessions.open(request, reply, user)
    return reply


def _page(
    request: Request, site: Site, then: str, status: int = 200, name: str = "", **problems: str
) -> Response:
    values = {"next": then, "name": name, "problems": problems, "named": bool(site.users.all())}
    return page(request, "sign_in.html", status, **values)


def _welcome_page(request: Request, site: Site, token: str, problem: str = "") -> Response:
    user = site.users.invited(token)
    values = {"user": user, "token": token, "problem": problem, "least": MIN_PASSWORD_CHARS}
    status = 410 if user is None else 422 if problem else 200
    return page(request, "welcome.html", status, came_from=link("/welcome", token=token), **values)
