"""Admin: the console's users, and erasing a customer."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from krites_core import ConfigError
from krites_core.web import words
from krites_core.web.console.forms import Posted, done, typed
from krites_core.web.rendering import page
from krites_core.web.site import Site, TheSite
from krites_core.web.users import INVITATION_DAYS, invitation_link

router = APIRouter(prefix="/admin")


@router.get("")
def admin(request: Request, site: TheSite) -> Response:
    return _page(request, site)


@router.post("/add")
def add(request: Request, site: TheSite, form: Posted) -> Response:
    name, role = typed(form, "name"), typed(form, "role")
    try:
        return _invited(request, site, name, site.users.add(name, role))
    except ConfigError as error:
        return _page(request, site, 422, problems={"name": str(error)}, name=name, role=role)


@router.post("/reset")
def reset(request: Request, site: TheSite, form: Posted) -> Response:
    name = typed(form, "name")
    question = f"End the password and the sessions of {words.quoted(name)}, and make a new link?"
    return _ask(request, form, question) or _invited(request, site, name, site.users.reset(name))


@router.post("/role")
def set_role(request: Request, site: TheSite, form: Posted) -> Response:
    name, role = typed(form, "name"), typed(form, "role")
    site.users.set_role(name, role)
    stays = name != request.state.visitor.name or role == "admin"
    notice = f"The role of {words.quoted(name)} is now {role}."
    return done(request, "/admin" if stays else "/", notice)


@router.post("/remove")
def remove(request: Request, site: TheSite, form: Posted) -> Response:
    name = typed(form, "name")
    question = f"Remove {words.quoted(name)}? Their verdicts and versions stay."
    if asking := _ask(request, form, question):
        return asking
    if site.users.find(name):
        site.users.remove(name)
    return done(request, "/admin", f"Removed {words.quoted(name)}, who is signed out everywhere.")


@router.post("/erase")
def erase(request: Request, site: TheSite, form: Posted) -> Response:
    if not (tenant := typed(form, "tenant").strip()):
        return _page(request, site, 422, problems={"tenant": "name the customer"})
    if not site.krites.holds(tenant):
        problem = "nothing is stored under that name. It has to match exactly"
        if "anyway" not in form:
            return _page(request, site, 422, problems={"tenant": problem}, tenant=tenant)
    question = f"Erase all that came from {words.quoted(tenant)}? This cannot be undone."
    if asking := _ask(request, form, question):
        return asking
    site.krites.forget(tenant)
    stays = "apart from any wording that was added to a vetted answer"
    return done(request, "/admin", f"Erased all that came from {words.quoted(tenant)}, {stays}.")


def _ask(request: Request, form: Posted, question: str) -> Response | None:
    if "anyway" in form:
        return None
    return page(request, "confirm.html", question=question, posted=form, broken=[], changes=[])


def _invited(request: Request, site: Site, name: str, token: str) -> Response:
    """The link is in this one reply, and only its hash is stored."""
    address = invitation_link(str(request.base_url), token)
    return _page(request, site, invitation=(name, address, INVITATION_DAYS))


def _page(request: Request, site: Site, status: int = 200, **values: Any) -> Response:
    blank: dict[str, Any] = {"problems": {}, "invitation": None, "role": "reviewer"}
    blank |= {"name": "", "tenant": ""}
    return page(request, "admin.html", status, users=site.users.all(), **blank | values)
