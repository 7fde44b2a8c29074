"""What the `on_event` hook receives."""

from dataclasses import dataclass
from typing import Literal

from krites_core.types import Origin


@dataclass(frozen=True, slots=True)
class Event:
    """One thing that happened. `question` and `answer` are None unless `record_text` is on.

    hit, miss: a lookup. shadow: a lookup that would have hit. A race that the judge
    wins is a miss, then a hit. write: an answer was stored.
    verdict: the judge approved `curated_id`, or nothing. drop: the full queue lost a case.
    fault: something failed and was survived; `detail` says what.
    """

    kind: Literal["hit", "miss", "shadow", "write", "verdict", "drop", "fault"]
    tenant: str = ""
    origin: Origin | None = None
    similarity: float | None = None
    curated_id: str | None = None
    seconds: float | None = None
    detail: str = ""
    question: str | None = None
    answer: str | None = None
    hit_id: str | None = None
