"""Each provider's real class in each framework, pointed at a `StandIn` with dummy credentials.

    model = LANGCHAIN["gemini"](api.url, temperature=1)

Packages are imported on first use, so this module loads where they are not installed.
"""

import os
from importlib import import_module

KEY = "CANARY-4417"
_AWS = {"region_name": "us-east-1", "aws_access_key_id": "dummy", "aws_secret_access_key": KEY}
_BEDROCK = "anthropic.claude-3-haiku-20240307-v1:0"

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _builder(module, name, endpoint, **defaults):
    def build(url, **settings):
        return getattr(import_module(module), name)(**defaults | endpoint(url) | settings)

    return build


def _at(name, path=""):
    return lambda url: {name: url + path}


_OPENAI = {"model": "gpt-4o-mini", "api_key": KEY, "max_retries": 0}
_CLAUDE = {"model": "claude-haiku-5-5", "api_key": KEY, "max_retries": 0}
_GEMINI = {"model": "gemini-2.5-flash", "api_key": KEY, "max_retries": 0}

LANGCHAIN = {
    "openai": _builder("langchain_openai", "ChatOpenAI", _at("base_url", "/v1"), **_OPENAI),
    "responses": _builder(
        "langchain_openai", "ChatOpenAI", _at("base_url", "/v1"), use_responses_api=True, **_OPENAI
    ),
    "anthropic": _builder("langchain_anthropic", "ChatAnthropic", _at("base_url"), **_CLAUDE),
    "ollama": _builder("langchain_ollama", "ChatOllama", _at("base_url"), model="small"),
    "gemini": _builder(
        "langchain_google_genai", "ChatGoogleGenerativeAI", _at("base_url"), **_GEMINI
    ),
    "bedrock": _builder(
        "langchain_aws", "ChatBedrockConverse", _at("endpoint_url"), model=_BEDROCK, **_AWS
    ),
}
ollama_completion = _builder("langchain_ollama", "OllamaLLM", _at("base_url"), model="small")

LLAMAINDEX = {
    "openai": _builder("llama_index.llms.openai", "OpenAI", _at("api_base", "/v1"), **_OPENAI),
    "responses": _builder(
        "llama_index.llms.openai", "OpenAIResponses", _at("api_base", "/v1"), **_OPENAI
    ),
    "anthropic": _builder("llama_index.llms.anthropic", "Anthropic", _at("base_url"), **_CLAUDE),
    "ollama": _builder("llama_index.llms.ollama", "Ollama", _at("base_url"), model="small"),
    "gemini": _builder(
        "llama_index.llms.google_genai",
        "GoogleGenAI",
        lambda url: {"http_options": {"base_url": url}},
        max_tokens=100,
        context_window=8_000,
        **_GEMINI,
    ),
    "bedrock": _builder(
        "llama_index.llms.bedrock_converse",
        "BedrockConverse",
        _at("endpoint_url"),
        model=_BEDROCK,
        max_retries=1,
        **_AWS,
    ),
}
