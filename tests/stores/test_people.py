"""People's verdicts: where they hold, how long they stand, and how they are taken back."""

from dataclasses import replace

import pytest

from krites_core import Curated, Policy, Request, StaleEditError
from tests.support import reject

RESET = Curated("How do I reset my password?", "Use the link.", "reset")
NAME = Curated("How do I change my username?", "In settings.", "name")
NEAR, LOOSE = "How can I reset my password?", "I can't remember my login"
POLICY = Policy(max_error=None, judge_calls_per_second=None, first_ask="background")
DE, FR = {"locale": "de"}, {"locale": "fr"}


@pytest.fixture
def start(make, embedder):
    for text in (NEAR, NEAR.lower()):
        embedder.place(text, near=RESET.question, cosine=0.95)
    embedder.place(LOOSE, near=RESET.question, cosine=0.6)
    embedder.place(NAME.question, near=NEAR, cosine=0.6)
    return lambda **given: make(**{"curated": [RESET], "policy": POLICY} | given)


def served(krites, question, **who):
    hit = krites.lookup(question, **who)
    return hit and hit.curated_id


@pytest.mark.parametrize("question", [NEAR, RESET.question])
def test_a_judge_neither_replaces_nor_evicts_a_person_s_verdict(start, judge, embedder, question):
    judge.decide = reject
    krites = start(policy=replace(POLICY, verdict_capacity=5))
    case = krites.decide(krites.lookup(question).id, None, by="Anna")
    krites.curate([NAME])
    others = [embedder.place(f"Loose {n}?", near=RESET.question, cosine=0.6) for n in range(6)]
    for asked in (question, *others):
        assert served(krites, asked) is None
        assert krites.drain(30)
    assert judge.cases[0].question == question
    assert served(krites, question) is None
    verdict = krites.case(case).verdict
    assert (verdict.judge, verdict.by, verdict.versions) == ("person", "Anna", {"reset": 1})
    krites.undo(case)
    assert served(krites, question) == "reset"


def test_a_verdict_applies_to_the_audience_that_it_was_given_for(start):
    krites = start(judge=None)
    krites.decide(Request(LOOSE, audience=DE), "reset")
    assert served(krites, LOOSE, audience=DE | {"plan": "pro"}) == "reset"
    assert served(krites, LOOSE, audience=FR) is served(krites, LOOSE) is None
    krites.decide(Request(NEAR, audience=DE), None)
    assert served(krites, NEAR, audience=FR) == "reset"
    krites.decide(Request(NEAR, audience=FR), "reset")
    assert served(krites, NEAR.lower(), audience=DE) is None


def test_a_verdict_for_all_tenants_narrows_only_when_it_is_taken_back(start):
    krites = start(judge=None)
    case = krites.decide(Request(NEAR, tenant="north"), None, all_tenants=True)
    krites.decide(case, None)
    assert served(krites, NEAR, tenant="south") is None
    krites.decide(case, "reset")
    assert [served(krites, NEAR, tenant=at) for at in ("north", "south")] == ["reset", None]
    for _ in range(3):
        krites.undo(case)
    assert served(krites, NEAR, tenant="south") == "reset"


def test_a_verdict_for_all_tenants_ends_their_cases_and_goes_with_its_own_tenant(start):
    krites = start(judge=None)
    for tenant in ("north", "south"):
        krites.lookup(LOOSE, tenant=tenant)
    krites.decide(Request(LOOSE, tenant="north"), "reset", all_tenants=True)
    assert (list(krites.waiting()), served(krites, LOOSE, tenant="south")) == ([], "reset")
    krites.forget("north")
    assert served(krites, LOOSE, tenant="south") is None


def test_rejections_accumulate(start):
    krites = start(judge=None, curated=[RESET, NAME])
    case = krites.decide(krites.lookup(RESET.question).id, None)
    krites.decide(case, "name")
    hit = krites.lookup(RESET.question)
    assert hit.curated_id == "name"
    krites.feedback(hit.id, helpful=False)
    krites.decide(case, None)
    assert served(krites, RESET.question) is None


def test_undo_takes_back_one_verdict(start):
    krites = start(judge=None)
    case = krites.decide(Request(NEAR), None, by="Anna")
    krites.decide(case, "reset", by="Ben")
    krites.undo(case)
    assert (served(krites, NEAR), krites.case(case).verdict.by) == (None, "Anna")


