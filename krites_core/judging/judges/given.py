"""What `judge=` accepts."""

from krites_core.errors import ConfigError
from krites_core.judging.judges.auto import claude_if_possible
from krites_core.judging.judges.claude import ClaudeJudge
from krites_core.judging.judges.model import ModelJudge, is_model
from krites_core.storage.records import PERSON
from krites_core.text import MAX_QUESTION_CHARS, flaw
from krites_core.types import Judge


def as_judge(given: object) -> Judge | None:
    """The judge for a `Judge`, a LangChain or LlamaIndex model, "auto" or None. Sends nothing.

    "auto" gives None if there are no Anthropic credentials. Raises `ConfigError` for anything else.
    """
    if given is None:
        return None
    if isinstance(given, str) and given == "auto":
        return claude_if_possible(ClaudeJudge)
    judge = ModelJudge(given) if is_model(given) and not hasattr(given, "judge") else given
    if not isinstance(judge, Judge):
        raise ConfigError(
            'judge must be "auto", None, a LangChain chat model, a LlamaIndex LLM, or an object'
            " with `id` and `judge(case)`"
        )
    if problem := flaw(judge.id, MAX_QUESTION_CHARS):
        raise ConfigError(f"the judge's id {problem}; give it a name")
    if judge.id == PERSON:
        raise ConfigError(f"the judge id {PERSON!r} is kept for verdicts given in review")
    return judge
