"""Errors as replies: JSON for the API, a page for the console."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from krites_core import ConfigError, KritesError, StaleEditError
from krites_core.web.access import PROXIED
from krites_core.web.rendering import page

_TITLES = {
    401: "Please sign in",
    403: "Not allowed",
    404: "Not found",
    409: "Someone changed this meanwhile",
    413: "Too large",
    500: "Something went wrong",
    503: "The answers cannot be reached",
}
_PROBLEMS_SHOWN = 5


def wants_json(request: Request) -> bool:
    path: str = request.scope["path"]
    return path.startswith("/v1/") or path in ("/healthz", "/openapi.json")


def refusal(request: Request, status: int, problem: str) -> Response:
    if PROXIED.fullmatch(request.scope["path"]):  # In the form that both providers' SDKs read.
        kind = "api_error" if status >= 500 else "invalid_request_error"
        error = {"type": "authentication_error" if status == 401 else kind, "message": problem}
        return JSONResponse({"type": "error", "error": error}, status)
    if wants_json(request):
        return JSONResponse({"error": problem}, status)
    title = _TITLES.get(status, "That could not be done")
    return page(request, "refusal.html", status, title=title, problem=problem)


async def _krites_error(request: Request, error: KritesError) -> Response:
    if isinstance(error, StaleEditError):
        return refusal(request, 409, str(error))
    return refusal(request, 422 if isinstance(error, ConfigError) else 503, str(error))


async def _http_error(request: Request, error: HTTPException) -> Response:
    unknown = error.detail == "Not Found"
    problem = "There is nothing at this address." if unknown else error.detail
    reply = refusal(request, error.status_code, problem)
    reply.headers.update(error.headers or {})
    return reply


async def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    """Names the fields. FastAPI's own reply would repeat the whole input."""
    problems = []
    for found in error.errors()[:_PROBLEMS_SHOWN]:
        if found["type"] == "json_invalid" or found["loc"] == ("body",):
            problems.append("the body must be a JSON object, with Content-Type: application/json")
        else:
            name = ascii(".".join(map(str, found["loc"][1:]))[:100])[1:-1]
            problems.append(f"{name}: {found['msg'].removeprefix('Value error, ')}")
    return refusal(request, 422, "; ".join(problems))


HANDLERS = {
    KritesError: _krites_error,
    HTTPException: _http_error,
    RequestValidationError: _invalid_request,
}
