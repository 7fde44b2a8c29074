"""Turns a provider's error into a `JudgeError` that names the cause and quotes nothing.

A provider's message can hold the question or the key, so it is searched and never repeated.
"""

import re
from typing import Any

from krites_core.errors import JudgeError

_LASTING = {
    401: "the credentials were refused",
    402: "the account has a billing problem",
    403: "the credentials lack permission",
    404: "the model was not found",
}
# What providers say in a 400 or a 429 that no other case and no short wait would mend.
_LASTING_WORDS = {
    r"usage[ _]limit|spend[ _]limit|credit[ _]balance|insufficient_quota": (
        "the account has reached a spend limit, or has no credit"
    ),
    r"api[ _]key (not valid|expired)|api_key_invalid|incorrect api key": _LASTING[401],
    r"model identifier is invalid|invalid model|model_not_found|on-demand throughput": (
        _LASTING[404]
    ),
}
_GEMINI_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
# Bedrock has a permission of its own for streams, and the request will do without one.
_NO_STREAMS = "InvokeModelWithResponseStream"
_BAD_REQUEST = (400, 413, 422)


class UnusableReplyError(JudgeError):
    """The judge is up, and replied with something other than a verdict."""


class FutileError(JudgeError):
    """The same request would fail again, so its case waits until the question is asked anew."""


class BadRequestError(FutileError):
    """The provider did not accept the request."""


class RefusalError(JudgeError):
    """The model refused the case, which is left to another judge or a person."""


def failure(error: Exception, judge_id: str) -> JudgeError:
    """What an exception from a call to `judge_id` means for later calls."""
    source = _with_status(error)
    if source is None:
        # TypeError is how Anthropic's SDK says, on the first call, that it has no credentials.
        if isinstance(error, TypeError) and "authentication" in str(error):
            return JudgeError(f"the client for {judge_id} has no credentials", permanent=True)
        # A model of the app's own may have no way to stream.
        kind = BadRequestError if isinstance(error, NotImplementedError) else JudgeError
        return kind(f"the call to {judge_id} failed: {type(error).__name__}")
    status, seconds = status_of(source), _retry_after(source)
    message = f"{judge_id} answered HTTP {status}"
    if status == 403 and _NO_STREAMS in str(source):
        return BadRequestError(f"{message}: the credentials may not stream")
    if cause := _lasting_cause(source, status, seconds):
        return JudgeError(f"{message}: {cause}", permanent=True, retry_after_seconds=seconds)
    if status in _BAD_REQUEST:
        return BadRequestError(f"{message}: it does not accept the request")
    return JudgeError(message, retry_after_seconds=seconds)


def _lasting_cause(error: BaseException, status: int, seconds: float | None) -> str | None:
    if status not in (400, 429):
        return _LASTING.get(status)
    for words, cause in _LASTING_WORDS.items():
        if re.search(words, str(error), re.IGNORECASE):
            return cause
    # Anthropic gives a time with every rate limit. Other providers throttle without one.
    from_anthropic = any(kind.__module__.startswith("anthropic") for kind in type(error).__mro__)
    if status == 429 and seconds is None and from_anthropic:
        return "a monthly cap or a rate limit was reached, and it gave no time to try again"
    return None


def status_of(error: BaseException) -> int:
    """The HTTP status of an SDK's error, or 0."""
    response = getattr(error, "response", None)
    found = [
        getattr(error, "status_code", None),
        getattr(error, "code", None),
        getattr(response, "status_code", None),
        _aws_metadata(response).get("HTTPStatusCode"),
    ]
    return next((at for at in found if isinstance(at, int) and 400 <= at < 600), 0)


def _with_status(error: BaseException) -> BaseException | None:
    """Some integrations wrap their SDK's error in one of their own."""
    return next((each for each in (error, error.__cause__) if each and status_of(each)), None)


def _aws_metadata(response: Any) -> Any:
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}


def _retry_after(error: BaseException) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    in_body = _GEMINI_DELAY.search(str(error))
    try:
        seconds = float(in_body[1] if in_body else headers.get("retry-after", ""))
    except ValueError:
        return None
    return seconds if seconds >= 0 else None
