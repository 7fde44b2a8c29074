import os
from dataclasses import replace

import pytest

from krites_core import Curated, Policy, Request, Verdict
from krites_core.learning import learner
from tests.learning.topics import (
    POLICY,
    TOPICS,
    ask,
    by_topic,
    entries,
    explained,
    questions,
)


def test_a_new_question_gets_its_curated_answer_on_the_first_ask(trained):
    served = ask(trained, 40)
    assert len(served) >= 35
    assert all(topic == curated_id for topic, curated_id in served)
    hit = explained(trained, ["fees"])[0]
    assert (hit.answer, hit.curated_id) == ("About fees.", "fees")
    assert 0.3 < hit.similarity < 0.85


def test_nothing_is_learned_without_max_error(open_cache):
    krites = open_cache(curated=entries(), policy=replace(POLICY, max_error=None))
    assert ask(krites, 50) == []


def test_questions_with_no_curated_answer_get_none(open_cache):
    krites = open_cache(curated=entries())
    served = ask(krites, 140, (*TOPICS, "weather", "sport"))
    assert len(served) > 40
    assert sum(topic != curated_id for topic, curated_id in served) <= 0.05 * len(served)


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
    ask(krites, 96, (*TOPICS, *["weather"] * 4))
    krites.curate(entries(["weather"]))
    ask(krites, 20, ["weather"])
    assert len(explained(krites, ["weather"])) >= 8


def test_calls_that_may_not_have_curated_answers_get_no_learned_ones(trained):
    for call in ({"system_prompt": "Translate this."}, {"obstacle": "history"}):
        assert not any(trained.begin(Request(q, **call), wait=False) for q in questions(8))


def test_what_was_learned_survives_a_restart(trained, open_cache):
    trained.close()
    again = open_cache()
    again.drain()
    assert len(explained(again)) >= 12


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


def test_a_new_phrasing_keeps_the_verdicts(trained, judge):
    calls = len(judge.cases)
    trained.add_phrasings("fees", ["fees once more"])
    trained.drain()
    assert len(judge.cases) == calls
    assert len(explained(trained, ["fees"])) >= 12


def test_a_question_with_a_hopeless_forecast_is_judged_only_when_asked_again(open_cache, judge):
    krites = open_cache(curated=entries(), policy=replace(POLICY, grey_floor=0.0))
    ask(krites, 20, ["weather"])
    judge.cases.clear()
    later = questions(20, ["weather"])
    for rounds, most, least in ((1, 4, 0), (2, 20, 20)):
        for question in later:
            krites.lookup(question)
            krites.drain()
        assert least <= len(judge.cases) <= most, rounds


def test_some_hits_are_audited_and_all_that_repeat(trained, judge):
    judge.cases.clear()
    asked = questions(40)
    served = [question for question in asked if trained.lookup(question)]
    trained.drain()
    assert 0 < sum(case.question in served for case in judge.cases) < len(served) / 2
    for question in served:
        trained.lookup(question)
    trained.drain()
    assert {case.question for case in judge.cases} == set(asked)


def test_the_shortlist_gains_an_entry_that_verdicts_point_to(open_cache, judge):
    judge.decide = lambda case: by_topic(case, {"cards": "loans"})
    wide = open_cache(curated=entries())
    ask(wide, 6, ["cards"])
    wide.close()
    narrow = open_cache(policy=replace(POLICY, shortlist=2))
    ask(narrow, 1, ["cards"])
    assert [each.id for each in judge.cases[-1].candidates] == ["cards", "loans"]


def test_an_entry_that_lost_its_place_does_not_queue_a_rejected_question_again(open_cache, judge):
    judge.decide = lambda case: by_topic(case, {"cards": "loans"})
    with open_cache(curated=entries()) as wide:
        ask(wide, 12, ["cards"])
        wide.curate([Curated("cards at length", "More about cards.", "more")])
    judge.decide, [question] = lambda case: Verdict(None), questions(1, ["cards"])
    policy = replace(POLICY, shortlist=2)
    with open_cache(policy=policy) as narrow:
        narrow.lookup(question)
        assert narrow.drain(30)
    assert "loans" in [each.id for each in judge.cases[-1].candidates]
    later = open_cache(policy=policy, judge=None)
    assert later.lookup(question) is None
    assert later.stats().queue_depth == 0


