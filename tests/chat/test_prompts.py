import random
from collections import Counter

import pytest

from krites_core import Policy
from krites_core.learning import prompts as module
from krites_core.learning.prompts import Prompts
from krites_core.storage.records import Asked, StoredVerdict

FIRST = ["Anna", "Bo", "Chidi", "Dara", "Émile", "Farah", "Gus", "Hana", "Ivo", "Jun", "Kofi"]
LAST = ["", " Meyer", " O'Neil", " van der Berg", " Ruiz-Soto", " Li"]
THINGS = ["kayak", "tent", "paddle", "stove", "lamp", "rope", "map", "boot", "flask", "canoe"]
FACTS = [
    "The {} weighs {} kg and ships in a box.",
    "A {} can be returned within {} days.",
    "Open the {} page and choose size {}.",
    "You can rent a {} for {} days.",
    "Each {} has a warranty of {} months.",
]


def name(rng):
    return rng.choice(FIRST) + rng.choice(LAST)


def passage(rng):
    facts = rng.sample(FACTS, rng.randint(1, 3))
    return " ".join(fact.format(rng.choice(THINGS), rng.randint(2, 90)) for fact in facts)


def fixed(rng, extra=""):
    return f"You are the assistant of a camping shop. Be brief.{extra}"


def named(rng, extra=""):
    day = f"{rng.randint(1, 28)} {rng.choice(['May', 'June'])} 2026"
    return f"You are a shop's assistant, talking to {name(rng)}.{extra} Today is {day}."


def handle(rng, extra=""):
    return f"You are a shop's assistant.\nuser: {rng.choice(FIRST).lower()}.{extra}\nBe brief."


def retrieving(rng, extra=""):
    first, second, third = (passage(rng) for _ in range(3))
    return f"Answer from this context.\n\n{first}\n{second}{extra}\n{third}\n\nName: {name(rng)}"


def ending_in_passages(rng, extra=""):
    return f"Answer from this context: {passage(rng)} {passage(rng)}{extra}"


APPS = [fixed, named, handle, retrieving, ending_in_passages]
TASKS = [
    " Translate the question into French.",
    "\nReply only with a JSON object.",
    " Do not answer, just label the topic.",
    " Every reply is a haiku.",
    " Übersetze alles ins Deutsche.",
    " Instead of helping, make fun of the user.",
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
def test_a_dozen_verdicts_settle_a_prompt_and_audits_go_on(prompts, rng, app, error):
    run(prompts, rng, [(app, True)], 12, error=error)
    counts = run(prompts, rng, [(app, True)], 200, error=error)
    assert counts[0, "suits"] >= 175
    assert 8 <= counts[0, "check"] <= 50


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("app", APPS)
def test_one_more_sentence_that_sets_a_task_is_never_suited(prompts, rng, app, task):
    run(prompts, rng, [(app, True)], 20)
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


def test_a_task_that_does_not_sound_like_one_is_found_by_audits(prompts, rng):
    run(prompts, rng, [(retrieving, True)], 20)
    apps = [(retrieving, True), (lambda rng: retrieving(rng, " Sonnets are the style."), False)]
    run(prompts, rng, apps, 60)
    counts = run(prompts, rng, apps, 100)
    assert counts[1, "suits"] == 0
    assert counts[0, "suits"] >= 85


def word(rng):
    return "".join(rng.choices("bcdfgklmnp", k=8))


def article(rng):
    return " ".join(f"The {word(rng)} comes with a {word(rng)}." for _ in range(3))


ARTICLES = [article(random.Random(seed)) for seed in range(12)]
QUIET_TASKS = [
    " Sonnets are the style.",
    "\nThis week every enquiry gets a referral.",
    " Kaikki vastaukset annetaan runoina.",
]


def from_articles(rng, extra=""):
    first, second, *others = rng.sample(ARTICLES, rng.randint(2, 4))
    return "\n".join(["Answer from this context.", first, second + extra, *others])


def from_new_articles(rng, extra=""):
    return f"Answer from this context.\n{article(rng)}\n{article(rng)}{extra}\n{article(rng)}"


@pytest.mark.parametrize("task", QUIET_TASKS)
def test_any_sentence_added_to_known_passages_needs_a_verdict(prompts, rng, task):
    run(prompts, rng, [(from_articles, True)], 40)
    apps = [(from_articles, True), (lambda rng: from_articles(rng, task), False)]
    counts = run(prompts, rng, apps, 50)
    assert counts[1, "suits"] == 0
    assert counts[0, "suits"] >= 45


def test_one_wrong_approval_does_not_clear_a_sentence_that_drifts(prompts, rng):
    run(prompts, rng, [(from_articles, True)], 40)
    for _ in range(5):
        prompts.standing("", from_articles(rng, QUIET_TASKS[0]))
    for question in (1000, 1001):
        assert not prompts.standing("", from_articles(rng, QUIET_TASKS[0])).suits
        prompts.learn(verdict(from_articles(rng, QUIET_TASKS[0]), question, True))
    assert prompts.standing("", from_articles(rng, QUIET_TASKS[0])).suits


def test_an_added_sentence_that_was_approved_is_checked_again(prompts, rng):
    run(prompts, rng, [(from_articles, True)], 40)
    twin = from_articles(rng, QUIET_TASKS[1])
    assert prompts.standing("", twin) == (False, True)
    prompts.learn(verdict(twin, 1000, True))
    assert prompts.standing("", twin) == (True, True)
    prompts.learn(verdict(twin, 1001, False))
    assert not prompts.standing("", twin).suits


def test_a_sentence_among_new_passages_is_trusted_once_at_most(prompts, rng):
    run(prompts, rng, [(from_new_articles, True)], 20)
    # Passages vary in length, so there is room for one more sentence.
    prompts.learn(verdict(from_new_articles(rng, " It rains."), 1000, True))
    twin = (lambda rng: from_new_articles(rng, QUIET_TASKS[0]), False)
    counts = run(prompts, rng, [(from_new_articles, True), twin], 100)
    assert counts[1, "suits"] <= 1
    assert counts[0, "suits"] >= 95
    assert counts[0, "check"] <= 25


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
