"""Any LangChain chat model or LlamaIndex LLM as the judge."""

from dataclasses import replace
from typing import Any

from krites_core.errors import ConfigError
from krites_core.judging.judges.langchain_model import LangChainModel
from krites_core.judging.judges.language import LanguageJudge, Query
from krites_core.judging.judges.llamaindex_model import LlamaIndexModel
from krites_core.judging.judges.replies import Reply

_FRAMEWORKS = (LangChainModel, LlamaIndexModel)
_HOSTED = ("anthropic", "aws", "bedrock", "google")
_BE_BRIEF = "\n\nYour reply has little room. Think briefly, if at all, and keep it short."


class ModelJudge(LanguageJudge):
    """Asks a LangChain chat model or a LlamaIndex LLM which candidate answers the question.

    It may be the app's own model: the judge's calls go around the cache, use none of the model's
    history, and turn thinking off where they can. Its other settings, timeout and retries stay.
    `id` names it in verdicts, and defaults to the model's name.
    """

    def __init__(self, model: Any, *, id: str | None = None) -> None:
        framework = next((each for each in _FRAMEWORKS if each.accepts(model)), None)
        if framework is None:
            raise ConfigError(
                f"model is {type(model).__name__}; pass a LangChain chat model or a LlamaIndex LLM"
            )
        self._model = framework(model)
        super().__init__(id or self._model.name, structured=self._model.structured)
        # Ollama does, also behind OpenAI's API.
        self._may_drop_text = not self._model.provider.startswith(_HOSTED)

    def _send(self, query: Query) -> Reply:
        # Each provider names its token limit differently, so the limit itself cannot be raised.
        return self._model.send(replace(query, system=query.system + _BE_BRIEF * query.was_cut))


def is_model(given: object) -> bool:
    """Whether `ModelJudge` takes it."""
    return any(framework.accepts(given) for framework in _FRAMEWORKS)
