"""One tenant floods a small cache, and another must keep its share of every limit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.rig import BARE_FAQ, POLICY, Approver, cache, expect, near, near_miss, site
from krites_core import Case, Krites, Request, Verdict

FLOOD = 5_000
_LIMIT = 50
_OWN = 5
_POLICY = replace(POLICY, capacity=_LIMIT, queue_capacity=_LIMIT, verdict_capacity=_LIMIT)
_NOON = 1_800_000_000 // 86_400 * 86_400 + 43_200.0
_APPROVED = near_miss(0)
# So near the approved question that its pointer would answer them, but for their own verdicts.
_REFUSED, _OVERRULED = (near(BARE_FAQ[0].question, 0.89, number) for number in (1, 2))


class _Judge(Approver):
    def judge(self, case: Case) -> Verdict:
        return Verdict(None) if case.question == _REFUSED else super().judge(case)


def _ask(krites: Krites, tenant: str, numbers: range) -> None:
    """Near misses, each asked twice so that it is queued, and a generated answer for each."""
    for number in numbers:
        krites.lookup(near_miss(number), tenant=tenant)
        krites.lookup(near_miss(number), tenant=tenant)
        krites.update(f"q{number}", tenant, tenant=tenant)


def _served(krites: Krites) -> list[object]:
    asked = [_APPROVED, _REFUSED, _OVERRULED, *(f"q{number}" for number in range(1, _OWN + 1))]
    hits = (krites.lookup(question, tenant="quiet") for question in asked)
    return [hit and (hit.answer, hit.origin) for hit in hits]


def _count(krites: Krites, tenant: str) -> tuple[int, int]:
    """The tenant's waiting cases and its verdicts."""
    waiting = sum(case.tenant == tenant for case in krites.waiting())
    return waiting, sum(case.tenant == tenant for case in krites.verdicts())


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    flood = range(100, 100 + round(FLOOD * scale))
    with site(kind, folder) as at:
        with cache(at.store, curated=BARE_FAQ, policy=_POLICY, judge=_Judge()) as krites:
            krites.decide(Request(_OVERRULED, tenant="quiet"), None)
            for question in (_APPROVED, _REFUSED) * 2:
                krites.lookup(question, tenant="quiet")
            _ask(krites, "quiet", range(1, _OWN + 1))
            expect(krites.drain(60), "the queue to drain")
            served, held = _served(krites), _count(krites, "quiet")
            expect(served[0] and served[1:3] == [None, None], "the verdicts to hold at first")
            _ask(krites, "noisy", flood)
            expect(krites.drain(60), "the queue to drain")
            judged = sum(krites.stats().judge_calls.values())
            expect(judged > 2 * _LIMIT, "the flood to overflow the verdicts")
            expect(_served(krites) == served, "the quiet tenant to be served as before")
            expect(_count(krites, "quiet") == held, "the quiet tenant to keep its verdicts")
        yield (
            f"{len(flood):,} writes and {judged:,} verdicts through limits of {_LIMIT}: the quiet"
            f" tenant kept its {held[1]} verdicts, and its {len(served)} questions fared as before"
        )

        with cache(at.store, policy=_POLICY) as krites:
            _ask(krites, "quiet", range(10, 10 + _OWN))
            _ask(krites, "noisy", range(flood.stop, flood.stop + len(flood)))
            waiting, drops = _count(krites, "quiet")[0], krites.stats().queue_drops
        yield f"with no judge, {drops:,} cases dropped: {waiting} of its {_OWN} still waited"
        expect(drops and waiting == _OWN, "the quiet tenant to keep its cases")

        policy = replace(_POLICY, judge_calls_per_day=40)
        with cache(at.store, policy=policy, judge=_Judge(), clock=lambda: _NOON) as krites:
            expect(not krites.drain(60), "the daily limit to stop the noisy tenant")
            _ask(krites, "quiet", range(20, 20 + _OWN))
            krites.drain(60)
            (waiting, _), (noisy, _) = _count(krites, "quiet"), _count(krites, "noisy")
        yield f"at 40 calls a day, {waiting} of its later cases waited, and {noisy} of the other's"
        expect(noisy and not waiting, "calls to be left for the quiet tenant")
    yield f"after {len(flood):,} near misses, the other kept its verdicts, cases and calls"
