"""Gaps: every unanswered question is listed until it is served or dismissed."""

import re

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from playwright.sync_api import expect

from krites_core import Curated, Policy, Request, krites_context
from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.web.sample import LOCK, RESET, key, miss, notice, on_every_store, press

HEBREW = "\u200fאיפה ההזמנה שלי?\u200f"


def listed(krites, **options):
    gaps = [gap for group in krites.gaps(**options) for gap in group]
    return {gap.question: gap.asks for gap in gaps if krites.why_unanswered(gap)}


def test_gaps_become_phrasings_or_a_new_answer_and_the_rest_stay(page, krites, embedder):
    freeze = embedder.place("Freeze it?", near=LOCK.question, cosine=0.7)
    loan = embedder.place("A home loan?", near="Mortgages?", cosine=0.85)
    car = embedder.place("A car loan?", near="Mortgages?", cosine=0.8)
    for question, times in (("Mortgages?", 4), (loan, 2), (car, 1), (freeze, 2), ("??", 9)):
        miss(krites, question, times, answer="No loans.", tenant="north")
    page.goto("/gaps")
    groups = page.locator("main section form")
    expect(groups).to_have_count(2)
    draft = groups.first.get_by_role("textbox")
    expect(draft).to_have_value("No loans.")
    draft.fill("")
    page.get_by_label(car).uncheck()
    press(page, "Add as a new answer")
    expect(draft).to_have_accessible_description(re.compile("^The answer is empty"))
    draft.fill("We do not lend.")
    press(page, "Review")
    page.go_back()
    expect(draft).to_have_value("We do not lend.")
    with page.expect_navigation():
        page.get_by_role("button", name="Add as a new answer").first.dblclick()
    expect(notice(page)).to_contain_text("Those questions now get this answer, for every customer")
    assert krites.explain(loan).hit.answer == "We do not lend."
    assert len(list(krites.curated())) == 3
    press(page, "Add as its phrasings")
    assert krites.lookup(freeze).answer == LOCK.answer
    assert freeze not in [case.question for case in krites.waiting()]
    page.go_back()
    expect(groups).to_have_count(1)
    expect(groups).to_contain_text(car)
    press(page, "Dismiss")
    miss(krites, car, tenant="south")
    press(page, "Gaps")
    expect(page.get_by_role("heading", name="No gaps found")).to_be_visible()
    press(page, "Dismissed")
    press(page, "Bring back")
    assert listed(krites) == {car: 2}


def test_a_group_of_more_than_eight_keeps_those_that_were_not_shown(page, krites, embedder):
    for letter in "abcdefghij":
        miss(krites, embedder.place(f"Loan {letter}?", near="Loans?", cosine=0.9))
    page.goto("/gaps")
    expect(page.get_by_role("link", name="See 2 more")).to_be_visible()
    press(page, "Dismiss")
    assert len(listed(krites)) == 2
    press(page, "Choose another answer")
    page.get_by_label("Find an answer").fill("password")
    press(page, "Search")
    press(page, "Add as its phrasings")
    assert krites.lookup("Loan j?").answer == RESET.answer


def test_a_phrasing_of_a_draft_is_said_not_to_be_served(page, krites, embedder):
    krites.curate([Curated("Joint accounts?", "Soon.", draft=True)])
    question = embedder.place("A shared account?", near="Joint accounts?", cosine=0.99)
    miss(krites, question, audience={"plan": "pro"})
    page.goto("/gaps")
    expect(page.locator("main fieldset")).to_contain_text(re.compile("a draft.*plan: pro", re.S))
    press(page, "Add as its phrasings")
    expect(notice(page)).to_contain_text("not served for that question. It is a draft")
    expect(page.get_by_label(question)).to_be_visible()
    press(page, "Open the answer")
    page.get_by_label("Draft").uncheck()
    press(page, "Save")
    assert listed(krites) == {}


def test_long_and_right_to_left_questions_are_whole_and_can_be_added(page, krites, embedder):
    embedder.can_read = str.isascii
    long = "Where is my parcel?\n" + "It has not come. " * 100 + "The end"
    miss(krites, HEBREW, 2)
    miss(krites, long)
    page.goto("/gaps")
    for question in (HEBREW, long):
        assert page.locator("main label bdi").first.inner_text() == question
        press(page, "Add as a new answer")
        assert krites.lookup(question).origin == "curated"


