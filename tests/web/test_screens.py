"""Sign-in, Overview, Review, Gaps and Try it, in a browser, and what holds for every screen."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from krites_core import Check, Curated
from tests.redis_server import wait_until
from tests.web.sample import (
    ADMIN,
    LOCK,
    MARKUP,
    RESET,
    key,
    miss,
    name_audience,
    notice,
    press,
)

SCREENS = [
    "/",
    "/review",
    "/review/verdicts",
    "/answers",
    "/checks",
    "/answers/new",
    "/admin",
    "/answers/upload",
    "/try",
]
PHONE = {"width": 360, "height": 740}
UNLABELLED = """() => [...document.querySelectorAll("input:not([type=hidden]), textarea, select")]
    .filter((control) => !control.labels.length).map((control) => control.name)"""
OVERFLOW = "() => document.documentElement.scrollWidth - document.documentElement.clientWidth"


def waiting(krites, count):
    wait_until(lambda: len(list(krites.waiting())) == count, "the cases")


def test_signing_out_and_in_leads_back_to_the_page(page):
    assert "token" not in page.url
    press(page, "Sign out")
    page.goto("/answers?q=card")
    page.get_by_label("Admin token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not this server's admin token")
    page.get_by_label("Admin token").fill(ADMIN)
    press(page, "Sign in")
    expect(page.get_by_role("listitem")).to_contain_text(LOCK.question)


def test_an_empty_store_says_what_to_do_on_every_screen(visit, serve, make):
    page = visit(serve(make(judge=None)))
    expect(page.get_by_role("link", name="Upload a file")).to_be_visible()
    for screen, heading in [
        ("Review", "Nothing to review"),
        ("Answers", "No vetted answers yet"),
        ("Gaps", "No gaps found"),
        ("Checks", "No checks yet"),
        ("Try it", "Ask as a customer would"),
    ]:
        press(page, screen)
        expect(page.get_by_role("heading", name=heading)).to_be_visible()


def test_the_overview_gives_the_share_and_leads_to_what_needs_attention(page, krites, embedder):
    question = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    miss(krites, "Mortgages?", 3)
    hit = krites.lookup(question)
    wait_until(lambda: krites.served().total, "the history")
    krites.feedback(hit.id, helpful=False)
    wait_until(lambda: krites.stats().for_review.get("feedback"), "the thumbs-down")
    page.reload()
    expect(page.locator(".tiles section", has_text="How many got a vetted")).to_contain_text(
        "25.0%"
    )
    expect(page.get_by_text("Some questions get no vetted answer")).to_be_visible()
    concern = page.get_by_role("listitem").filter(has_text="1 answer got a thumbs-down")
    concern.get_by_role("link").click()
    expect(page.locator(".asked")).to_have_text(question)
    expect(page.locator(".candidate").first).to_contain_text("Was served")


def test_review_by_keyboard_with_undo(page, krites, embedder):
    often = embedder.place("Freeze it?", near=LOCK.question, cosine=0.7)
    once = embedder.place("Open it?", near=LOCK.question, cosine=0.7)
    for question in (often, often, often, once):
        assert krites.lookup(question) is None
    waiting(krites, 2)
    page.goto("/review")
    asked = page.locator(".asked")
    expect(asked).to_have_text(often)
    key(page, "1")
    assert krites.explain(often).hit.answer == LOCK.answer
    expect(asked).to_have_text(once)
    key(page, "u")
    assert krites.explain(often).hit is None
    expect(asked).to_have_text(often)
    key(page, "s")
    expect(asked).to_have_text(once)
    key(page, "n")
    assert krites.explain(once).verdict.match is None
    press(page, "Start over")
    expect(asked).to_have_text(often)
    press(page, "Decided")
    page.get_by_label("Find a question").fill("IT open")
    key(page, "Enter")
    expect(page.get_by_role("listitem")).to_contain_text("No answer fits")
    press(page, "Change")
    key(page, "1")
    assert krites.explain(once).hit.answer == LOCK.answer


def test_review_finds_another_answer_and_decides_for_every_customer(page, krites, embedder):
    question = embedder.place("Locked out?", near=LOCK.question, cosine=0.7)
    krites.lookup(question, tenant="north")
    waiting(krites, 1)
    page.goto("/review")
    page.keyboard.press("/")
    page.keyboard.type("password")
    key(page, "Enter")
    key(page, "1")
    assert krites.lookup(question, tenant="south").answer == RESET.answer


@pytest.mark.parametrize("draft", [False, True])
def test_an_answer_written_in_review_decides_the_question_and_leads_back(
    page, krites, embedder, draft
):
    question = embedder.place("Unlock it?", near=LOCK.question, cosine=0.7)
    krites.lookup(question)
    waiting(krites, 1)
    page.goto("/review")
    press(page, "Write a new one")
    expect(page.get_by_label("Question", exact=True)).to_have_value(question)
    assert "Unlock" not in page.url
    page.get_by_label("Question", exact=True).fill("How do I undo a lock?")
    page.get_by_label("Draft").set_checked(draft)
    press(page, "Save")
    page.get_by_label("Answer", exact=True).fill("Switch off Lock.")
    press(page, "Save")
    expect(page.get_by_role("main")).to_contain_text(question if draft else "Nothing to review")
    hit = krites.lookup(question)
    assert (hit and hit.answer) == (None if draft else "Switch off Lock.")


def test_try_it_follows_the_audience_and_counts_nothing(page, krites):
    krites.curate([Curated(RESET.question, "Per Link.", audience={"locale": "de"})])
    page.goto("/try")
    for question, audience, shown in [
        (RESET.question, "", RESET.answer),
        (RESET.question, "locale=de", "Per Link."),
        ("Mortgages?", "", "No vetted answer would be served"),
        ("", "", "The question is empty"),
    ]:
        page.get_by_label("locale: de").set_checked(bool(audience))
        page.get_by_label("Question", exact=True).fill(question)
        key(page, "Enter")
        expect(page.get_by_role("main")).to_contain_text(shown)
    assert krites.stats().lookups == 0


def test_try_it_gives_the_reason_beside_a_generated_answer(page, krites):
    krites.curate([Curated("Mortgages?", "Soon.", draft=True)])
    miss(krites, "Mortgages?", answer="No loans.")
    page.goto("/try")
    page.get_by_label("Question", exact=True).fill("Mortgages?")
    key(page, "Enter")
    expect(page.locator("#outcome")).to_contain_text(re.compile("is a draft.*No loans", re.DOTALL))


def test_the_first_hint_stays_until_there_is_an_answer(visit, serve, make):
    krites = make(judge=None)
    miss(krites, "Mortgages?")
    expect(visit(serve(krites)).get_by_role("link", name="Upload a file")).to_be_visible()


def test_a_verdict_is_narrowed_by_a_key_and_the_notice_says_to_whom(page, krites, embedder):
    question = embedder.place("Locked out?", near=LOCK.question, cosine=0.7)
    krites.lookup(question, tenant="north")
    waiting(krites, 1)
    page.goto("/review")
    page.keyboard.press("a")
    key(page, "1")
    expect(notice(page)).to_contain_text("For only “north”, “Locked out?” now gets the answer to")
    assert krites.lookup(question, tenant="north").answer == LOCK.answer
    assert krites.lookup(question, tenant="south") is None


def test_the_second_of_two_reviewers_is_told_and_overwrites_nothing(member, krites, embedder):
    question = embedder.place("Locked out?", near=LOCK.question, cosine=0.7)
    krites.lookup(question)
    waiting(krites, 1)
    first, second = member("first", "reviewer"), member("second", "reviewer", viewport=PHONE)
    for reviewer in (first, second):
        reviewer.goto("/review")
    key(first, "n")
    key(second, "1")
    expect(notice(second)).to_contain_text("stands is by first")
    assert krites.explain(question).hit is None
    krites.curate([Curated(LOCK.question, "We have closed.", LOCK.id)])
    key(second, "1")
    expect(notice(second)).to_contain_text("was edited after you opened this question")
    key(second, "1")
    assert krites.explain(question).verdict.by == "second"
    key(first, "u")
    expect(notice(first)).to_contain_text("stands is by second")
    assert krites.explain(question).hit.answer == "We have closed."


def test_a_double_click_decides_one_question(page, krites, embedder):
    for text in ("Freeze it?", "Block it?"):
        krites.lookup(embedder.place(text, near=LOCK.question, cosine=0.7))
    waiting(krites, 2)
    page.goto("/review")
    with page.expect_navigation():
        page.get_by_role("button", name="This one").first.click()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.reload()
    page.go_back()
    assert len(list(krites.verdicts())) == 1


def test_the_overview_counts_the_wrong_answers_that_people_found(admin, krites, embedder):
    for text in ("How can I lock my card?", "How to lock my card?"):
        hit = krites.lookup(embedder.place(text, near=LOCK.question, cosine=0.95))
        admin.post("/review/reject", params={"hit": hit.id, "back": "/"})
    assert "<strong>2 found</strong>" in admin.get("/").text


def test_a_question_that_was_tried_becomes_a_phrasing(page, krites):
    page.goto("/try")
    page.get_by_label("Question", exact=True).fill("Freeze it?")
    key(page, "Enter")
    expect(page.get_by_role("row", name=LOCK.question)).to_contain_text(LOCK.answer)
    press(page, f"Add as a phrasing of: {LOCK.question}")
    assert krites.lookup("Freeze it?").answer == LOCK.answer


def test_a_question_that_was_tried_gets_a_new_answer(page, krites):
    page.goto("/try")
    name_audience(page, "locale", "de")
    page.get_by_label("Question", exact=True).fill("Mortgages?")
    key(page, "Enter")
    press(page, "Write an answer for it")
    assert "Mortgages" not in page.url
    page.get_by_label("Answer", exact=True).fill("Nein.")
    press(page, "Save")
    assert krites.lookup("Mortgages?", audience={"locale": "de"}).answer == "Nein."
    assert krites.lookup("Mortgages?") is None


@pytest.mark.parametrize("width", [360, 1200])
def test_every_screen_keeps_text_as_text_labels_its_controls_and_fits(
    visit, address, krites, embedder, width
):
    text = f"{MARKUP} {'w' * 90}\u202e"
    entry = Curated(f"A {text}", text, MARKUP, audience={"plan": "<b>"})
    krites.curate([entry])
    keys = {"tenant": MARKUP, "audience": {"plan": "<b>"}}
    for name in "BC":
        miss(
            krites,
            embedder.place(f"{name} {text}", near=entry.question, cosine=0.7),
            1,
            text,
            **keys,
        )
    waiting(krites, 2)
    krites.decide(next(krites.waiting()).id, entry.id, reason=MARKUP)
    krites.lookup(entry.question, **keys)
    krites.keep_checks([Check(text, entry.id)])
    wait_until(lambda: krites.served().total, "the history")
    page = visit(address, viewport={"width": width, "height": 800})
    about = [f"/answers/{tab}?id={quote(entry.id)}" for tab in ("edit", "questions", "versions")]
    for path in [*SCREENS, *about, "/gaps"]:
        assert page.goto(path).ok
        expect(page.locator("#progress")).to_have_count(0)
        shown = page.get_by_role("main").inner_text()
        assert (MARKUP in shown) == (path not in SCREENS[-4:]), path
        assert "\u202e" not in shown, path
        assert page.locator("main script, main img").count() == 0, path
        assert page.evaluate(UNLABELLED) == [], path
        assert page.evaluate(OVERFLOW) <= 0, path
