"""The rule on whether the output of a whole run, such as a chain's or an agent's, is stored."""

from dataclasses import dataclass


@dataclass(slots=True)
class RunRecord:
    """What happened in a run that its output does not show.

    spoiled: a reply was cut off, a tool or a retriever failed, or the run was interrupted.
    """

    spoiled: bool = False
    used_tools: bool = False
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

    def may_store(self, prose: str | None, *, replay_tools: bool) -> bool:
        """`prose` is the answer's text, or None for structured output and tool calls."""
        if self.spoiled or self.failed or (self.used_tools and not replay_tools):
            return False
        if prose is None or self._since_error is None:
            return prose is None or bool(prose.strip())
        # After an error, prose that no model wrote is a fallback's apology.
        return any(text and text in prose for text in self._since_error)
