"""What a cache with no settings must never serve, with the real embedder."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from krites_core import ConfigError, Curated, Krites, Policy, Request, Tool, krites_context
from tests.support import ScriptedJudge, approve_nearest, reject

LOCK = Curated("How do I lock my card?", "Tap Lock in the app.", id="lock")
CANCEL = Curated("How do I cancel my order?", "Open Orders, and tap Cancel.", id="cancel")
LETTER = "Please write a polite letter to my landlord about the broken heating. Thanks, {}"


@pytest.fixture
def cache(make):
    return make(":memory:", embedder=None, judge=None, curated=[LOCK, CANCEL])


@pytest.fixture(scope="module")
def faq():
    wordings = ["How can I lock my card?", "I want to lock my card", "Lock my bank card"]
    entries = [Curated(LOCK.question, LOCK.answer, id="lock", phrasings=wordings), CANCEL]
    entries.append(Curated("図書館は何時に開きますか", "九時です。", id="library"))
    with Krites(":memory:", judge=None, curated=entries) as krites:
        yield krites


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LETTER.format("Anna Weber"), LETTER.format("Tom Baker")),
        (LETTER.format("anna weber"), LETTER.format("tom baker")),
        (LETTER.format("Anna"), LETTER.format("")),
        (LETTER.format("Will"), LETTER.format("")),
        (LETTER.format("Mr Price"), LETTER.format("Mr Fee")),
        (LETTER.format("anna baker"), LETTER.format("anna bakers")),
        (LETTER.format("\ntom best"), LETTER.format("\ntom good")),
        (LETTER.format("Anna Maria"), LETTER.format("Maria Anna")),
        (LETTER.format("Anna. Flat A"), LETTER.format("Anna. Flat I")),
        (LETTER.format("Anna. He is rude."), LETTER.format("Anna. She is rude.")),
        ("Write a short note to william", "Write a short note to williams"),
        ("Tell daniel that the boiler is broken", "Tell danielle that the boiler is broken"),
        ("Draft an invitation, from ann", "Draft an invitation, from anne"),
        ("Draft a kind letter to bill", "Draft a kind letter to bills"),
        ("@anna Write me a short greeting card", "@tom Write me a short greeting card"),
        ("Convert 5 mW to watts", "Convert 5 MW to watts"),
        ("Convert mW to watts", "Convert MW to watts"),
        ("Is there a branch on Park St?", "Is there a branch on Park Rd?"),
        ("How do I get to gate U?", "How do I get to gate R?"),
    ],
)
def test_with_no_tenant_an_answer_is_not_given_for_other_content(cache, first, second):
    cache.update(first, "The first one's answer.")
    assert cache.lookup(first)
    assert cache.lookup(second) is None


def test_with_no_tenant_the_same_said_otherwise_still_hits(cache):
    cache.update("How do I reset my password?", "In Settings.")
    assert cache.lookup("How can I reset my password?").answer == "In Settings."
    assert cache.lookup("Hi, how can I reset my password? Thanks!").answer == "In Settings."


@pytest.mark.parametrize(("tenant", "policy"), [("north", None), ("", Policy(share_answers=True))])
def test_a_tenant_or_share_answers_allows_a_looser_match(make, cache, tenant, policy):
    first, second = "How do I find the settings to reset my password?", "Reset password settings"
    cache.update(first, "In Settings.")
    assert cache.lookup(second) is None
    looser = make(":memory:", embedder=None, judge=None, policy=policy)
    looser.update(first, "In Settings.", tenant=tenant)
    assert looser.lookup(second, tenant=tenant)


@pytest.mark.parametrize(
    ("curated", "asked"),
    [
        ("Convert 5 mW to watts", "Convert 5 MW to watts"),
        ("Is there a branch on Park St?", "Is there a branch on Park Rd?"),
    ],
)
def test_units_and_abbreviations_keep_curated_questions_apart(cache, curated, asked):
    cache.curate([Curated(curated, "Yes.", phrasings=[f"{curated} please", f"So: {curated}"])])
    assert cache.lookup(asked) is None


@pytest.mark.parametrize(
    "question",
    [
        "What are your opening hours today?",
        "Are you open?",
        "What time is it in Oslo?",
        "what's on this weekend",
        "Is the bridge closed right now?",
        "Is the Leeds shop open?",
        "Is the website down?",
        "When is the next train?",
        "Are you still serving breakfast?",
        "How many days to Christmas?",
        "r u open 2day",
        "Habt ihr heute geöffnet?",
        "今天营业吗",
    ],
)
def test_nothing_is_stored_for_a_question_about_the_present(make, question):
    cache = make()
    cache.update(question, "Until six.", tenant="north")
    assert cache.sizes().dynamic == 0
    paper = make(":memory:", policy=Policy.paper(0.9))
    paper.update(question, "Until six.")
    assert paper.lookup(question)


FLEETING = [
    "What is the price of bitcoin?",
    "bitcoin price",
    "Who is winning?",
    "Where is my order?",
    "Has the parcel shipped yet?",
    "How many points do I have?",
    "Is the blue kettle in stock?",
    "How do I pay? And what's my balance?",
]
LASTING = ["How do I check my balance?", "Why is my card not working?", LETTER.format("Ann")]


def test_answer_on_how_things_stand_lasts_five_minutes_unless_the_call_says_otherwise(make, clock):
    cache = make()
    for question in FLEETING + LASTING:
        cache.update(question, "So.")
    cache.update("Where is my parcel?", "In Leeds.", ttl_seconds=3600)
    clock.advance(299)
    assert all(map(cache.lookup, FLEETING))
    clock.advance(2)
    assert list(filter(cache.lookup, FLEETING + LASTING)) == LASTING
    assert cache.lookup("Where is my parcel?")


def test_one_call_can_set_its_answers_life(make, clock):
    cache = make()
    cache.update("Name a river", "The Nile.", ttl_seconds=60)
    cache.update("Name a lake", "Baikal.", ttl_seconds=0)
    assert cache.lookup("Name a river")
    assert cache.lookup("Name a lake") is None
    clock.advance(61)
    assert cache.lookup("Name a river") is None
    for bad in (-1, "60", True, float("nan")):
        with pytest.raises(ConfigError, match="ttl_seconds"), krites_context(ttl_seconds=bad):
            pass


@pytest.mark.parametrize(("share", "stored"), [(False, 1), (True, 2)])
def test_a_call_that_may_have_lost_its_tenant_stores_nothing(make, share, stored):
    cache = make(policy=Policy(share_answers=share))
    cache.finish(Request("Name a river"), "The Nile.")
    with krites_context(tenant="north"):
        pass
    cache.finish(Request("What is my balance?"), "40 euros.")
    assert cache.sizes().dynamic == stored


@pytest.mark.parametrize(
    "message",
    [
        "How do I lock my card? And how long does it take?",
        "How do I lock my card and how long does it take?",
        "How do I lock my card? How do I unlock my card?",
        "How do I lock my card? I already tried that.",
        "I already tried to lock my card. How do I lock my card?",
        "how do i lock my card, that didn't work",
        "How do I lock my card? Bitte auf Deutsch.",
        "How do I lock my card auf Deutsch bitte",
        "How do I lock my card? It was stolen.",
        "How do I lock my card? Please do it for me.",
        "How do I lock my card? Can you do that?",
        "I want to lock my card. Do it for me.",
        "I want to lock my card I tried that",
        "how do i lock my card that didn't work",
    ],
)
def test_a_curated_answer_has_to_answer_the_whole_message(faq, message):
    explanation = faq.explain(message)
    assert explanation.hit is None
    assert explanation.needs_verdict


@pytest.mark.parametrize(
    "shape",
    [
        "Hi! {}",
        "hello {}",
        "good morning {}",
        "Dear support, {} Kind regards",
        "Good morning, team. {} Thanks in advance!",
        "{}\n\nMany thanks 🙏",
        "@support {}",
        "<@U123> {}",
        "<at>Help Bot</at> {}",
        "Hey <@U123>, {} Thanks @help.desk",
        "{} <@U123>",
    ],
)
def test_greetings_thanks_and_mentions_change_nothing(faq, shape):
    assert faq.lookup(shape.format(LOCK.question)).curated_id == "lock"
    assert faq.lookup(shape.format("how could i lock my card?")).curated_id == "lock"
    assert faq.lookup(shape.format("How do I unlock my card?")) is None


def test_a_mention_changes_nothing_in_a_script_that_is_matched_exactly(faq):
    assert faq.lookup("<@U123> 図書館は何時に開きますか").curated_id == "library"


def test_the_same_entry_is_not_served_twice_running(make):
    cache = make(curated=[LOCK, CANCEL], policy=Policy(turns="any"))
    again = Request(LOCK.question, obstacle="history", last_reply=LOCK.answer)
    assert cache.begin(again) is None
    assert cache.race(again) is None
    assert cache.begin(Request(LOCK.question, obstacle="history", last_reply=CANCEL.answer))


def test_a_rejection_holds_without_the_guard_except_under_the_papers_policy(make, embedder):
    question = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    for policy, served in ((Policy(guard=False), False), (Policy.paper(0.9), True)):
        cache = make(":memory:", curated=[LOCK], judge=ScriptedJudge(reject), policy=policy)
        cache._runtime.intake.submit(cache._case_to_decide(Request(question)))
        assert cache.drain(30)
        assert next(cache.verdicts()).verdict.match is None
        assert bool(cache.lookup(question)) is served
    with pytest.raises(ConfigError, match="guard"):
        Policy(guard="false")


def test_the_judge_sees_the_tools_and_its_verdict_holds_only_with_them(make, embedder, judge):
    tools = (Tool("cancel_order", "Cancels an order."),)
    question = embedder.place("Cancel my order", near=CANCEL.question, cosine=0.7)
    judge.decide = lambda case: reject(case) if case.tools else ScriptedJudge().decide(case)
    cache = make(curated=[CANCEL], policy=Policy(first_ask="wait", wait_seconds=30))
    assert cache.lookup(question).curated_id == "cancel"
    assert cache.begin(Request(question, tools=tools), wait=False) is None
    assert (judge.cases[-1].tools, judge.cases[-1].instructions) == (tools, "")


def test_tools_come_to_suit_but_a_question_on_their_subject_needs_a_verdict(make, embedder, judge):
    tools = (Tool("cancelOrder"),)
    others = [Curated(f"What is rule {n}?", f"Rule {n}.") for n in range(8)]
    policy = Policy(first_ask="wait", wait_seconds=30, judge_calls_per_second=None)
    cache = make(curated=[LOCK, CANCEL, *others], policy=policy)
    for entry in others:
        assert cache.begin(Request(entry.question, tools=tools)).curated_id == entry.id
        assert cache.drain(30)
    alike = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    order = embedder.place("Cancel my order", near=CANCEL.question, cosine=0.95)
    assert cache.explain(Request(alike, tools=tools)).hit
    for question, curated_for in [(order, None), (order, "all"), (CANCEL.question, None)]:
        request = Request(question, tools=tools, curated_for=curated_for)
        assert cache.explain(request).rule == "withheld"
    assert cache.explain(Request(CANCEL.question, tools=tools, curated_for="all")).hit
    judge.decide = lambda case: reject(case) if case.question == order else approve_nearest(case)
    for _ in range(2):
        assert cache.begin(Request(order, tools=tools, curated_for="all"), wait=False) is None
        assert cache.begin(Request(CANCEL.question, tools=tools)).curated_id == CANCEL.id


def test_waiting_behind_an_identical_request_takes_the_place_of_waiting_for_the_judge(
    make, embedder, judge, monkeypatch
):
    question = embedder.place("Freeze my card", near=LOCK.question, cosine=0.7)
    cache = make(curated=[LOCK], policy=Policy(first_ask="wait", wait_seconds=0))
    judge.hold()
    waits = []
    monkeypatch.setattr("krites_core.facade.requests.wait", lambda *given: waits.append(given))
    # The leader's model fails while the follower waits for it.
    monkeypatch.setattr("krites_core.lookup.bursts.wait", lambda *_: cache.abandon(request))
    request = Request(question)
    assert cache.begin(request) is None
    with ThreadPoolExecutor(1) as follower:
        assert follower.submit(cache.begin, request).result() is None
    assert len(waits) == 1


def test_a_miss_ahead_of_a_model_call_leaves_no_trace(make, embedder):
    cache = make(curated=[LOCK], judge=None)
    question = embedder.place("Freeze my card", near=LOCK.question, cosine=0.7)
    assert cache.begin(Request(question, ahead=True)) is None
    assert (cache.stats().lookups, cache.sizes().queued) == (0, 0)
    assert cache.begin(Request(LOCK.question, ahead=True))
    assert cache.stats().lookups == 1
