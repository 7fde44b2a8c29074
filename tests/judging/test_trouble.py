"""Judges that abstain, are refused, hang, or use the cache themselves."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.language_models import FakeListChatModel

from krites_core import JudgeError, Verdict
from krites_core.errors import AbstentionError
from krites_langchain import KritesCache
from tests.judging.steps import DAY, HONEY, LOOSE, ask, fail_with, origin, policy, step
from tests.redis_server import wait_until
from tests.support import ScriptedJudge, approve_nearest


def test_an_abstention_is_no_verdict_and_leaves_the_case_to_others(krites, judge, clock, make):
    judge.decide = fail_with(AbstentionError("too long"))
    for _ in range(3):
        krites.lookup(LOOSE)
        assert step(krites, clock, DAY)
    stats = krites.stats()
    assert (len(judge.cases), stats.verdicts, stats.faults) == (1, 0, {})
    assert stats.judge_calls == {"abstained": 1}
    assert [case.question for case in krites.waiting()] == [LOOSE]
    better = ScriptedJudge()
    better.id = "better"
    assert make(judge=better).drain(30)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_a_lasting_refusal_pauses_judging_and_is_tried_now_and_then(
    krites, judge, embedder, clock, caplog
):
    judge.decide = fail_with(JudgeError("bad key", permanent=True))
    krites.lookup(LOOSE)
    assert (krites.drain(), krites.judging) == (False, False)
    for n in range(10):
        ask(krites, embedder, f"question {n}")
    for _ in range(60):
        step(krites, clock, 60)
    assert 5 <= len(judge.cases) <= 9
    assert caplog.text.count("judging is paused") == 1
    assert "bad key" in caplog.text

    judge.decide = approve_nearest
    assert step(krites, clock, 900)
    assert (krites.stats().verdicts, krites.judging) == (11, True)
    assert "judging has resumed" in caplog.text


def test_one_case_that_is_always_refused_does_not_keep_the_others_waiting(
    krites, judge, embedder, clock
):
    def decide(case):
        if case.question == LOOSE:
            raise JudgeError("blocked", permanent=True)
        return approve_nearest(case)

    judge.decide = decide
    krites.lookup(LOOSE)
    krites.drain()
    ask(krites, embedder, "weaker", 0.6)
    for _ in range(3):
        step(krites, clock, 60)
    assert origin(krites.lookup("weaker")) == "promoted"


def test_too_many_hung_calls_are_named_and_judging_resumes_when_they_end(
    make, judge, embedder, clock, caplog
):
    judge.hold()
    krites = make(curated=[HONEY], policy=policy(judge_concurrency=32, first_ask="background"))
    for n in range(32):
        ask(krites, embedder, f"question {n}")
        judge.wait_for_call()
    assert (step(krites, clock, 121), krites.judging) == (False, False)
    assert "32 calls to the judge have not returned" in caplog.text
    judge.resume()
    wait_until(lambda: krites.judging, "the calls to return")
    assert step(krites, clock, 10)
    assert krites.stats().verdicts == 32


def test_a_clock_that_steps_back_does_not_stop_judging(krites, judge, embedder, clock):
    judge.decide = fail_with(ConnectionError())
    krites.lookup(LOOSE)
    step(krites, clock, 0)
    judge.decide = approve_nearest
    step(krites, clock, -3_600)
    ask(krites, embedder, "another")
    assert step(krites, clock, 1)
    assert [origin(krites.lookup(each)) for each in (LOOSE, "another")] == ["promoted"] * 2


def in_a_thread(call, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, *arguments).result()


@pytest.mark.parametrize("through", ["langchain", "lookup"])
@pytest.mark.parametrize("threaded", [False, True])
def test_what_a_judge_asks_goes_around_the_cache(krites, judge, embedder, through, threaded):
    model = FakeListChatModel(responses=["yes"], cache=KritesCache(krites))

    def by_hand(prompt):
        krites.lookup(prompt)
        krites.update(prompt, "yes")

    def decide(case):
        prompt = json.dumps({"asked": case.question, "vetted": case.candidates[0].question})
        embedder.place(prompt, near=HONEY.question, cosine=0.8)
        call = model.invoke if through == "langchain" else by_hand
        in_a_thread(call, prompt) if threaded else call(prompt)
        return Verdict("honey")

    judge.decide = decide
    ask(krites, embedder, 'Is "miél" fine for my pup?')
    assert krites.drain(30)
    assert (len(judge.cases), krites.stats().lookups, list(krites.traffic())) == (1, 1, [])


def test_a_user_who_repeats_a_question_that_is_being_judged_is_no_judge(krites, judge):
    judge.hold()
    krites.lookup(LOOSE)
    judge.wait_for_call()
    krites.update(f"Hello! {LOOSE}", "An answer.")
    assert origin(krites.lookup(f"Hello! {LOOSE}")) == "generated"
