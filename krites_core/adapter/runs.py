"""The rules on whether the output of a whole run, such as a chain's or an agent's, is stored."""

from dataclasses import dataclass, field

from krites_core.adapter.calls import Answer
from krites_core.errors import ConfigError
from krites_core.judging.endings import total_usage
from krites_core.usage import Usage


def check_version(version: object) -> None:
    """Raise `ConfigError` unless this can name a wrapper's corpus."""
    if not isinstance(version, str | int) or version == "":
        raise ConfigError(f"version={version!r}; pass a string or an integer naming the corpus")


@dataclass(slots=True)
class RunRecord:
    """What happened in a run that its output does not show.

    spoiled: a reply was cut off, a tool or a retriever failed, or the run was interrupted.
    costs: the tokens of each model call.
    """

    spoiled: bool = False
    used_tools: bool = False
    costs: list[Usage | None] = field(default_factory=list)
    _since_error: list[str] | None = None

    def raised(self) -> None:
        """A step has raised, though a retry or a fallback may carry on."""
        self._since_error = []

    def replied(self, text: str, *, whole: bool) -> None:
        self.spoiled |= not whole
        if self._since_error is not None:
            self._since_error.append(text.strip())

    @property
    def failed(self) -> bool:
        """A step raised, and no model has replied since."""
        return self._since_error == []

    def storable(self, answer: Answer, *, replay_tools: bool) -> Answer | None:
        """`answer` with the run's tokens, or None. It is prose unless it comes marked `exact`."""
        if self.spoiled or self.failed or (self.used_tools and not replay_tools):
            return None
        if not (answer.exact or self._is_a_models(answer.answer)):
            return None
        # A tool's result was a reply to those very words.
        return answer._replace(usage=total_usage(self.costs), exact=answer.exact or self.used_tools)

    def _is_a_models(self, prose: str) -> bool:
        """After an error, prose that no model wrote is a fallback's apology."""
        if self._since_error is None:
            return bool(prose.strip())
        return any(text and text in prose for text in self._since_error)
