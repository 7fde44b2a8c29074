"""Tells whose an object is, a framework's, an SDK's or the app's, and what address it calls."""

import re
import sys
from functools import lru_cache, reduce

from krites_core.judging.endings import field_of

_FRAMEWORKS = re.compile(r"(langchain|langgraph|langsmith|llama_index)(_\w+)?")
_SDKS = re.compile(
    r"(aioboto3|aiobotocore|aiohttp|anthropic|boto3|botocore|google\.(auth|oauth2)|httpx2?|ollama"
    r"|openai|redis|requests|sqlalchemy|urllib3)\b"
)
_CLIENT_NAME = re.compile("(Client|Connection|Credentials?|Pool|Session)$")
_URL_PATHS = (
    "base_url",
    "_client.base_url",
    "meta.endpoint_url",
    "_api_client._http_options.base_url",
)


def is_framework(named: object) -> bool:
    """Whether a class or a function is LangChain's, LlamaIndex's, or one of their integrations'."""
    top = str(getattr(named, "__module__", "")).partition(".")[0]
    # A lone file, such as langchain_bot.py, is the app's.
    return bool(_FRAMEWORKS.fullmatch(top)) and hasattr(sys.modules.get(top), "__path__")


@lru_cache(1_024)
def is_client(kind: type, attribute: str = "", *, in_framework: bool) -> bool:
    """Whether this is a connection to a service. An SDK's pydantic models are settings instead.

    A name is enough only for what a framework's object holds. The app's own client may hold more.
    """
    named = in_framework and ("client" in attribute or _CLIENT_NAME.search(kind.__name__))
    return not hasattr(kind, "model_fields") and bool(named or _SDKS.match(kind.__module__))


def endpoint(client: object) -> str:
    """The address that a client calls, or "" if that is unknown."""
    urls = (reduce(field_of, path.split("."), client) for path in _URL_PATHS)
    return str(next((url for url in urls if url is not None), "")).rstrip("/")


def anthropic_url(model: object) -> str:
    """The base URL of the Anthropic API that a framework's model calls, or else ""."""
    client = getattr(model, "_client", None) if is_framework(type(model)) else None
    kind = type(client)
    direct = kind.__module__.startswith("anthropic") and kind.__name__ == "Anthropic"
    return str(field_of(client, "base_url")).rstrip("/") if direct else ""
