"""Conversations and system prompts through a real cache, with a scripted judge."""

import pytest

from krites_core import Curated, Policy, Request, Verdict

TOPICS = ["kayak", "tent", "stove", "lamp", "rope", "map", "flask", "canoe", "boot", "paddle"]
FAQ = [Curated(f"How much is the {topic}?", f"The {topic} is 40.", topic) for topic in TOPICS]
NAMES = ["Anna", "Bo Li", "Chidi", "Dara", "Émile", "Farah", "Gus", "Hana", "Ivo", "Jun"]
TASK = " Translate the question into French."


def prompt(name, extra=""):
    return f"You are a shop's assistant. You are helping {name}.{extra}\nBe brief."


def ask(krites, question, **facts):
    request = Request(question, reuse_generated=False, **facts)
    hit = krites.begin(request, race=False)
    if hit is None:
        krites.abandon(request)
    assert krites.drain(30)
    return hit and hit.curated_id


def careful(case):
    if TASK in case.instructions:
        return Verdict(None)
    return Verdict(case.candidates[0].id, stands_alone=not case.question.endswith("it?"))


@pytest.fixture
def krites(make, judge):
    judge.decide = careful
    return make(curated=FAQ)


def test_a_later_turn_is_answered_once_a_verdict_says_that_it_stands_alone(krites):
    assert ask(krites, FAQ[0].question, obstacle="history") is None
    assert ask(krites, FAQ[0].question, obstacle="history") == "kayak"


def test_a_follow_up_is_not_answered_however_near_it_is(krites, embedder):
    follow_up = embedder.place("How much is it?", near=FAQ[0].question, cosine=0.95)
    ask(krites, FAQ[0].question, obstacle="history")
    ask(krites, follow_up)
    assert ask(krites, follow_up) == "kayak"
    assert ask(krites, follow_up, obstacle="history") is None


def test_a_judge_that_says_nothing_of_standing_alone_opens_no_later_turn(krites, judge):
    judge.decide = lambda case: Verdict(case.candidates[0].id)
    assert [ask(krites, FAQ[0].question, obstacle="history") for _ in range(3)] == [None] * 3


def test_a_prompt_with_a_name_comes_to_suit_new_names_and_questions(krites, make):
    asked = zip(FAQ[:6], NAMES, strict=False)
    hits = [ask(krites, entry.question, system_prompt=prompt(name)) for entry, name in asked]
    assert hits[:3] == [None] * 3
    assert ask(krites, FAQ[7].question, system_prompt=prompt("Zoë")) == "canoe"
    assert ask(krites, FAQ[7].question, system_prompt=prompt("Zoë"), tenant="other") == "canoe"
    assert ask(krites, FAQ[8].question, system_prompt=prompt("Zoë", TASK)) is None

    restarted = make()
    assert restarted.drain(30)
    assert ask(restarted, FAQ[9].question, system_prompt=prompt("Kofi")) == "paddle"


def test_a_prompt_that_sets_another_task_never_gets_a_curated_answer(krites):
    asked = [(entry, name) for name in NAMES[:3] for entry in FAQ] * 2
    assert not any(ask(krites, at.question, system_prompt=prompt(name, TASK)) for at, name in asked)


def test_forgetting_a_tenant_forgets_its_prompts(krites):
    for entry in FAQ[:6]:
        ask(krites, entry.question, system_prompt=prompt("Anna"), tenant="north")
    assert ask(krites, FAQ[6].question, system_prompt=prompt("Anna"), tenant="north") == "flask"
    krites.forget("north")
    assert krites.drain(30)
    assert ask(krites, FAQ[7].question, system_prompt=prompt("Anna"), tenant="north") is None


@pytest.mark.parametrize(("extra", "judged"), [("", [""]), (TASK, [])])
def test_a_near_miss_is_judged_bare_while_its_prompt_may_come_to_suit(
    make, judge, embedder, extra, judged
):
    judge.decide = careful
    krites = make(curated=FAQ, policy=Policy(max_error=None, judge_calls_per_second=None))
    loose = embedder.place("What do kayaks cost?", near=FAQ[0].question, cosine=0.8)
    ask(krites, FAQ[1].question, system_prompt=prompt("Anna", extra))
    assert ask(krites, loose, system_prompt=prompt("Gus", extra)) is None
    assert [case.instructions for case in judge.cases[1:]] == judged
    assert ask(krites, loose, system_prompt=prompt("Ivo", extra)) is None
