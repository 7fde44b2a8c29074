import asyncio

import pytest

from krites_core import JudgeError, Verdict
from tests.judging.steps import DAY, HONEY, LOOSE, ask, fail_with, origin, policy, step
from tests.support import ScriptedJudge, approve_nearest


@pytest.mark.parametrize(
    "decide",
    [
        fail_with(RuntimeError()),
        fail_with(asyncio.CancelledError()),
        lambda case: Verdict("unknown"),
        lambda case: True,
        lambda case: None,
    ],
    ids=["raises", "cancelled", "unknown id", "not a verdict", "nothing"],
)
def test_a_failure_is_no_verdict_and_is_retried_a_bounded_number_of_times(
    krites, judge, clock, decide
):
    judge.decide = decide
    krites.lookup(LOOSE)
    assert [step(krites, clock, 10 * bool(n)) for n in range(6)][-1]
    stats = krites.stats()
    assert (len(judge.cases), stats.judge_calls, stats.verdicts) == (4, {"failed": 4}, 0)
    assert [case.question for case in krites.waiting()] == [LOOSE]

    judge.decide = approve_nearest
    assert krites.lookup(LOOSE) is None
    step(krites, clock, 3600)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_unusable_replies_do_not_hold_up_other_cases(krites, judge, embedder):
    judge.decide = lambda case: Verdict("honey" if case.question == LOOSE else "unknown")
    for n in range(20):
        ask(krites, embedder, f"bad {n}")
        krites.drain(30, wait_for_retries=False)
    krites.lookup(LOOSE)
    krites.drain(30, wait_for_retries=False)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_an_outage_slows_calls_to_a_trickle_and_the_backlog_follows_it(
    krites, judge, embedder, clock
):
    judge.decide = fail_with(ConnectionError())
    for n in range(60):
        ask(krites, embedder, f"question {n}")
    for _ in range(20):
        step(krites, clock, 30)
    before = len(judge.cases)
    for _ in range(12):
        step(krites, clock, 10)
    assert len(judge.cases) - before == 4
    judge.decide = approve_nearest
    assert step(krites, clock, 30)
    assert krites.stats().verdicts == 60


def test_retry_after_holds_every_call_and_is_capped(krites, judge, embedder, clock):
    judge.decide = fail_with(JudgeError("busy", retry_after_seconds=1e9))
    krites.lookup(LOOSE)
    step(krites, clock, 0)
    judge.decide = approve_nearest
    ask(krites, embedder, "another")
    assert (step(krites, clock, 299), len(judge.cases)) == (False, 1)
    assert (step(krites, clock, 2), len(judge.cases)) == (True, 3)


def test_a_hung_call_is_given_up_and_its_late_verdict_ignored(krites, judge, clock):
    judge.hold()
    krites.lookup(LOOSE)
    judge.wait_for_call()
    assert not step(krites, clock, 121)
    assert krites.stats().judge_calls == {"failed": 1}
    judge.resume()
    assert step(krites, clock, 10)
    assert krites.stats().judge_calls["approved"] == 1


def test_a_case_under_way_is_not_claimed_again_when_the_clock_jumps(krites, judge, clock):
    judge.hold()
    krites.lookup(LOOSE)
    judge.wait_for_call()
    clock.advance(60)
    assert krites._runtime.worker._claim().reason == "leased"


def test_a_slow_call_keeps_its_lease_while_a_backlog_is_claimed(
    make, judge, embedder, clock, monkeypatch
):
    judge.hold()
    krites = make(curated=[HONEY], policy=policy(judge_concurrency=6, first_ask="background"))
    store, left = krites._runtime.store, []
    claim = store.claim

    def slow_claim(*arguments, **options):
        clock.advance(3)
        left.extend(at.waiting.due - clock() for at in store._listed() if at.waiting.token)
        return claim(*arguments, **options)

    with krites._runtime.worker._claiming:
        for n in range(6):
            ask(krites, embedder, f"question {n}", times=2)
        monkeypatch.setattr(store, "claim", slow_claim)
    for _ in range(6):
        judge.wait_for_call()
    assert min(left) > 0


def test_calls_run_concurrently_up_to_the_limit(make, judge, embedder):
    judge.hold()
    krites = make(curated=[HONEY], policy=policy(judge_concurrency=3, first_ask="background"))
    for n in range(5):
        ask(krites, embedder, f"question {n}", times=2)
    for _ in range(3):
        judge.wait_for_call()
    assert (krites.drain(0.05), len(judge.cases)) == (False, 3)
    judge.resume()
    assert krites.drain(30)
    assert sorted(case.question for case in judge.cases) == [f"question {n}" for n in range(5)]


def test_under_a_daily_limit_frequent_and_likely_cases_go_first(make, judge, embedder, clock):
    with make(curated=[HONEY], judge=None) as app:
        ask(app, embedder, "unlikely", 0.55)
        ask(app, embedder, "likely", 0.85)
        ask(app, embedder, "frequent", 0.6, times=5)
    limited = policy(judge_calls_per_day=2, judge_concurrency=1)
    for _ in range(2):
        worker = make(policy=limited)
        assert not worker.drain()
    assert [case.question for case in judge.cases] == ["frequent", "likely"]
    assert step(worker, clock, DAY)


def test_calls_are_spaced_by_the_rate_limit(make, judge, embedder, clock):
    krites = make(curated=[HONEY], policy=policy(judge_calls_per_second=0.5))
    for n in range(2):
        ask(krites, embedder, f"question {n}")
    judge.wait_for_call()
    clock.advance(1.9)
    assert (krites.drain(0.1), len(judge.cases)) == (False, 1)
    assert (step(krites, clock, 0.2), len(judge.cases)) == (True, 2)


def test_a_full_queue_keeps_its_best_cases_and_counts_the_drops(make, embedder):
    krites = make(curated=[HONEY], judge=None, policy=policy(queue_capacity=2))
    for question, cosine in (("ant", 0.6), ("bee", 0.8), ("cat", 0.7), ("dog", 0.55)):
        ask(krites, embedder, question, cosine)
    assert [case.question for case in krites.waiting()] == ["bee", "cat"]
    assert krites.stats().queue_drops == 2


def test_verdicts_are_bounded(make, embedder):
    krites = make(curated=[HONEY], policy=policy(verdict_capacity=2))
    for question in ("ant", "bee", "cat"):
        ask(krites, embedder, question)
        krites.drain(30)
    assert [case.question for case in krites.verdicts()] == ["cat", "bee"]


def test_closing_frees_the_case_of_an_unfinished_call(krites, judge, make):
    judge.hold()
    krites.lookup(LOOSE)
    judge.wait_for_call()
    krites.close(grace_seconds=0)
    successor = make(judge=ScriptedJudge())
    assert successor.drain(30)
    assert origin(successor.lookup(LOOSE)) == "promoted"
