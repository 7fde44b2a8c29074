"""Claude as the judge, through the Anthropic SDK."""

import math
import os
from itertools import accumulate
from typing import Any

from krites_core.errors import ConfigError
from krites_core.judging.judges import settings
from krites_core.judging.judges.failures import status_of
from krites_core.judging.judges.language import LanguageJudge, Query
from krites_core.judging.judges.replies import Reply, read_reply

DEFAULT_MODEL = "claude-haiku-5-5"
# Some models think before it replies, and that counts too.
_MAX_TOKENS = 2_048
_MAX_TOKENS_AFTER_CUT = 8_192


class NoCredentialsError(ConfigError):
    """The SDK found nothing to authenticate with."""


class ClaudeJudge(LanguageJudge):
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
        super().__init__(model)
        self._given = client
        self._timeout_seconds = timeout_seconds
        # By process, since a forked child must neither use nor close its parent's connections.
        self._clients = {os.getpid(): self._connect()}

    def _connect(self) -> Any:
        # Only the worker retries: it knows the budget, and the SDK would sleep without a bound.
        options = {"max_retries": 0, "timeout": self._timeout_seconds}
        if self._given is None:
            return _default_client().with_options(**options)
        # Its pool cannot be rebuilt in a child, so leave no connection there to be inherited.
        return self._given.with_options(**options, default_headers={"Connection": "close"})

    def _client(self) -> Any:
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = self._connect()
        return self._clients[os.getpid()]

    def _send(self, query: Query) -> Reply:
        client = self._client()
        request = {
            "model": self.id,
            "max_tokens": _MAX_TOKENS_AFTER_CUT if query.was_cut else _MAX_TOKENS,
            "system": query.system,
            "messages": [{"role": "user", "content": query.text}],
        }
        if query.schema:
            request |= settings.claude_format(query.schema)
        if not query.plain:
            request["system"] = [{"type": "text", "text": query.system} | settings.CACHED_PREFIX]
            if thinking := settings.least_thinking(self.id).get("thinking"):
                request["thinking"] = thinking
        try:
            message = _message(client, request, query)
        except Exception as error:
            if status_of(error) != 401 or not getattr(client, "credentials", None):
                raise
            # The SDK replaces an expired token only as part of a retry of its own.
            message = _message(client.with_options(max_retries=1), request, query)
        return self._read(message)

    def _read(self, message: Any) -> Reply:
        """The SDK does not validate replies, so a proxy's page can arrive in place of a message."""
        try:
            text = "".join(block.text for block in message.content if block.type == "text")
            ending = message.stop_reason
        except (AttributeError, TypeError):
            return Reply("", "odd")
        # No tool was offered, and a message with no stop reason is not whole.
        facts = {"stop_reason": "odd" if ending in (None, "tool_use") else ending}
        return read_reply(text, [facts, {"usage": message.usage}], self.id)


def _message(client: Any, request: dict[str, Any], query: Query) -> Any:
    if query.on_content is None:
        return client.messages.create(**request)
    with client.messages.stream(**request) as stream:
        for text in accumulate(stream.text_stream):
            query.on_content(text)
        return stream.get_final_message()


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
