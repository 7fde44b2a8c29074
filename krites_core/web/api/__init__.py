"""The HTTP API: the request path for apps, and curating and review for the admin."""

import json
import re
from typing import Any

from fastapi import FastAPI

from krites_core.web.api import curating, reviewing, serving
from krites_core.web.api.shapes import Problem

DESCRIPTION = """A semantic cache that serves vetted answers.

Send a token as `Authorization: Bearer TOKEN`. The API token opens the routes under "serving";
the admin token opens all."""

_ERRORS: dict[int | str, dict[str, Any]] = {
    401: {"model": Problem, "description": "The token is missing or wrong."},
    422: {"model": Problem, "description": "The input cannot be used."},
    "default": {"model": Problem, "description": "Any other error."},
}


def add_to(app: FastAPI) -> None:
    app.include_router(serving.health)
    for part in (serving, curating, reviewing):
        app.include_router(part.router, prefix="/v1", responses=_ERRORS)
    # The gate checks tokens before any route is reached, so FastAPI has to be told of them.
    described = app.openapi

    def openapi() -> dict[str, Any]:
        # Generated clients name their types after the schemas, which need no suffix.
        found: dict[str, Any] = json.loads(re.sub(r"(?<=[a-z])Json", "", json.dumps(described())))
        found["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return found | {"security": [{"token": []}]}

    app.openapi = openapi  # type: ignore[method-assign]
