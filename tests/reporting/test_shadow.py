import pytest

from krites_core import Curated, Policy, Request, Usage

RESET = Curated("How do I reset my password?", "Use the link.", "reset")


@pytest.fixture
def watcher(make):
    return make(curated=[RESET], shadow=True)


def ask(krites, question):
    """What an app does."""
    if krites.begin(request := Request(question)) is None:
        krites.finish(request, f"The model on: {question}", usage=Usage("house", 10, 1))


async def test_nothing_is_served_and_what_would_have_been_is_recorded(watcher):
    ask(watcher, "Mortgages?")
    assert watcher.lookup(RESET.question, tenant="north") is None
    assert await watcher.alookup("Mortgages?") is None
    stats = watcher.stats()
    assert (stats.hits, stats.shadow_hits) == ({}, {"curated": 1, "generated": 1})
    assert "saved" not in stats.tokens
    assert [(seen.tenant, seen.question, seen.answer) for seen in watcher.sightings()] == [
        ("", "Mortgages?", "The model on: Mortgages?"),
        ("north", RESET.question, RESET.answer),
    ]


def test_verdicts_from_shadow_mode_serve_once_it_is_switched_off(watcher, make, embedder):
    question = embedder.place("I forgot my password", near=RESET.question, cosine=0.8)
    ask(watcher, question)
    assert watcher.drain(30)
    assert watcher.lookup(question) is None
    assert make().lookup(question).origin == "promoted"


def test_a_question_that_would_get_a_curated_answer_is_not_listed_as_lacking_one(watcher):
    ask(watcher, RESET.question)
    ask(watcher, "Mortgages?")
    assert [row.question for row in watcher.traffic()] == ["Mortgages?"]
    assert watcher.stats().tokens["generated"]["house"].calls == 2


def test_it_predicts_the_hits_of_a_live_cache_when_answers_expire(make, clock):
    live, watcher = (
        make(":memory:", policy=Policy(ttl_seconds=60), shadow=shadow) for shadow in (False, True)
    )
    for _ in range(6):
        ask(live, "Mortgages?")
        ask(watcher, "Mortgages?")
        clock.advance(40)
    assert watcher.stats().shadow_hits == live.stats().hits == {"generated": 3}


def test_forget_erases_a_tenants_records(watcher):
    watcher.lookup(RESET.question, tenant="north")
    watcher.lookup(RESET.question, tenant="south")
    watcher.forget("north")
    assert [seen.tenant for seen in watcher.sightings()] == ["south"]