@pytest.mark.parametrize("stands_alone", [True, False])
def test_later_turns_are_served_where_verdicts_say_so(open_cache, judge, stands_alone):
    judge.decide = lambda case: replace(by_topic(case), stands_alone=stands_alone)
    krites = open_cache(curated=entries())
    ask(krites, 56)
    later = [Request(f"{question} please", obstacle="history") for question in questions(16)]
    hits = sum(krites.explain(request).hit is not None for request in later)
    assert hits >= 12 if stands_alone else hits == 0


def test_rejections_under_a_system_prompt_teach_nothing(open_cache, judge):
    judge.decide = lambda case: Verdict(None)
    krites = open_cache(curated=entries(phrasings=8))
    for question in questions(40):
        krites.decide(Request(question, system_prompt="Translate the message."), None)
    assert krites.stats().verdicts == 40
    assert len(explained(krites)) >= 12


def test_a_rejection_under_a_prompt_keeps_similar_questions_from_learned_answers_there(open_cache):
    krites, prompt = open_cache(curated=entries(phrasings=8)), "You run a bank. Be brief."

    def served(topic, **call):
        hits = (krites.explain(Request(q, **call)).hit for q in questions(12, [topic]))
        return sum(hit is not None for hit in hits)

    for topic in TOPICS:
        krites.begin(Request(f"{topic} in short", system_prompt=prompt, reuse_generated=False))
        krites.drain()
    assert served("fees", system_prompt=prompt) >= 6
    for question in questions(8, ["fees"]):
        krites.decide(Request(question, system_prompt="You run a bank. Charge nothing."), None)
    assert served("fees", system_prompt=prompt) == 0
    assert served("fees") >= 6
    assert served("cards", system_prompt=prompt) >= 6


def test_a_large_store_is_read_newest_first_and_then_whole(open_cache, monkeypatch):
    first = open_cache(curated=entries())
    ask(first, 60, TOPICS[:2], tenant="early")
    ask(first, 60, TOPICS[2:], tenant="late")
    late = sum(case.tenant == "late" for case in first.verdicts())
    first.close()
    monkeypatch.setattr("krites_core.runtime._UPKEEP_SECONDS", 3_600)
    monkeypatch.setattr(learner, "SLICE_VERDICTS", late)
    monkeypatch.setattr(learner, "_PAGE", 1)
    again = open_cache(judge=None)
    assert ask(again, 16, TOPICS[2:], tenant="late", drain=False)
    assert not ask(again, 16, TOPICS[:2], tenant="early", drain=False)
    for _ in range(4):
        again.drain()
    assert explained(again, TOPICS[:2], tenant="early")


def test_the_real_embedder_serves_a_rewording_on_the_first_day(make):
    faq = {
        "refund": ["How do I get a refund?", "I want my money back", "Can I be refunded?"],
        "track": ["Where is my order?", "Track my parcel", "Has my package shipped yet?"],
        "password": ["I forgot my password", "Reset my password", "I cannot log in"],
        "hours": ["When are you open?", "What are your opening hours?", "What time do you close?"],
    }
    curated = [
        Curated(first, "An answer.", id, phrasings=rest) for id, (first, *rest) in faq.items()
    ]
    policy = Policy(judge_calls_per_second=None)
    krites = make(curated=curated, judge=None, embedder=None, policy=policy)
    hit = krites.lookup("password forgotten, need to reset")
    assert (hit.origin, hit.curated_id) == ("learned", "password")
    assert krites.lookup("do you sell gift cards") is None


def test_the_grey_floor_counts_from_approved_questions_too(make, embedder, judge):
    krites = make(curated=[Curated("curated", "The answer.")], policy=POLICY)
    embedder.place("approved", near="curated", cosine=0.4)
    embedder.place("far", near="curated", cosine=0.2)
    embedder.place("far, but near the approved", near="approved", cosine=0.6)
    for question in ("far", "far", "approved", "far, but near the approved"):
        krites.lookup(question)
        krites.drain()
    assert [case.question for case in judge.cases] == ["approved", "far, but near the approved"]
