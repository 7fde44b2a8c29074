import logging
from enum import Enum
from uuid import UUID

import pytest

from krites_core import Caller, Curated, Hit, Policy, Request, krites_context
from krites_core.language import guard
from tests.core.faq import HONEY, LOOSE, origin, policy


def test_exact_questions_are_served_without_embedding(make, embedder):
    with make(curated=[HONEY]) as first:
        first.update("Where is the exit?", "Left.")
    embedder.texts.clear()
    krites = make(curated=[HONEY])
    assert krites.lookup(f"  {HONEY.question}\n") == Hit(HONEY.answer, "curated", 1.0, "honey")
    assert krites.lookup("Where is the exit?") == Hit("Left.", "generated", 1.0, None)
    assert embedder.texts == []


def test_a_miss_and_its_write_embed_the_question_once(krites, embedder):
    embedder.texts.clear()
    assert krites.lookup(LOOSE) is None
    krites.update(LOOSE, "Probably.")
    krites.drain(30)
    assert embedder.texts == [LOOSE]


@pytest.mark.parametrize(("cosine", "served"), [(0.89, False), (0.9, True), (0.91, True)])
async def test_thresholds_are_cosines_in_both_tiers(make, embedder, cosine, served):
    krites = make(curated=[HONEY], judge=None, policy=Policy.paper(0.9))
    await krites.aupdate("stored", "answer")
    for anchor, wanted in ((HONEY.question, "curated"), ("stored", "generated")):
        question = embedder.place(f"near {anchor}", near=anchor, cosine=cosine)
        assert origin(krites.lookup(question)) == (wanted if served else None)
        assert await krites.alookup(question) == krites.lookup(question)


def test_a_curated_entry_added_later_outranks_a_generated_repeat(make, embedder):
    krites = make(judge=None)
    question = embedder.place("can my dog have honey", near=HONEY.question, cosine=0.99)
    krites.update(question, "Dunno.")
    krites.curate([HONEY])
    assert krites.lookup(question).answer == HONEY.answer


def test_every_phrasing_of_an_entry_is_served_and_counts_as_one_candidate(make, embedder, judge):
    phrasings = [embedder.place(f"way {n}", near=LOOSE, cosine=0.8) for n in range(30)]
    other = Curated(embedder.place("other", near=LOOSE, cosine=0.6), "B", "other")
    krites = make(
        curated=[Curated("main", "A", "many", phrasings=phrasings), other],
        policy=policy(max_error=None),
    )
    assert krites.lookup("way 7").curated_id == "many"
    krites.lookup(LOOSE)
    krites.drain(30)
    assert [entry.id for entry in judge.cases[0].candidates] == ["many", "other"]


def test_generated_answers_stay_in_their_scope_and_tenant(make, embedder):
    krites = make()
    krites.update("Name a river", "Nile", scope="a", tenant="north")
    for question in (
        "Name a river",
        embedder.place("name a river.", near="Name a river", cosine=0.99),
    ):
        assert krites.lookup(question, scope="a", tenant="north").answer == "Nile"
        assert krites.lookup(question, scope="b", tenant="north") is None
        assert krites.lookup(question, scope="a", tenant="south") is None
        assert krites.lookup(question, scope="", tenant="northa") is None


def test_ttl_runs_from_the_write_and_live_entries_behind_expired_ones_are_found(
    make, embedder, clock
):
    krites = make(policy=Policy.paper(0.9, ttl_seconds=60))
    for n in range(10):
        krites.update(embedder.place(f"old {n}", near="asked", cosine=0.99), "old")
    clock.advance(30)
    krites.update(embedder.place("new", near="asked", cosine=0.92), "new")
    for _ in range(2):
        clock.advance(10)
        assert krites.lookup("asked").answer == "old"
    clock.advance(11)
    assert krites.lookup("asked").answer == "new"
    assert krites.stats().dynamic_entries == 1


def test_the_least_recently_used_entry_is_evicted(make):
    krites = make(policy=policy(capacity=2), curated=[HONEY])
    krites.update("a", "1")
    krites.update("b", "2")
    krites.lookup("a")
    krites.update("c", "3")
    assert [krites.lookup(q) is not None for q in ("a", "b", "c", HONEY.question)] == [1, 0, 1, 1]


def test_one_entry_can_be_invalidated_alone(make):
    krites = make()
    krites.update("a", "1")
    krites.update("b", "2")
    krites.invalidate("a")
    assert (krites.lookup("a"), krites.lookup("b").answer) == (None, "2")


@pytest.mark.parametrize("question", ["", " \n", "x" * 100_001, "lone \ud800", None], ids=range(5))
def test_an_unusable_question_is_a_miss_and_is_not_stored(make, embedder, question):
    krites = make()
    krites.update(question, "answer")
    assert krites.lookup(question) is None
    assert (krites.stats().dynamic_entries, embedder.texts) == (0, [])


