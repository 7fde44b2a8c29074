"""`--judge upstream:MODEL`: a model on the proxy's upstream as the judge."""

from typing import Any

from krites_core import ClaudeJudge, ConfigError, Judge, ModelJudge
from krites_core.errors import require
from krites_core.web.proxy.upstream import Upstream

_TIMEOUT_SECONDS = 100


def upstream_judge(upstream: Upstream | None, model: str) -> Judge:
    """A Claude model is asked through /v1/messages, and any other through /v1/chat/completions."""
    if upstream is None or not model:
        raise ConfigError("write it as --upstream URL --judge upstream:MODEL")
    # With no key at all, an SDK would send the upstream one that it finds in the environment.
    key = upstream.key or "none"
    only_there: dict[str, Any] = {"follow_redirects": False, "trust_env": False}
    if model.startswith("claude"):
        import anthropic

        http = anthropic.DefaultHttpxClient(**only_there)
        client = anthropic.Anthropic(base_url=upstream.url, api_key=key, http_client=http)
        return ClaudeJudge(model, client=client)
    chat = require("langchain_openai", extra="openai").ChatOpenAI(
        model=model,
        base_url=f"{upstream.url}/v1",
        api_key=key,
        http_client=require("openai", extra="openai").DefaultHttpxClient(**only_there),
        use_responses_api=False,
        timeout=_TIMEOUT_SECONDS,
        max_retries=0,  # Only the worker retries, since it knows the budget.
    )
    return ModelJudge(chat)
