"""One model call as an adapter sees it, and the rules on what may answer it."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from krites_core.conditions import Audience, known_audience
from krites_core.context import checked_life
from krites_core.errors import ConfigError
from krites_core.text import digest
from krites_core.types import Tool

CuratedFor = Literal["all"] | Callable[[str], bool] | None
Obstacle = Literal[
    "step", "tools", "schema", "attachments", "history", "unknown settings", "unseen prompt"
]

_TOOLS_HEADING = "\n\nTools that the model may call:\n"


def split_instructions(instructions: str) -> tuple[str, tuple[Tool, ...]]:
    """The system prompt and the tools, from `Request.instructions` or `Request.tool_list`."""
    prompt, heading, tools = instructions.rpartition(_TOOLS_HEADING)
    with suppress(ValueError, TypeError):  # A prompt may quote the heading.
        if heading:
            return prompt, tuple(Tool(*map(str, tool)) for tool in json.loads(tools))
    return instructions, ()


OpenMisses = dict[tuple[str, str], tuple[int, int, float]]
"""By cache and key, each miss as `lookup.misses` counts it."""


@dataclass(frozen=True, slots=True)
class Request:
    """The facts about a call. Adapters state them, and the cache decides what follows.

    question: the only text that is matched by meaning.
    scope: everything else that shapes the answer, matched exactly; see `fingerprint`.
    audience: who is asking. It picks among curated entries, and is added to the scope.
    system_prompt: it is added to the scope. Unless `curated_for` accepts it, curated answers are
        served only once the judge has found that they suit it.
    obstacle: what rules out a curated answer. "history" alone does not always: see `Policy.turns`.
        "step" is a call whose reply is not to a question just asked, as after a tool's result.
    tools: those that the model may choose to call. A forced call is the obstacle "tools".
    last_reply: the text of the conversation's latest reply, which is not served again.
    sent_to: the base URL of the Anthropic API, if this very text is being sent there.
    ttl_seconds: how long the model's answer is kept, in place of `Policy.ttl_seconds`.
    exact: reuse a generated answer only for the very same question.
    reuse_generated: False serves curated answers alone, and stores nothing.
    ahead: a wrapper is looking ahead of a model call that will look the question up again. A hit
        is served as usual, and a miss is neither counted nor queued.
    shadow: only watching. `begin` returns what would have been served, and counts it as such.
    """

    question: str
    scope: str = ""
    tenant: str = ""
    _: KW_ONLY
    system_prompt: str = ""
    curated_for: CuratedFor = None
    obstacle: Obstacle | None = None
    tools: tuple[Tool, ...] = ()
    last_reply: str = ""
    sent_to: str = ""
    ttl_seconds: float | None = None
    exact: bool = False
    reuse_generated: bool = True
    ahead: bool = False
    shadow: bool = False
    audience: Audience | None = field(default=None, hash=False)
    plain: bool = field(default=False, compare=False, repr=False)
    """It is a `lookup`, whose answer may come to any process and names only the question."""
    missed_at: list[int] = field(default_factory=list, compare=False, repr=False)
    """The cache notes here the store's generation when the request missed."""
    open_misses: OpenMisses = field(default_factory=dict, compare=False, repr=False)
    """The caller's misses that it has yet to answer."""

    def __post_init__(self) -> None:
        if self.audience is not None:
            object.__setattr__(self, "audience", known_audience(self.audience) or None)
        if self.ttl_seconds is not None:
            object.__setattr__(self, "ttl_seconds", checked_life(self.ttl_seconds))

    @property
    def instructions(self) -> str:
        """The system prompt and the tools, if the judge has to find that curated answers suit them.

        It is "" if there are none, or `curated_for` accepts the prompt.
        """
        prompt = self.system_prompt if self.system_prompt.strip() else ""
        if not (prompt or self.tools) or self.curated_for == "all":
            return ""
        accepted = callable(self.curated_for) and self.curated_for(prompt)
        return "" if accepted else prompt + self.tool_list

    @property
    def tool_list(self) -> str:
        """The tools as text, or "". A verdict is tied to them even where the prompt suits."""
        if not self.tools:
            return ""
        return _TOOLS_HEADING + json.dumps(sorted(self.tools), ensure_ascii=False)

    @staticmethod
    def fingerprint(*parts: object) -> str:
        """A scope for JSON-like values, with other objects taken by `repr`. It keeps no secret."""
        return digest(json.dumps(parts, sort_keys=True, default=repr))

    @staticmethod
    def check_curated_for(curated_for: object) -> None:
        """Raise `ConfigError` unless this is a valid `curated_for`."""
        if not (curated_for is None or curated_for == "all" or callable(curated_for)):
            raise ConfigError(
                'curated_for must be "all", None, or a function that takes the system prompt'
            )
