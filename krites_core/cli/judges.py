"""The `--judge` option."""

import os
from typing import Annotated

import typer

from krites_core.cli.common import load
from krites_core.errors import ConfigError, require
from krites_core.judging.judges import ClaudeJudge, ModelJudge, as_judge
from krites_core.judging.judges.model import is_model
from krites_core.types import Judge

JUDGE_NAMES = "auto, claude, claude:MODEL, openai:MODEL, ollama:MODEL or module:attribute"
JudgeOption = Annotated[str, typer.Option("--judge", metavar="NAME", help=f"{JUDGE_NAMES}.")]

_TIMEOUT_SECONDS = 100
# Ollama drops the start of a prompt that overflows its window, and the default one is small.
_OLLAMA_WINDOW_TOKENS = 16_384


def load_judge(name: str) -> Judge:
    """The judge that `--judge` names. `module:attribute` may also be a framework's model."""
    by_model = {"claude": ClaudeJudge, "openai": _openai, "ollama": _ollama}
    provider, _, model = name.partition(":")
    if name in ("auto", "claude"):
        found: object = as_judge(name) if name == "auto" else ClaudeJudge()
    elif provider in by_model:
        if not model:
            raise ConfigError(f"name a model too: --judge {provider}:MODEL")
        found = by_model[provider](model)
    elif model:
        found = load(name)
    else:
        raise ConfigError(f"there is no judge called {name!r}; use {JUDGE_NAMES}")
    if found is None and name == "auto":
        raise ConfigError(
            "there is no judge: set ANTHROPIC_API_KEY, or pass --judge openai:MODEL,"
            " ollama:MODEL or module:attribute"
        )
    if (isinstance(found, Judge) or is_model(found)) and (judge := as_judge(found)):
        return judge
    raise ConfigError(
        f"{name} is not a judge: it needs `id` and `judge(case)`, or to be a LangChain chat model"
        " or a LlamaIndex LLM"
    )


def _openai(model: str) -> Judge:
    library = require("langchain_openai", extra="openai")
    if not os.environ.get("OPENAI_API_KEY"):
        raise ConfigError(f"openai:{model} has no credentials; set OPENAI_API_KEY")
    # Only the worker retries, since it knows the budget.
    return ModelJudge(library.ChatOpenAI(model=model, timeout=_TIMEOUT_SECONDS, max_retries=0))


def _ollama(model: str) -> Judge:
    chat = require("langchain_ollama", extra="ollama").ChatOllama(
        model=model,
        temperature=0,
        num_ctx=_OLLAMA_WINDOW_TOKENS,
        client_kwargs={"timeout": _TIMEOUT_SECONDS},
    )
    return ModelJudge(chat)