@pytest.mark.parametrize("answer", ["", " ", "x" * 1_000_001, None, "\ud800"], ids=range(5))
def test_an_unusable_answer_leaves_the_stored_one(make, answer):
    krites = make()
    krites.update("q", "good")
    krites.update("q", answer)
    assert krites.lookup("q").answer == "good"


def test_text_is_stored_exactly_as_given(make):
    text = '\'); DROP TABLE entries; --\x00\r\n"é" 😀'
    make(curated=[Curated(f"c{text}", text, "'; --")]).update(text, text, scope=text, tenant=text)
    krites = make()
    assert krites.lookup(text, scope=text, tenant=text).answer == text
    assert krites.lookup(f"c{text}") == Hit(text, "curated", 1.0, "'; --")


def test_data_comes_back_as_a_fresh_copy(make):
    krites, request = make(), Request("q")
    krites.finish(request, "", data={"calls": [1]})
    krites.begin(request).data["calls"].append(2)
    assert krites.begin(request).data == {"calls": [1]}


def test_data_that_is_not_plain_is_not_stored_and_warns_once(make, caplog):
    krites = make()
    for question in ("a", "b"):
        krites.finish(Request(question), "text", data=object())
        assert krites.lookup(question) is None
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def test_an_exact_only_answer_is_not_served_to_a_paraphrase(make, embedder):
    krites = make()
    krites.finish(Request("Stock of K7?"), "call", exact=True)
    assert krites.lookup("Stock of K7?").answer == "call"
    assert krites.lookup(embedder.place("stock of K7", near="Stock of K7?", cosine=0.99)) is None


def test_an_exact_only_answer_does_not_hide_the_static_tier(make, embedder):
    krites = make(judge=None)
    question = embedder.place("can my dog have honey", near=HONEY.question, cosine=0.99)
    krites.finish(Request(question), "Dunno.", exact=True)
    krites.curate([HONEY])
    assert origin(krites.lookup(question)) == "curated"


def test_require_tenant_leaves_calls_without_one_uncached(make):
    krites = make(require_tenant=True, curated=[HONEY])
    krites.update("q", "a")
    assert krites.stats().dynamic_entries == 0
    assert krites.lookup(HONEY.question) is None
    assert origin(krites.lookup(HONEY.question, tenant="north")) == "curated"


def test_explain_agrees_with_lookup_and_changes_nothing(krites, judge):
    explanation = krites.explain(LOOSE)
    assert (explanation.hit, explanation.needs_verdict) == (None, True)
    assert [(near.curated_id, near.similarity) for near in explanation.static] == [("honey", 0.8)]
    krites.drain(30)
    assert (krites.stats().lookups, judge.cases) == (0, [])


@pytest.mark.parametrize("tenant", [0, 17, UUID(int=17)])
def test_a_tenant_that_is_a_number_or_a_uuid_is_the_same_as_its_text(make, tenant):
    krites = make()
    for erase in (krites.forget, lambda whose: krites.invalidate("Name a river", tenant=whose)):
        krites.update("Name a river", "The Nile.", tenant=tenant)
        assert krites.lookup("Name a river", tenant=str(tenant)).answer == "The Nile."
        assert krites.lookup("Name a river", tenant=tenant)
        assert krites.explain("Name a river", tenant=tenant).hit
        assert krites.lookup("Name a river") is None
        erase(tenant)
        assert krites.explain("Name a river", tenant=str(tenant)).hit is None


@pytest.mark.parametrize("value", ["acme", 17])
def test_a_member_of_an_enum_is_the_same_tenant_as_its_value(krites, value):
    member = Enum("Customer", {"ACME": value}, type=type(value)).ACME
    with krites_context(tenant=member):
        named = Caller.current().tenant
    assert named == str(value)
    for name in ("Customer.ACME", named):
        krites.update("Name a river", "The Nile.", tenant=name)
        assert krites.holds(member)
    assert krites.lookup("Name a river", tenant=member)
    krites.forget(member)
    assert not krites.holds(named)
    assert not krites.holds("Customer.ACME")


def test_upkeep_reads_the_faq_for_the_guard_so_that_a_lookup_need_not(make, embedder, monkeypatch):
    entry = Curated("Which otters hold hands?", "Sea otters.")
    near = embedder.place("which otters hold hands", near=entry.question, cosine=0.97)
    krites, read, tokenize = make(curated=[entry], judge=None), [], guard.tokenize
    krites._runtime.keep_up()
    monkeypatch.setattr(guard, "tokenize", lambda text: read.append(text) or tokenize(text))
    assert krites.lookup(near)
    assert read == [near]
