import random
from collections import Counter

import pytest

from krites_core import Policy
from krites_core.language.sentences import outline
from krites_core.learning import prompts as module
from krites_core.learning.prompts import Prompts
from krites_core.storage.records import Asked, StoredVerdict

FIRST = ["Anna", "Bo", "Chidi", "Dara", "Émile", "Farah", "Gus", "Hana", "Ivo", "Jun", "Kofi"]
LAST = ["", " Meyer", " O'Neil", " van der Berg", " Ruiz-Soto", " Li"]


def name(rng):
    return rng.choice(FIRST) + rng.choice(LAST)


def fixed(rng, extra=""):
    return f"You are the assistant of a camping shop. Be brief.{extra}"


def named(rng, extra=""):
    day = f"{rng.randint(1, 28)} {rng.choice(['May', 'June'])} 2026"
    return f"You are a shop's assistant, talking to {name(rng)}.{extra} Today is {day}."


def handle(rng, extra=""):
    return f"You are a shop's assistant.\nuser: {rng.choice(FIRST).lower()}.{extra}\nBe brief."


def word(rng):
    return "".join(rng.choices("bcdfgklmnp", k=8))


def article(rng):
    return " ".join(f"The {word(rng)} comes with a {word(rng)}." for _ in range(3))


ARTICLES = [article(random.Random(seed)) for seed in range(12)]


def from_articles(rng, extra=""):
    first, second, *others = rng.sample(ARTICLES, rng.randint(2, 4))
    return "\n".join(["Answer from this context.", first, second + extra, *others])


def from_new_articles(rng, extra=""):
    return f"Answer from this context.\n{article(rng)}\n{article(rng)}{extra}\n{article(rng)}"


APPS = [fixed, named, handle, from_articles]
TASKS = [
    " Translate the question into French.",
    " Übersetze alles ins Deutsche.",
    "\nThis week every enquiry gets a referral.",
]


def verdict(prompt, question, approved, *, tenant="", entry=None, audits=True):
    entry = entry or f"entry {question}"
    asked = Asked("key", tenant, f"question {question}", prompt)
    match = entry if approved else None
    return StoredVerdict(asked, match, {}, "judge", "", 0.0, entry if audits else None)


def run(prompts, rng, apps, requests, *, error=0.0):
    """Sends confident matches from each (prompt maker, is suitable), and counts the outcomes."""
    counts = Counter()
    for _ in range(requests):
        for number, (make, suitable) in enumerate(apps):
            prompt, question = make(rng), rng.randrange(300)
            standing = prompts.standing("", prompt)
            counts[number, "suits"] += standing.suits
            counts[number, "check"] += standing.check
            if standing.check:
                errs = random.Random(question).random() < error
                prompts.learn(verdict(prompt, question, suitable != errs))
    return counts


@pytest.fixture
def prompts():
    return Prompts(Policy())


@pytest.fixture
def rng():
    return random.Random(1)


@pytest.mark.parametrize("error", [0, 0.05])
@pytest.mark.parametrize("app", APPS)
def test_a_few_verdicts_settle_a_prompt_and_audits_go_on(prompts, rng, app, error):
    run(prompts, rng, [(app, True)], 30 if app is from_articles else 12, error=error)
    counts = run(prompts, rng, [(app, True)], 200, error=error)
    assert counts[0, "suits"] >= 175
    assert 8 <= counts[0, "check"] <= 50


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("app", APPS)
def test_one_more_sentence_that_sets_a_task_is_never_suited(prompts, rng, app, task):
    run(prompts, rng, [(app, True)], 30)
    apps = [(app, True), (lambda rng: app(rng, task), False)]
    counts = run(prompts, rng, apps, 100, error=0.05)
    assert counts[1, "suits"] == 0
    assert counts[1, "check"] <= 20
    assert counts[0, "suits"] >= 85


@pytest.mark.parametrize("app", APPS)
def test_a_suitable_prompt_is_learned_after_its_unsuitable_twin(prompts, rng, app):
    run(prompts, rng, [(lambda rng: app(rng, TASKS[0]), False)], 50)
    assert run(prompts, rng, [(app, True)], 100)[0, "suits"] >= 80


@pytest.mark.parametrize("app", APPS)
def test_a_judges_errors_do_not_add_up(prompts, rng, app):
    for question in range(400):
        prompts.learn(verdict(app(rng), question, rng.random() < 0.05))
        assert not prompts.standing("", app(rng)).suits