def test_undo_brings_back_the_judge_s_approval_and_a_thumbs_down_on_it(start, judge):
    krites = start(policy=replace(POLICY, queue_capacity=1))
    krites.lookup(LOOSE)
    assert krites.drain(30)
    krites.undo(case := krites.decide(Request(LOOSE), None))
    hit = krites.lookup(LOOSE)
    assert (hit.origin, list(krites.waiting())) == ("promoted", [])
    krites.feedback(hit.id, helpful=False)
    krites.undo(krites.decide(case, None))
    assert krites.drain(30)
    assert served(krites, LOOSE) is None
    assert ([review.why for review in krites.waiting()], len(judge.cases)) == (["feedback"], 1)


def test_a_stale_decision_is_refused(start):
    krites = start(judge=None)
    krites.lookup(LOOSE)
    [opened] = krites.waiting()
    krites.decide(opened, None, by="Anna")
    with pytest.raises(StaleEditError, match="stands is by Anna"):
        krites.decide(opened, "reset")
    with pytest.raises(StaleEditError, match="stands is by Anna"):
        krites.undo(opened.id, seen=opened.seen)
    opened = krites.case(opened.id)
    krites.curate([Curated(RESET.question, "We have closed.", "reset")])
    with pytest.raises(StaleEditError, match="'reset' was edited"):
        krites.decide(opened.id, "reset", seen=opened.seen)
    assert served(krites, LOOSE) is None
    krites.decide(krites.case(opened.id), "reset")
    assert krites.lookup(LOOSE).answer == "We have closed."


def test_an_edit_also_outdates_a_served_row_and_an_entry_that_was_no_candidate(start):
    krites = start(curated=[RESET, NAME], judge=None, policy=replace(POLICY, shortlist=1))
    for question in (NEAR, LOOSE):
        krites.lookup(question)
    [row], [opened] = krites.served().items, krites.waiting()
    krites.curate([replace(entry, answer="We have closed.") for entry in (RESET, NAME)])
    with pytest.raises(StaleEditError, match="'reset' was edited"):
        krites.decide(row.hit_id, "reset", seen=row.seen)
    with pytest.raises(StaleEditError, match="'name' was edited"):
        krites.decide(opened, "name")
    krites.curate([Curated("What if I forget my login?", "Call us.", "new")])
    krites.decide(opened, "new")
    assert krites.lookup(LOOSE).answer == "Call us."


def test_a_case_that_another_verdict_settled_is_stale(start):
    krites = start(judge=None)
    for tenant in ("north", "south"):
        krites.lookup(LOOSE, tenant=tenant)
    first, second = krites.waiting()
    krites.decide(first, None, all_tenants=True)
    with pytest.raises(StaleEditError, match="someone else"):
        krites.decide(second, "reset")


def test_a_rejection_does_not_spread_to_the_entry_s_own_wordings(start, embedder):
    krites = start(judge=None, policy=Policy())
    own = [
        embedder.place(text, near=RESET.question, cosine=0.98)
        for text in ("how do i reset my password", "How to reset my password?")
    ]
    krites.decide(krites.lookup(NEAR, tenant="north").id, None)
    assert served(krites, NEAR.lower(), tenant="north") is None
    assert [served(krites, text, tenant="north") for text in own] == ["reset"] * 2


def test_one_tenant_s_feedback_does_not_push_out_another_s(start, monkeypatch):
    monkeypatch.setattr("krites_core.storage.served.MAX_FEEDBACK", 4)
    krites = start(judge=None)
    krites.decide(Request(LOOSE, tenant="north"), "reset")
    krites.feedback(krites.lookup(LOOSE, tenant="north").id, helpful=False)
    for _ in range(8):
        krites.feedback(krites.lookup(RESET.question, tenant="south").id, helpful=True)
    assert served(krites, LOOSE, tenant="north") is None
    assert krites.served().items[-1].helpful is False


def test_a_question_that_becomes_a_phrasing_leaves_the_queue(start):
    krites = start(judge=None)
    krites.lookup(LOOSE)
    krites.add_phrasings("reset", [LOOSE])
    assert krites.sizes().queued == 0


def test_teaching_needs_no_room_in_the_queue(start, embedder, judge):
    krites = start(judge=None, policy=replace(POLICY, queue_capacity=3))
    loose = [embedder.place(f"Loose {n}?", near=RESET.question, cosine=0.6) for n in range(5)]
    for question in loose[:3] * 3:
        krites.lookup(question)
    assert krites.teach(loose[3:], judge=judge).approved == 2
    assert krites.sizes().queued == 3
