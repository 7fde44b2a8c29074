"""Why a question gets the answer it gets."""

from dataclasses import dataclass

from krites_core.judging.review import VerdictSummary, decision
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.text import normalise
from krites_core.types import Hit

_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Nearby:
    """A stored question near the one asked. `objection` says why it was passed over, if it was."""

    question: str
    similarity: float
    curated_id: str | None
    objection: str | None


@dataclass(frozen=True, slots=True)
class Explanation:
    """What a lookup would serve, the rule that decides it, and what is near in each tier.

    `needs_verdict`: a real request would put it to the judge. `queued`: it is waiting already.
    `case_id` is what `Krites.decide` takes.
    """

    hit: Hit | None
    rule: str
    static: list[Nearby]
    dynamic: list[Nearby]
    verdict: VerdictSummary | None
    needs_verdict: bool
    queued: bool
    case_id: str


def explain(runtime: Runtime, request: Request) -> Explanation:
    store, now = runtime.store, runtime.clock()
    # First, and with no deadline, since a tool may only now be loading its embedder.
    [vector] = runtime.embedding.of_many([normalise(request.question)])
    runtime.learn()
    found = runtime.finder.find(request, now)
    objections = found.objections
    static, dynamic = [], []
    if vector is not None:
        static = [
            Nearby(near.wording, near.similarity, near.entry.id, objections.get(near.wording))
            for near in store.nearest_curated(vector, max(_SHOWN, runtime.policy.shortlist))
        ]
        partitions = [found.keys.pointer_partition, found.keys.generated_partition]
        entries = store.nearest_entries(partitions, vector, 0.0, _SHOWN, now)
        dynamic = [
            Nearby(at.asked.question, cosine, at.curated_id, objections.get(at.asked.question))
            for at, cosine in sorted(entries, key=lambda pair: -pair[1])[:_SHOWN]
        ]
    probe = found.probe
    verdict = decision(probe.verdict) if probe.verdict else None
    return Explanation(
        found.hit,
        found.rule,
        static,
        dynamic,
        verdict,
        found.needs_verdict,
        probe.queued,
        found.keys.case,
    )
