import functools
import os
import random
from dataclasses import replace

import pytest

from krites_core import Curated, JudgeError, Policy, Request, Verdict
from tests.learning.topics import (
    TOPICS,
    TopicEmbedder,
    by_topic,
    entries,
    questions,
    restart_numbering,
    topic_of,
)

POLICY = Policy(max_error=0.05, judge_calls_per_second=None)


@pytest.fixture
def open_cache(make, judge):
    restart_numbering()
    judge.decide = by_topic
    return functools.partial(make, embedder=TopicEmbedder(), policy=POLICY)


@pytest.fixture
def trained(open_cache):
    krites = open_cache(curated=entries())
    ask(krites, 100)
    assert len(explained(krites)) >= 12
    return krites


def ask(krites, count, topics=TOPICS, *, drain=True, **call):
    """The learned hits among new questions, as (topic, curated id)."""
    served = []
    for question in questions(count, topics):
        hit = krites.lookup(question, **call)
        if hit and hit.origin == "learned":
            served.append((topic_of(question), hit.curated_id))
        if drain:
            krites.drain()
    return served


def explained(krites, topics=TOPICS, **call):
    """What would be served to 16 new questions, without teaching the cache anything."""
    hits = [krites.explain(question, **call).hit for question in questions(16, topics)]
    return [hit for hit in hits if hit and hit.origin == "learned"]


def test_a_new_question_gets_its_curated_answer_on_the_first_ask(trained):
    served = ask(trained, 40)
    assert len(served) >= 35
    assert all(topic == curated_id for topic, curated_id in served)
    hit = explained(trained, ["fees"])[0]
    assert (hit.answer, hit.curated_id) == ("About fees.", "fees")
    assert 0.3 < hit.similarity < 0.85


def test_nothing_is_served_until_the_verdicts_could_show_the_bound(open_cache):
    krites = open_cache(curated=entries(), policy=replace(POLICY, max_error=0.02))
    assert ask(krites, 80) == []
    assert ask(krites, 60)


def test_nothing_is_learned_without_max_error(open_cache):
    krites = open_cache(curated=entries(), policy=replace(POLICY, max_error=None))
    assert ask(krites, 100) == []


def test_a_judge_that_often_disagrees_never_supports_the_bound(open_cache, judge):
    dice = random.Random(1)
    judge.decide = lambda case: Verdict(None) if dice.random() < 0.25 else by_topic(case)
    assert ask(open_cache(curated=entries()), 200) == []


def test_questions_with_no_curated_answer_get_none(open_cache):
    krites = open_cache(curated=entries())
    served = ask(krites, 180, (*TOPICS, "weather", "sport"))
    assert len(served) > 40
    assert sum(topic != curated_id for topic, curated_id in served) <= 0.05 * len(served)


def test_a_sample_is_audited(trained):
    before = trained.stats().audits
    served = ask(trained, 60)
    assert 0.2 * len(served) < trained.stats().audits - before < 0.75 * len(served)


def test_serving_stops_without_audits_and_resumes_with_them(trained, judge):
    judge.hold()
    assert 0 < len(ask(trained, 230, drain=False)) <= 200
    assert ask(trained, 20, drain=False) == []
    judge.resume()
    trained.drain()
    assert explained(trained)


def test_failed_audits_are_no_evidence(trained, judge):
    def fail(case):
        raise JudgeError("down")

    judge.decide = fail
    ask(trained, 230, drain=False)
    trained.drain(wait_for_retries=False)
    assert explained(trained) == []


def test_old_evidence_needs_a_fresh_verdict(trained, clock):
    clock.advance(25 * 3600)
    assert explained(trained) == []
    ask(trained, 4)
    assert explained(trained)


def test_serving_stops_when_audits_break_the_bound(trained, judge):
    judge.decide = lambda case: Verdict(None)
    assert len(ask(trained, 60)) <= 20
    assert explained(trained) == []


