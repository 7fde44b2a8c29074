"""What a cache has done, summed over every process that uses its store."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from krites_core.records import Sizes
from krites_core.stores.base import Counts

_BUCKET_RATIO = 1.1
_SMALLEST_SECONDS = 1e-6


@dataclass(frozen=True, slots=True)
class Tokens:
    """Totals over the calls to one model."""

    calls: int
    input_tokens: int
    output_tokens: int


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
    judge_calls: by outcome: approved, rejected, failed, or late (overtaken by an edit or erasure).
    faults: by the part that failed. curated_uses: by curated id, shadow hits included.
    tokens: by purpose, then model. "generated" went on misses, "judge" on verdicts, and "saved" is
        what the generated answers that were served had cost.
    hours: those of the last 90 days that had lookups, oldest first.
    store_available: if False, sizes are 0 and counts are only this process's unsaved ones.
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
    tokens: Mapping[str, Mapping[str, Tokens]]
    hours: list[Hour]
    store_available: bool

    @property
    def curated_share(self) -> float:
        """The share of lookups that got a curated answer, by any route."""
        curated = sum(self.hits.values()) - self.hits.get("generated", 0)
        return curated / self.lookups if self.lookups else 0.0

    @property
    def audited_error(self) -> float | None:
        """The share of audited learned hits that the judge found wrong."""
        return self.audits_wrong / self.audits if self.audits else None


def latency_bucket(seconds: float) -> int:
    return round(math.log(max(seconds / _SMALLEST_SECONDS, 1), _BUCKET_RATIO))


def _quantile(buckets: Mapping[str, int], share: float) -> float | None:
    remaining = share * sum(buckets.values())
    for bucket in sorted(buckets, key=int):
        remaining -= buckets[bucket]
        if remaining <= 0:
            return _SMALLEST_SECONDS * _BUCKET_RATIO ** int(bucket)
    return None


def _tokens(counts: Mapping[str, int]) -> dict[str, dict[str, Tokens]]:
    tokens: defaultdict[str, dict[str, Tokens]] = defaultdict(dict)
    for name in counts:
        purpose, _, model = name.split(":", 2)
        amounts = (counts.get(f"{purpose}:{at}:{model}", 0) for at in ("calls", "input", "output"))
        tokens[purpose][model] = Tokens(*amounts)
    return dict(tokens)


def summarise(counts: Counts, sizes: Sizes | None, now: float) -> Stats:
    """Counter names are "group" or "group:member". No `sizes` means that the store is down."""
    periods: defaultdict[int, defaultdict[str, Counter[str]]]
    periods = defaultdict(lambda: defaultdict(Counter))
    for (period, name), value in counts.items():
        group, _, member = name.partition(":")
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
        curated_uses=dict(total["used"].most_common()),
        tokens=_tokens(total["tokens"]),
        hours=[hour(start) for start in sorted(periods) if start],
        store_available=sizes is not None,
    )
