"""Claude as the judge, through the Anthropic SDK."""

import math
import os
from typing import Any

from krites_core.errors import ConfigError, JudgeError
from krites_core.judges import prompt
from krites_core.types import Case, Usage, Verdict

DEFAULT_MODEL = "claude-haiku-5-5"
# The model may think before it replies, and that counts too.
_MAX_TOKENS = 2048
_STRUCTURED = {"format": {"type": "json_schema", "schema": prompt.SCHEMA}}
_PERMANENT = {
    401: "the credentials were refused",
    403: "the credentials lack permission",
    404: "the model was not found",
}


class NoCredentialsError(ConfigError):
    """The SDK found nothing to authenticate with."""


class ClaudeJudge:
    """Asks Claude which candidate, if any, answers the question: one call for each case.

    `client` is any synchronous client of the Anthropic SDK, Bedrock and Vertex included. Without
    one the SDK finds its own credentials, and `ConfigError` is raised if there are none.
    """

    def __init__(
        self, model: str = DEFAULT_MODEL, *, client: Any = None, timeout_seconds: float = 30
    ) -> None:
        if not (isinstance(model, str) and model):
            raise ConfigError("model must be a model's name; pass a client as client=")
        if not (isinstance(timeout_seconds, int | float) and 0 < timeout_seconds < math.inf):
            raise ConfigError(f"timeout_seconds={timeout_seconds!r}; use a number above 0")
        if client is not None and not _is_sync_client(client):
            raise ConfigError("client must be a synchronous SDK client, such as Anthropic()")
        self.id = model
        self._given = client
        self._timeout_seconds = timeout_seconds
        self._structured = True
        # By process, since a forked child must neither use nor close its parent's connections.
        self._clients = {os.getpid(): self._connect()}

    def judge(self, case: Case) -> Verdict:
        """Blocks for one call. Raises `JudgeError` unless the reply is a clear verdict."""
        text, shown = prompt.write(case)
        if not shown:
            return Verdict(None, "too long to judge")
        try:
            reply = self._ask(text)
        except Exception as error:
            # Not chained: an SDK error quotes the response, which can quote the request.
            raise _failure(error) from None
        usage = self._usage(reply)
        try:
            return Verdict(*prompt.read(_text(reply), shown), usage=usage)
        except ValueError as error:
            raise JudgeError(f"Claude's reply {error}", usage=usage) from None

    def _connect(self) -> Any:
        # Only the verifier retries: it knows the budget, and the SDK would sleep without a bound.
        options = {"max_retries": 0, "timeout": self._timeout_seconds}
        if self._given is None:
            return _default_client().with_options(**options)
        # Its pool cannot be rebuilt in a child, so leave no connection there to be inherited.
        return self._given.with_options(**options, default_headers={"Connection": "close"})

    def _ask(self, text: str) -> Any:
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = self._connect()
        create = self._clients[os.getpid()].messages.create
        request = {
            "model": self.id,
            "max_tokens": _MAX_TOKENS,
            "system": prompt.RUBRIC,
            "messages": [{"role": "user", "content": text}],
        }
        if self._structured:
            try:
                return create(**request, output_config=_STRUCTURED)
            except Exception as error:
                if getattr(error, "status_code", None) != 400:
                    raise
        # Some models and platforms refuse a schema. That was the cause only if this call works.
        reply = create(**request)
        self._structured = False
        return reply

    def _usage(self, reply: Any) -> Usage | None:
        try:
            return Usage(self.id, int(reply.usage.input_tokens), int(reply.usage.output_tokens))
        except (AttributeError, TypeError, ValueError):
            return None


def _is_sync_client(client: Any) -> bool:
    # Bedrock and Vertex clients share no public base class with Anthropic.
    return all(hasattr(client, name) for name in ("messages", "with_options", "__enter__"))


def _default_client() -> Any:
    import anthropic

    try:
        client = anthropic.Anthropic()
    except anthropic.AnthropicError as error:
        raise ConfigError(
            f"the Anthropic SDK cannot load its profile ({type(error).__name__}); "
            "repair it, or set ANTHROPIC_API_KEY"
        ) from None
    if not (client.api_key or client.auth_token or client.credentials):
        raise NoCredentialsError("ClaudeJudge has no credentials; set ANTHROPIC_API_KEY")
    return client


def _text(reply: Any) -> str:
    """The SDK does not validate replies, so a proxy's page can arrive in place of a message."""
    try:
        if reply.stop_reason == "end_turn":
            return "".join(block.text for block in reply.content if block.type == "text")
        known = {"refusal": "is a refusal", "max_tokens": "was cut off"}
        problem = known.get(reply.stop_reason, "did not end normally")
    except (AttributeError, TypeError):
        problem = "is not a message"
    raise ValueError(problem)


def _failure(error: Exception) -> JudgeError:
    import anthropic

    if not isinstance(error, anthropic.APIStatusError):
        # TypeError is how the SDK says, on the first call, that a client has no credentials.
        if isinstance(error, TypeError) and "authentication" in str(error):
            return JudgeError("the judge's client has no credentials", permanent=True)
        return JudgeError(f"the call to Claude failed: {type(error).__name__}")
    message = f"Claude answered HTTP {error.status_code}"
    if cause := _PERMANENT.get(error.status_code):
        return JudgeError(f"{message}: {cause}", permanent=True)
    try:
        seconds = float(error.response.headers.get("retry-after", ""))
    except ValueError:
        seconds = 0
    return JudgeError(message, retry_after_seconds=seconds if seconds > 0 else None)