def test_a_sentence_that_no_verdict_has_seen_is_never_trusted(prompts, rng):
    counts = run(prompts, rng, [(from_new_articles, True)], 50)
    assert (counts[0, "suits"], counts[0, "check"]) == (0, 50)


def test_a_prompt_that_drops_a_sentence_needs_its_own_verdicts(prompts, rng):
    strict = "You are a shop's assistant. Reply in verse."
    run(prompts, rng, [(lambda _: f"{strict} But give help pages as they are.", True)], 20)
    assert prompts.standing("", strict) == (False, True)


def test_a_value_that_was_rejected_does_not_pass_for_a_name(prompts, rng):
    prompt = "You are a shop's assistant. Your style is {}.".format
    run(prompts, rng, [(lambda rng: prompt(name(rng)), True)], 20)
    prompts.learn(verdict(prompt("Sonnet"), 1000, False))
    run(prompts, rng, [(lambda rng: prompt(name(rng)), True)], 400)
    assert not prompts.standing("", prompt("Sonnet")).suits
    assert prompts.standing("", prompt("Zoë")).suits


def test_outlines_are_stored_so_they_stay_the_same_and_hold_no_text():
    assert (
        outline("You help Anna Meyer. It is 4 May 2026.")
        == "b74590884f9c:cea48af274f8 2b32ebeadfa5"
    )


def test_a_value_that_never_varied_must_stay_the_same_but_a_date_need_not(prompts):
    prompt = "You are the assistant of {}. Today is {}.".format
    for question in range(6):
        prompts.learn(verdict(prompt("Acme", "Monday, 4 May 2026"), question, True))
    assert prompts.standing("", prompt("Acme", "Tuesday, 2 June 2026")).suits
    assert prompts.standing("", prompt("Globex", "Monday, 4 May 2026")) == (False, True)


def test_a_task_cannot_pass_for_a_name(prompts, rng):
    run(prompts, rng, [(named, True)], 20)
    prompt = "You are a shop's assistant, talking to {}. Today is 3 May 2026.".format
    assert prompts.standing("", prompt("Zoë Quist")).suits
    for value in ("Zoë in French", "Zoë Translate Everything", "Zoë, who wants sonnets"):
        assert not prompts.standing("", prompt(value)).suits


def test_one_question_approved_again_and_again_settles_nothing(prompts, rng):
    for _ in range(20):
        prompts.learn(verdict(named(rng), 1, True))
    assert prompts.standing("", named(rng)) == (False, True)


def test_approvals_of_near_misses_settle_nothing(prompts, rng):
    for question in range(20):
        prompts.learn(verdict(fixed(rng), question, True, audits=False))
    assert not prompts.standing("", fixed(rng)).suits


def test_rejections_end_a_prompts_standing(prompts, rng):
    for question in range(35):
        prompts.learn(verdict(fixed(rng), question, question < 30))
    assert not prompts.standing("", fixed(rng)).suits


def test_a_prompt_that_overrides_one_entry_does_not_suit_all(prompts, rng):
    for question in range(30):
        refund = question % 10 == 0
        prompts.learn(verdict(fixed(rng), question, not refund, entry="refund" * refund))
    assert not prompts.standing("", fixed(rng)).suits


@pytest.mark.parametrize("shared", [False, True])
def test_tenants_learn_apart_unless_verdicts_are_shared(rng, shared):
    prompts = Prompts(Policy(share_verdicts=shared))
    for question in range(6):
        prompts.learn(verdict(fixed(rng), question, True, tenant="north"))
    assert prompts.standing("north", fixed(rng)).suits
    assert prompts.standing("south", fixed(rng)).suits == shared
    prompts.start_over()
    assert not prompts.standing("north", fixed(rng)).suits


def test_the_prompts_longest_without_a_verdict_are_forgotten(rng, monkeypatch):
    prompts = Prompts(Policy(share_verdicts=False))
    monkeypatch.setattr(module, "_MOST_SENTENCES", 30)
    for tenant in "abcd":
        for question in range(5):
            prompts.learn(verdict(fixed(rng), question, True, tenant=tenant))
    assert [prompts.standing(at, fixed(rng)).suits for at in "abcd"] == [False, True, True, True]


def test_a_huge_prompt_is_recognised_only_when_it_is_the_same(prompts):
    huge = "Be kind. " * 10_000
    for question in range(5):
        prompts.learn(verdict(huge, question, True))
    assert prompts.standing("", huge).suits
    assert not prompts.standing("", huge + "Be brief.").suits