def test_two_entries_that_swap_meaning_are_dropped_and_learned_again(trained, judge):
    swap = {"cards": "loans", "loans": "cards"}
    judge.decide = functools.partial(by_topic, meanings=swap)
    assert sum(topic in swap and topic == got for topic, got in ask(trained, 200)) <= 10
    served = ask(trained, 40)
    assert any(topic in swap for topic, _ in served)
    assert all(got == swap.get(topic, topic) for topic, got in served)


def test_an_edit_in_another_process_is_never_served_stale(trained, open_cache):
    open_cache(judge=None).curate([Curated("fees in short", "Fees have changed.", "fees")])
    assert all(hit.answer == "Fees have changed." for hit in explained(trained, ["fees"]))
    assert explained(trained, ["cards"])


def test_an_entry_edited_into_another_question_loses_its_approvals(trained, judge):
    judge.hold()
    trained.curate([Curated("weather in short", "Sunny.", "fees")])
    assert explained(trained, ["fees"]) == []


def test_a_retired_entry_is_not_served_nor_another_in_its_place(trained, open_cache):
    open_cache(judge=None).retire("fees")
    assert explained(trained, ["fees"]) == []
    trained.drain()
    assert explained(trained, ["fees"]) == []


def test_earlier_rejections_do_not_hold_back_a_new_entry(open_cache):
    krites = open_cache(curated=entries(), policy=replace(POLICY, grey_floor=0.0))
    ask(krites, 200, (*TOPICS, *["weather"] * 4))
    krites.curate(entries(["weather"]))
    ask(krites, 20, ["weather"])
    assert len(explained(krites, ["weather"])) >= 8


def test_a_tenant_is_served_from_its_own_verdicts_alone(trained):
    assert ask(trained, 20, tenant="other") == []


def test_forget_stops_one_tenant_at_once_in_every_process(trained, open_cache):
    ask(trained, 80, tenant="leaving")
    assert explained(trained, tenant="leaving")
    open_cache(judge=None).forget("leaving")
    assert explained(trained, tenant="leaving") == []
    assert ask(trained, 20, tenant="leaving") == []
    assert explained(trained)


def test_calls_that_may_not_have_curated_answers_get_no_learned_ones(trained):
    for call in ({"system_prompt": "Translate this."}, {"obstacle": "history"}):
        assert not any(trained.begin(Request(q, **call), wait=False) for q in questions(8))


def test_approvals_under_a_system_prompt_teach_nothing(open_cache):
    krites = open_cache(curated=entries())
    for question in questions(100):
        krites.begin(Request(question, system_prompt="You are a bank."), wait=False)
    krites.drain()
    assert krites.stats().verdicts >= 99
    assert explained(krites) == []


def test_what_was_learned_survives_a_restart(trained, open_cache):
    trained.close()
    again = open_cache()
    again.drain()
    assert len(explained(again)) >= 12


def test_evidence_goes_with_the_verdicts_that_are_evicted(open_cache):
    krites = open_cache(curated=entries(), policy=replace(POLICY, verdict_capacity=100))
    assert ask(krites, 100, tenant="early")
    assert ask(krites, 160, tenant="late")
    assert explained(krites, tenant="early") == []


def test_the_shortlist_gains_an_entry_that_verdicts_point_to(open_cache, judge):
    judge.decide = functools.partial(by_topic, meanings={"cards": "loans"})
    wide = open_cache(curated=entries())
    ask(wide, 10, ["cards"])
    wide.close()
    narrow = open_cache(policy=replace(POLICY, shortlist=2))
    narrow.drain()
    ask(narrow, 1, ["cards"])
    assert [entry.id for entry in judge.cases[-1].candidates] == ["cards", "loans"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_serves_what_its_parent_learned(trained):
    if (child := os.fork()) == 0:
        served = []
        try:
            trained.drain()
            served = explained(trained)
        finally:
            os._exit(not served)
    assert os.waitpid(child, 0)[1] == 0


def test_only_a_tenants_latest_verdicts_are_learned_from(trained, open_cache, monkeypatch):
    monkeypatch.setattr("krites_core.learning.learner.MAX_PER_TENANT", 20)
    again = open_cache()
    assert ask(again, 60) == []