def test_questions_are_listed_with_a_judge_and_from_adapters_that_store_nothing(make):
    krites = make(curated=[RESET])
    for tenant in ("north", "south"):
        krites.begin(Request("Mortgages?", tenant=tenant, reuse_generated=False))
    krites.begin(Request(RESET.question, tenant="north", obstacle="unseen prompt"), wait=False)
    krites.begin(Request("Two teas", tenant="north", obstacle="schema"), wait=False)
    krites.drain()
    assert listed(krites) == {"Mortgages?": 2, RESET.question: 1}
    assert listed(krites, text="MORT") == {"Mortgages?": 2}
    assert krites.lookup(RESET.question, tenant="north")
    assert listed(krites) == {"Mortgages?": 2}


@pytest.mark.parametrize("way", ["middleware", "wrapper", "cache"])
def test_gaps_and_savings_work_behind_langchain(krites, admin, way):
    usage = {"input_tokens": 100_000, "output_tokens": 20_000, "total_tokens": 120_000}
    named = {"model_name": "claude-haiku-4-5"}
    reply = AIMessage("No.", usage_metadata=usage, response_metadata=named)
    cache = KritesCache(krites=krites) if way == "cache" else None
    app = model = GenericFakeChatModel(messages=iter([reply]), cache=cache)
    if way == "middleware":
        agent = create_agent(model, middleware=[KritesMiddleware(krites=krites)])
        app = (lambda question: {"messages": [question]}) | agent
    elif way == "wrapper":
        prompt = ChatPromptTemplate([("human", "Answer from our notes. Question: {question}")])
        app = KritesRunnable(prompt | model, krites=krites, version="1", curated_for="all")
    for question in ("Mortgages?", RESET.question):
        app.invoke(question)
    assert listed(krites) == {"Mortgages?": 1}
    assert "saved about $0.20" in admin.get("/").text


def test_a_question_that_was_rejected_for_an_answer_offers_its_verdict(page, krites, embedder):
    question = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    krites.decide(krites.lookup(question, tenant="north").id, None, all_tenants=True)
    miss(krites, question, tenant="south")
    page.goto("/try")
    page.get_by_label("Question", exact=True).fill(question)
    key(page, "Enter")
    press(page, "Review this question")
    expect(page.get_by_text("found that no answer fits")).to_be_visible()
    page.goto("/gaps")
    press(page, "Add as its phrasings")
    expect(notice(page)).to_contain_text("a person rejected it")
    press(page, "Change the verdict")
    key(page, "1")
    assert listed(krites) == {}


def test_a_question_that_may_have_lost_its_tenant_is_not_kept(krites):
    with krites_context(tenant="north"):
        pass
    krites.begin(Request("Summarise what north said"), wait=False)
    assert listed(krites) == {}


@on_every_store
def test_forget_in_another_process_reaches_saved_and_unsaved_questions(krites, make, store):
    miss(krites, "Mortgages for north?", tenant="north")
    assert listed(krites)
    miss(krites, "Loans for north?", tenant="north")
    miss(krites, "Loans?", tenant="south")
    make(store, judge=None).forget("north")
    assert listed(krites) == {"Loans?": 1}


def test_a_list_that_is_reused_shows_nothing_dismissed_or_forgotten_elsewhere(
    admin, krites, make, store, monkeypatch
):
    monkeypatch.setattr("krites_core.facade.unanswered._good_until", lambda *_: float("inf"))
    miss(krites, "Loans?", 2, tenant="south")
    miss(krites, "Mortgages?", tenant="north")
    [loans], _ = krites.gaps()
    other = make(store, judge=None)
    other.dismiss(loans.id)
    assert "Loans?" not in admin.get("/gaps").text
    other.forget("north")
    assert krites.gaps() == []


def test_one_tenant_cannot_crowd_the_others_out(make):
    krites = make(judge=None, policy=Policy(served_capacity=5))
    miss(krites, "Loans?", tenant="south")
    for letter in "abcdefghij":
        miss(krites, f"Question {letter}?", tenant="north")
    assert len(found := listed(krites)) == 5
    assert "Loans?" in found
