"""What a cache has done, summed over every process that uses its store."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field

from krites_core.storage.records import Sizes
from krites_core.storage.store import Counts
from krites_core.types import Estimate

FIXES = {
    "system prompt": "the call has a system prompt or tools, and no judge has found that curated"
    ' answers suit them. If they do, pass curated_for="all" or a predicate that accepts the prompt',
    "unseen prompt": "Krites cannot see the prompt that shapes the reply. If curated answers suit"
    ' it, pass curated_for="all"',
    "tools": "the call forces the model to use a tool. Let the model choose",
    "tool's subject": "the question touches on one of the model's tools, so it is served"
    " only after a verdict, from a judge or in review",
    "repeat": "the conversation's last reply was that same answer, so the model gets its turn",
    "schema": "the call expects structured output, and curated answers are prose. Look the question"
    " up with Krites.lookup first if the app can show prose too",
    "attachments": "the call has attachments. Send the question alone to get curated answers",
    "history": "the call has earlier turns, and no verdict says that the question stands alone."
    ' Use a judge that sets stands_alone, as the built-in ones do, or Policy(turns="any")',
    "unknown settings": "the model has settings that cannot be read, or a prompt that its provider"
    " holds",
}
"""For each reason why a curated answer is withheld from a call, what to do about it."""

_BUCKET_RATIO = 1.1
_SMALLEST_SECONDS = 1e-6


@dataclass(frozen=True, slots=True)
class TokenTotals:
    """Totals over the calls to one model."""

    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    provider: str = ""
    cache_write_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Hour:
    """The lookups of one hour. `hits` and `shadow_hits` are by origin."""

    start: int
    lookups: int
    hits: Mapping[str, int]
    shadow_hits: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Stats:
    """Totals since the store was made. Other processes' last second may be missing.

    hits, shadow_hits: by origin; a shadow hit would have been served, and was not.
    judge_calls: by outcome: approved, rejected, abstained, failed, or late (overtaken by an edit
        or erasure); or else drafted, or tried (on a case known to be wrong).
    faults: by the part that failed. curated_uses: by curated id, shadow hits included.
    tokens: by purpose, then model. "generated" went on misses, "judge" on verdicts, and "saved" is
        what the generated answers that were served had cost.
    hours: those of the last 90 days that had lookups, oldest first.
    store_available: if False, sizes are 0 and counts are only this process's unsaved ones.
    wrong: the estimated share of curated answers that were wrong, or None until enough are checked.
    audits, audits_wrong: served answers that the judge checked, and those that it turned down.
    reviewed, reviewed_wrong: the same for people, among the newest 2,000 verdicts.
    judge_error: the share of the judge's verdicts that people overruled on checking, or None.
    withheld: strong matches that did not suit their call, by reason; `fixes` has the advice.
    feedback: "helpful" and "unhelpful". for_review: the waiting cases, by why they wait.
    races: by how they ended: the judge won with an approval, refused in time, lost to the model,
        or was skipped because it was busy, failing or out of budget.
    judge_paused: why judging is paused, or None.
    """

    lookups: int
    misses: int
    hits: Mapping[str, int]
    shadow_hits: Mapping[str, int]
    median_seconds: float | None
    p99_seconds: float | None
    curated_entries: int
    dynamic_entries: int
    verdicts: int
    queue_depth: int
    queue_age_seconds: float | None
    queue_drops: int
    judge_calls: Mapping[str, int]
    audits: int
    audits_wrong: int
    faults: Mapping[str, int]
    curated_uses: Mapping[str, int]
    tokens: Mapping[str, Mapping[str, TokenTotals]]
    hours: list[Hour]
    store_available: bool
    _: KW_ONLY
    wrong: Estimate | None = None
    wrong_by_origin: Mapping[str, Estimate] = field(default_factory=dict)
    judge_error: Estimate | None = None
    reviewed: int = 0
    reviewed_wrong: int = 0
    withheld: Mapping[str, int] = field(default_factory=dict)
    feedback: Mapping[str, int] = field(default_factory=dict)
    for_review: Mapping[str, int] = field(default_factory=dict)
    judge_paused: str | None = None
    races: Mapping[str, int] = field(default_factory=dict)

    @property
    def fixes(self) -> dict[str, str]:
        """What to do about each reason in `withheld`."""
        return {reason: FIXES[reason] for reason in self.withheld if reason in FIXES}

    @property
    def curated_share(self) -> float:
        """The share of lookups that got a curated answer, by any route."""
        curated = sum(self.hits.values()) - self.hits.get("generated", 0)
        return curated / self.lookups if self.lookups else 0.0


def latency_bucket(seconds: float) -> int:
    return round(math.log(max(seconds / _SMALLEST_SECONDS, 1), _BUCKET_RATIO))


def _quantile(buckets: Mapping[str, int], share: float) -> float | None:
    remaining = share * sum(buckets.values())
    for bucket in sorted(buckets, key=int):
        remaining -= buckets[bucket]
        if remaining <= 0:
            return _SMALLEST_SECONDS * _BUCKET_RATIO ** int(bucket)
    return None


def _tokens(
    counts: Mapping[str, int], providers: Iterable[str]
) -> dict[str, dict[str, TokenTotals]]:
    ran_by = {model: provider for provider, _, model in (at.partition(":") for at in providers)}
    tokens: defaultdict[str, dict[str, TokenTotals]] = defaultdict(dict)
    for name in counts:
        purpose, _, model = name.split(":", 2)
        calls, read, written, cached, kept = (
            counts.get(f"{purpose}:{at}:{model}", 0)
            for at in ("calls", "input", "output", "cached", "cache_write")
        )
        tokens[purpose][model] = TokenTotals(
            calls, read, written, cached, ran_by.get(model, ""), kept
        )
    return dict(tokens)


def summarise(counts: Counts, sizes: Sizes | None, now: float, top: int | None = None) -> Stats:
    """Counter names are "group" or "group:member". No `sizes` means that the store is down."""
    periods: defaultdict[int, defaultdict[str, Counter[str]]]
    periods = defaultdict(lambda: defaultdict(Counter))
    uses: Counter[str] = Counter()
    for (period, name), value in counts.items():
        group, _, member = name.partition(":")
        if group == "used":
            uses[member] = int(value)
        elif math.isfinite(value):
            periods[period][group][member] = int(value)

    def hour(start: int) -> Hour:
        groups = periods[start]
        lookups = sum(groups[kind].total() for kind in ("hit", "shadow", "miss"))
        return Hour(start, lookups, dict(groups["hit"]), dict(groups["shadow"]))

    total, overall, held = periods[0], hour(0), sizes or Sizes(0, 0, 0, 0, None)
    oldest = held.oldest_queued_at
    return Stats(
        lookups=overall.lookups,
        misses=total["miss"].total(),
        hits=overall.hits,
        shadow_hits=overall.shadow_hits,
        median_seconds=_quantile(total["latency"], 0.5),
        p99_seconds=_quantile(total["latency"], 0.99),
        curated_entries=held.curated,
        dynamic_entries=held.dynamic,
        verdicts=held.verdicts,
        queue_depth=held.queued,
        queue_age_seconds=None if oldest is None else max(now - oldest, 0.0),
        queue_drops=total["dropped"].total(),
        judge_calls=dict(total["judge"]),
        audits=total["audit"].total(),
        audits_wrong=total["audit"]["wrong"],
        faults=dict(total["fault"]),
        curated_uses=dict(uses.most_common(top)),
        tokens=_tokens(total["tokens"], total["provider"]),
        hours=[hour(start) for start in sorted(periods) if start],
        store_available=sizes is not None,
        withheld=dict((+total["withheld"]).most_common()),
        feedback=dict(+total["feedback"]),
        races=dict(total["race"]),
        for_review=held.queued_by_why,
    )
