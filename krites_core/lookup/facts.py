"""What a lookup has read, and the matches it finds there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from krites_core.audiences import Viewer
from krites_core.errors import KritesError
from krites_core.learning import Prediction
from krites_core.request import Request
from krites_core.storage.records import Asked, Entry, Keys, Neighbour, Probe, StoredVerdict
from krites_core.storage.verdicts import combined
from krites_core.types import Curated, Origin

Rule = Literal[
    "exact curated question",
    "decided by a person",
    "exact promoted question",
    "similar curated question",
    "learned from verdicts",
    "exact generated question",
    "similar promoted question",
    "similar generated question",
]

_ORIGINS: dict[Rule, Origin] = {
    "exact curated question": "curated",
    "decided by a person": "promoted",
    "exact promoted question": "promoted",
    "similar curated question": "curated",
    "learned from verdicts": "learned",
    "exact generated question": "generated",
    "similar promoted question": "promoted",
    "similar generated question": "generated",
}


class Match(NamedTuple):
    """An answer that might be served: a curated `entry`, or else a generated `row`.

    wordings: the stored question that it matched, then others known to share its answer.
    row: the pointer or generated answer that it came from.
    """

    rule: Rule
    similarity: float
    wordings: Sequence[str]
    entry: Curated | None = None
    row: Entry | None = None

    @property
    def origin(self) -> Origin:
        return _ORIGINS[self.rule]

    @property
    def is_approved(self) -> bool:
        """Whether it comes from a verdict on this very question."""
        return self.rule in ("exact promoted question", "decided by a person")


@dataclass(slots=True)
class Facts:
    """Everything read for one request. The costly parts are None until `decide` asks for them.

    viewer: who is asking, and in which language.
    english_only: the embedder knows no other language.
    bare: the question without its greetings, thanks and mentions, which is what is embedded.
    reuses: the request may get a generated answer.
    unproven: the request's `instructions`, worked out once.
    on_fault: it is told of a failed embedder or index. Once one has `failed`, only exact
        matches count.
    suits_prompt: there is no system prompt, or curated answers are known to suit it.
    checks_prompt: the judge should see a confident match under this system prompt.
    entries: the visible curated entries that the probe's pointer and verdicts name.
    nearest, prediction: from the static tier and the learner.
    not_for: by entry, whether the question is one of those that the entry is not for.
    """

    request: Request
    asked: Asked
    keys: Keys
    probe: Probe
    entries: Mapping[str, Curated]
    viewer: Viewer
    english_only: bool
    bare: str
    reuses: bool
    unproven: str
    on_fault: Callable[[KritesError], None] | None
    suits_prompt: bool = True
    checks_prompt: bool = False
    failed: bool = False
    nearest: Sequence[Neighbour] | None = None
    prediction: Prediction | None = None
    not_for: dict[str, bool] = field(default_factory=dict)

    @property
    def verdict(self) -> StoredVerdict | None:
        """The question's own verdict, combined with a person's on any form of it."""
        return combined(self.probe.verdict, self.probe.by_person, self.entries)

    def target(self, record: Entry | StoredVerdict | None) -> Curated | None:
        """The entry that a pointer or a verdict names, if this request may see it."""
        if record is None:
            return None
        named = record.curated_id if isinstance(record, Entry) else record.match
        return self.entries.get(named or "")
