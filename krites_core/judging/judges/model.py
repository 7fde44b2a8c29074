"""Any LangChain chat model or LlamaIndex LLM as the judge."""

from typing import Any

from krites_core.errors import ConfigError
from krites_core.judging.judges.langchain_model import LangChainModel
from krites_core.judging.judges.language import LanguageJudge, Schema
from krites_core.judging.judges.llamaindex_model import LlamaIndexModel
from krites_core.judging.judges.replies import Reply

_FRAMEWORKS = (LangChainModel, LlamaIndexModel)
_BE_BRIEF = "\n\nYour reply has little room. Think briefly, if at all, and keep it short."


class ModelJudge(LanguageJudge):
    """Asks a LangChain chat model or a LlamaIndex LLM which candidate answers the question.

    The model keeps its own settings, timeout and retries. It may be one that Krites caches: the
    judge's calls go around the cache. `id` names it in verdicts, and defaults to the model's name.
    """

    def __init__(self, model: Any, *, id: str | None = None) -> None:
        framework = next((each for each in _FRAMEWORKS if each.accepts(model)), None)
        if framework is None:
            raise ConfigError(
                f"model is {type(model).__name__}; pass a LangChain chat model or a LlamaIndex LLM"
            )
        self._model = framework(model)
        super().__init__(id or self._model.name, structured=self._model.structured)

    def _send(self, system: str, text: str, schema: Schema | None, *, was_cut: bool) -> Reply:
        # Each provider names its token limit differently, so the limit itself cannot be raised.
        return self._model.send(system + _BE_BRIEF * was_cut, text, schema)


def is_model(given: object) -> bool:
    """Whether `ModelJudge` takes it."""
    return any(framework.accepts(given) for framework in _FRAMEWORKS)
