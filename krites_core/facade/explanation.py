"""Why a question gets the answer it gets."""

from dataclasses import dataclass, replace

from krites_core.audiences import Viewer, admits, labels, may_see
from krites_core.judging.review import VerdictSummary, summary
from krites_core.language import leans_on_earlier_turns
from krites_core.lookup.decide import Outcome, hit_of
from krites_core.lookup.effects import CheckPrompt, Submit
from krites_core.lookup.facts import Facts
from krites_core.monitoring.stats import FIXES
from krites_core.request import Request
from krites_core.runtime import Runtime
from krites_core.storage.verdicts import approves
from krites_core.text import normalise
from krites_core.types import Curated, Hit, Vector

_SHOWN = 5
_WHY_SERVED = {
    "exact curated question": "It is one of this answer's own wordings.",
    "decided by a person": "A person chose this answer for this question.",
    "exact promoted question": "A verdict approved this answer for this very question.",
    "similar curated question": "It is very close to one of this answer's wordings.",
    "learned from verdicts": "This answer's phrasings and verdicts point clearly to it.",
    "exact generated question": "The model has answered this very question before.",
    "similar promoted question": "A verdict approved this answer for a very similar question.",
    "similar generated question": "The model has answered a very similar question before.",
}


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

    reason: the same as `rule`, in sentences, with the real cause of a miss.
    needs_verdict: a real request would offer it to the judge. queued: it is waiting already.
    case_id: what `Krites.decide` takes.
    """

    hit: Hit | None
    rule: str
    static: list[Nearby]
    dynamic: list[Nearby]
    verdict: VerdictSummary | None
    needs_verdict: bool
    queued: bool
    case_id: str
    reason: str = ""


def explain(runtime: Runtime, request: Request, *, warm: bool = False) -> Explanation:
    """Pass `warm=True` if the embedder is already loaded. The vector may then come from a cache."""
    store, now = runtime.store, runtime.clock()
    question = normalise(request.question)
    # Embed first, with no timeout: in a command, this call may have to load the embedder.
    vector = (
        runtime.reader.vector_of(question) if warm else runtime.embedding.of_many([question])[0]
    )
    runtime.start_learning()
    facts, outcome = runtime.reader.find(request, now)
    objections = {match.wordings[0]: reason for match, reason in outcome.doubted}
    viewer, static, dynamic = facts.viewer, [], []
    if vector is not None:
        static = [
            Nearby(near.wording, near.similarity, near.entry.id, objections.get(near.wording))
            for near in store.nearest_curated(vector, max(_SHOWN, runtime.policy.shortlist), viewer)
        ]
        partitions = [facts.keys.pointer_partition, facts.keys.generated_partition]
        entries = store.nearest_entries(partitions, vector, 0.0, _SHOWN, now)
        dynamic = [
            Nearby(at.asked.question, cosine, at.curated_id, objections.get(at.asked.question))
            for at, cosine in sorted(entries, key=lambda pair: -pair[1])[:_SHOWN]
        ]
    if outcome.match:
        rule: str = outcome.match.rule
        reason = _WHY_SERVED[rule]
    else:
        rule, reason = _why_missed(runtime, facts, outcome, vector, viewer)
    hit = hit_of(facts, outcome)
    return Explanation(
        hit and replace(hit, id=""),
        rule,
        static,
        dynamic,
        summary(facts.verdict) if facts.verdict else None,
        needs_verdict=any(map(_asks_for_verdict, outcome.effects)),
        queued=facts.probe.queued,
        case_id=facts.keys.case,
        reason=reason,
    )


def _asks_for_verdict(effect: object) -> bool:
    return isinstance(effect, CheckPrompt) or (
        isinstance(effect, Submit) and effect.why != "sample"
    )


def _why_missed(
    runtime: Runtime, facts: Facts, outcome: Outcome, vector: Vector | None, viewer: Viewer
) -> tuple[str, str]:
    """The rule and the reason."""
    if outcome.withheld:
        return "withheld", f"A curated answer matches, but {FIXES[outcome.withheld[1]]}."
    if outcome.doubted:
        return "passed over", f"An answer is near enough, but {outcome.doubted[0][1]}."
    if vector is None:
        reason = "The embedder cannot read this text, so only an exact match would be served."
        return "text the embedder cannot read", reason
    threshold = runtime.policy.static_threshold
    for near in runtime.store.nearest_curated(vector, 1):
        if near.similarity >= threshold and not may_see(near.entry, viewer):
            return "not for this request", f"The answer that matches {_hidden(near.entry, viewer)}."
    later_turn = facts.request.obstacle == "history" and runtime.policy.turns == "verified"
    if later_turn and leans_on_earlier_turns(facts.asked.question):
        return "withheld", "It reads as a follow-up, so its answer depends on the earlier turns."
    verdict, approved = facts.verdict, facts.target(facts.verdict)
    if verdict and verdict.disputed:
        return "waiting for review", "The judge's approval is in doubt, and waits for review."
    if facts.probe.complaints:
        return "waiting for review", "Its answer got a thumbs-down, and waits for review."
    if approved and approves(verdict, approved):
        return "promotion lapsed", "It was approved. The next request promotes it again."
    if verdict and verdict.match is None and verdict.marks:
        return "rejected", "A verdict found that none of the nearest answers fits."
    if not facts.nearest:
        return "nothing near enough", "There is no curated answer for this request."
    similarity = facts.nearest[0].similarity
    reason = f"The nearest curated wording has similarity {similarity:.2f}, under {threshold:g}."
    learned = f" The learner is not sure: {facts.prediction.reason}." if facts.prediction else ""
    return "nothing near enough", reason + learned


def _hidden(entry: Curated, viewer: Viewer) -> str:
    if entry.draft:
        return "is a draft"
    if not admits(labels(entry.audience), viewer.audience):
        return "is for another audience"
    if viewer.reads and not viewer.reads(entry):
        return "is in another language"
    if viewer.now < entry.starts_at:
        return f"starts on {entry.valid_from}"
    return f"ended on {entry.valid_until}"
