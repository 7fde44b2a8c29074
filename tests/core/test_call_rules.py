import pytest

from krites_core import Request, Verdict
from tests.core.faq import HONEY, LOOSE, origin, policy

VET = "You are a vet's assistant."


@pytest.mark.parametrize("obstacle", ["tools", "schema", "attachments", "unknown settings"])
def test_an_obstacle_rules_out_curated_answers_and_warns_once(promoted, judge, caplog, obstacle):
    for question in (HONEY.question, LOOSE, HONEY.question):
        assert promoted.begin(Request(question, obstacle=obstacle), wait=False) is None
    promoted.finish(Request(LOOSE, obstacle=obstacle), "generated")
    assert promoted.begin(Request(LOOSE, obstacle=obstacle)).answer == "generated"
    promoted.drain(30)
    assert (len(judge.cases), len(caplog.records)) == (1, 1)
    stats = promoted.stats()
    assert (stats.withheld, list(stats.fixes)) == ({obstacle: 4}, [obstacle])


@pytest.mark.parametrize(
    ("turns", "stands_alone", "first", "later"),
    [
        ("verified", True, None, ["curated", "promoted"]),
        ("verified", False, None, [None, None]),
        ("first", True, None, [None, None]),
        ("any", False, "curated", ["curated", "promoted"]),
    ],
)
def test_a_later_turn_follows_the_policy_and_the_verdict(
    make, embedder, judge, turns, stands_alone, first, later
):
    embedder.place(LOOSE, near=HONEY.question, cosine=0.8)
    judge.decide = lambda case: Verdict(HONEY.id, stands_alone=stands_alone)
    krites = make(curated=[HONEY], policy=policy(turns=turns))

    def ask(question):
        return origin(krites.begin(Request(question, obstacle="history"), wait=False))

    assert [ask(HONEY.question), ask(LOOSE)] == [first, None]
    assert krites.drain(30)
    assert [ask(HONEY.question), ask(LOOSE)] == later


@pytest.mark.parametrize("curated_for", ["all", lambda prompt: "vet" in prompt])
def test_an_accepted_system_prompt_gets_curated_answers(krites, curated_for):
    request = Request(HONEY.question, system_prompt=VET, curated_for=curated_for)
    assert origin(krites.begin(request)) == "curated"


def test_another_system_prompt_gets_them_only_by_promotion_under_it(krites, judge, caplog):
    exact = Request(HONEY.question, system_prompt=VET)
    assert krites.begin(exact, race=False) is None
    assert "curated_for" in caplog.text
    krites.begin(Request("Where do I park?", system_prompt=VET))
    krites.drain(30)
    assert [(case.question, case.instructions) for case in judge.cases] == [(HONEY.question, VET)]
    assert origin(krites.begin(exact)) == "promoted"
    assert krites.begin(Request(HONEY.question, system_prompt="Translate into French.")) is None


def test_a_prompt_that_only_ever_gets_one_question_costs_no_call(krites, judge):
    for page in range(5):
        for _ in range(3):
            krites.begin(Request(LOOSE, system_prompt=f"Use this page: {page}"), race=False)
    krites.drain(30)
    assert judge.cases == []


def test_a_prompt_that_comes_back_has_its_near_misses_judged(krites, judge):
    for question in ("Where do I park?", LOOSE):
        krites.begin(Request(question, system_prompt=VET))
    krites.drain(30)
    assert origin(krites.begin(Request(LOOSE, system_prompt=VET))) == "promoted"
    assert krites.lookup(LOOSE) is None


def test_generated_answers_are_not_shared_between_accepted_prompts(krites):
    krites.finish(Request("Hi", system_prompt="Be curt.", curated_for="all"), "What.")
    assert krites.begin(Request("Hi", system_prompt="Be kind.", curated_for="all")) is None


def test_a_curated_only_request_neither_gets_nor_stores_generated_answers(krites):
    krites.update("Book a table", "Booked.")
    assert krites.begin(Request("Book a table", reuse_generated=False)) is None
    krites.finish(Request("Cancel it", reuse_generated=False), "Cancelled.")
    assert krites.lookup("Cancel it") is None


def test_a_later_turn_keeps_its_generated_answer_if_it_cannot_use_the_promotion(krites, judge):
    request = Request(LOOSE, obstacle="history")
    judge.hold()
    krites.begin(request)
    krites.finish(request, "generated")
    judge.resume()
    assert krites.drain(30)
    assert (origin(krites.lookup(LOOSE)), origin(krites.begin(request))) == (
        "promoted",
        "generated",
    )


@pytest.mark.parametrize(
    ("last_reply", "message", "is_served"),
    [
        ("What is the reason for your visit?", "My dog ate honey", False),
        ("Why did you call? Please be brief.", "My dog ate honey", False),
        ("What is the reason for your visit?", "can my dog eat honey", True),
        ("Done. Is there anything else I can help with?", "My dog ate honey", True),
        ("See https://example.com/a?b=c for that.", "My dog ate honey", True),
    ],
)
def test_a_reply_to_the_bot_s_question_is_left_to_the_bot(
    make, embedder, judge, last_reply, message, is_served
):
    judge.decide = lambda case: Verdict(HONEY.id, stands_alone=True)
    embedder.place(message, near=HONEY.question, cosine=0.7)
    krites = make(curated=[HONEY], policy=policy(first_ask="wait", wait_seconds=30))
    assert krites.lookup(message)
    later = Request(message, obstacle="history", last_reply=last_reply)
    assert bool(krites.begin(later, wait=False)) is is_served
