"""What a call inherits from the calls around it, beside the tenant and the opt-out."""

from dataclasses import dataclass

from krites_core import Caller, Hit, Krites
from krites_llamaindex._outcome import Outcome
from krites_llamaindex._steps import Step


@dataclass(slots=True)
class Watch:
    """A query that the handler follows. A wrapper that takes it up leaves its `Krites` here."""

    question: str
    taken_by: Krites | None = None
    hit: Hit | None = None

    @property
    def served(self) -> bool:
        return bool(self.hit and self.taken_by and not self.taken_by.shadow)


@dataclass(slots=True)
class Enclosing:
    """A wrapper's call, as seen from the code that runs inside it."""

    krites: Krites
    outcome: Outcome
    hit: Hit | None = None


@dataclass(frozen=True, slots=True)
class Context(Caller):
    enclosing: tuple[Enclosing, ...] = ()
    watch: Watch | None = None
    step: Step | None = None


EMPTY = Context()


def current() -> Context:
    caller = Caller.current()
    return caller if isinstance(caller, Context) else Context(caller.tenant, caller.cache)
