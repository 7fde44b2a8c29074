"""The console: a module for each screen."""

from fastapi import Depends, FastAPI

from krites_core.web.console import (
    admin,
    answers,
    checks,
    files,
    gaps,
    overview,
    review,
    sign_in,
    trial,
)
from krites_core.web.console.forms import check_form_token

SCREENS = (overview, review, answers, files, gaps, checks, trial, admin)


def add_to(app: FastAPI) -> None:
    app.include_router(sign_in.router, include_in_schema=False)
    for screen in SCREENS:
        app.include_router(
            screen.router, include_in_schema=False, dependencies=[Depends(check_form_token)]
        )
