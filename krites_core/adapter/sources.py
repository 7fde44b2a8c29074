"""Tells where a class or a function comes from: a framework, an SDK, or anywhere else."""

import re
import sys
from functools import lru_cache
from urllib.parse import urlsplit

_FRAMEWORKS = ("langchain", "langgraph", "langsmith", "llama_index")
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
_USUAL_HOSTS = re.compile(
    r"api\.(anthropic|openai)\.com|.*\.(amazonaws|googleapis)\.com|(127\.0\.0\.1|localhost):11434"
)


@lru_cache(1_024)
def _is_installed(module: str) -> bool:
    return "-packages" in (getattr(sys.modules.get(module), "__file__", None) or "")


def is_framework(named: object) -> bool:
    """Whether a class or a function is LangChain's, LlamaIndex's, or one of their integrations'."""
    module = str(getattr(named, "__module__", ""))
    return module.startswith(_FRAMEWORKS) and _is_installed(module)


def is_client(value: object, attribute: str = "") -> bool:
    """Whether this is a connection to a service. An SDK's pydantic models are settings instead."""
    kind: type = type(value)
    return _is_client_class(kind, attribute)


@lru_cache(1_024)
def _is_client_class(kind: type, attribute: str) -> bool:
    if hasattr(kind, "model_fields") or not _is_installed(kind.__module__):
        # botocore makes its clients' classes as it runs.
        return kind.__module__ == "botocore.client"
    named = "client" in attribute or _CLIENT_NAME.search(kind.__name__)
    return bool(named or _SDKS.match(kind.__module__))


def endpoint(client: object) -> str:
    """The address that a client calls, or "" if that is its provider's usual one or unknown."""
    for path in _URL_PATHS:
        url = client
        for name in path.split("."):
            url = getattr(url, name, None)
        if url is not None:
            return _unless_usual(str(url))
    return ""


@lru_cache(256)
def _unless_usual(url: str) -> str:
    return "" if _USUAL_HOSTS.fullmatch(urlsplit(url).netloc) else url.rstrip("/")
