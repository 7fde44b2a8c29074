"""What `judge=` accepts, and what "auto" means."""

import logging
import os

from krites_core.errors import ConfigError
from krites_core.judging.judges.claude import ClaudeJudge, NoCredentialsError
from krites_core.judging.judges.model import ModelJudge, is_model
from krites_core.storage.records import PERSON
from krites_core.text import MAX_QUESTION_CHARS, flaw
from krites_core.types import Judge

_log = logging.getLogger("krites")

NO_JUDGE = (
    "there is no judge, so questions that are worded unlike the FAQ get the model's answer until a"
    " person reviews them (`krites serve`). Pass your chat model, as in judge=model, or pass"
    " judge=None to silence this"
)

_VARIABLES = ("API_KEY", "AUTH_TOKEN", "PROFILE", "CONFIG_DIR", "FEDERATION_RULE_ID")
_PROFILE_FOLDERS = ("~/.config/anthropic", "$APPDATA/Anthropic")


class AutoJudge(ClaudeJudge):
    """Claude when the app chose no judge.

    It is given only the cases of this process's calls that go to its own address. It is shown no
    other question, and does no drafting.
    """

    def is_at(self, url: str) -> bool:
        """Whether a call to this base URL goes where the judge's calls go."""
        return url.rstrip("/") == str(self._client().base_url).rstrip("/")


def as_judge(given: object, auto: type[ClaudeJudge] = ClaudeJudge) -> Judge | None:
    """The judge for a `Judge`, a LangChain or LlamaIndex model, "auto" or None. Sends nothing.

    "auto" gives None if there are no Anthropic credentials. Raises `ConfigError` for anything else.
    """
    if given is None:
        return None
    if isinstance(given, str) and given == "auto":
        return _claude_if_possible(auto)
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


def _claude_if_possible(kind: type[ClaudeJudge]) -> ClaudeJudge | None:
    """Claude if the Anthropic SDK finds a key, a token or a profile, else None. Sends nothing."""
    if not _may_have_credentials():
        return None
    try:
        return kind()
    except NoCredentialsError:
        return None
    except ConfigError as error:
        _log.warning("running without a judge: %s", error)
        return None


def _may_have_credentials() -> bool:
    """Spares an app that has none the second or two that the SDK takes to import."""
    folders = (os.path.expanduser(os.path.expandvars(folder)) for folder in _PROFILE_FOLDERS)
    return any(os.environ.get(f"ANTHROPIC_{name}") for name in _VARIABLES) or any(
        map(os.path.isdir, folders)
    )
