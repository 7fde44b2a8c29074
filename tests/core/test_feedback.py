from dataclasses import replace

import pytest

from krites_core import ConfigError, Curated, Request
from tests.core.faq import HONEY, LOOSE, origin, policy


def _promote(krites, tenant=""):
    krites.lookup(LOOSE, tenant=tenant)
    assert krites.drain(30)
    return krites.lookup(LOOSE, tenant=tenant)


def test_each_hit_has_its_own_id_with_no_text_in_it(krites):
    ids = {krites.lookup(HONEY.question, tenant="north").id for _ in range(3)}
    assert len(ids) == 3
    assert not any("north" in each or "honey" in each for each in ids)


def test_a_thumbs_down_drops_a_generated_answer_from_any_process(krites, make):
    krites.update("Name a river", "The Nile.")
    hit, other = krites.lookup("Name a river"), make(judge=None)
    other.feedback(hit.id, helpful=True)
    assert krites.lookup("Name a river") is not None
    other.feedback(hit.id, helpful=False)
    assert krites.lookup("Name a river") is None


def test_each_generated_hit_has_one_thumb_and_sending_it_again_changes_nothing(krites, make):
    krites.update("Name a river", "The Nile.")
    first, second, third = (krites.lookup("Name a river").id for _ in range(3))
    for hit_id, helpful in [(first, True)] * 3 + [(second, True), (second, False), (third, False)]:
        krites.feedback(hit_id, helpful=helpful)
    krites.update("Name a river", "The Rhine.")
    make(judge=None).feedback(third, helpful=False)
    assert krites.lookup("Name a river").answer == "The Rhine."
    assert krites.stats().feedback == {"helpful": 1, "unhelpful": 2}


@pytest.mark.parametrize("served_capacity", [0, 100])
def test_a_thumbs_down_stops_a_promotion_until_a_person_decides(
    krites, make, judge, served_capacity
):
    app = make(policy=policy(served_capacity=served_capacity))
    hit = _promote(app, "north")
    _promote(app, "south")
    krites.feedback(hit.id, helpful=False)
    for _ in range(2):
        assert app.lookup(LOOSE, tenant="north") is None
        assert app.drain(30)
    assert len(judge.cases) == 2
    assert origin(app.lookup(LOOSE, tenant="south")) == "promoted"
    assert "thumbs-down" in app.explain(LOOSE, tenant="north").reason
    [case] = app.waiting()
    assert (case.question, case.tenant, case.why, case.served) == (
        LOOSE,
        "north",
        "feedback",
        "honey",
    )
    app.decide(case.id, "honey")
    assert origin(app.lookup(LOOSE, tenant="north")) == "promoted"


def test_a_thumbs_down_never_removes_an_entry_and_goes_first_in_line(krites, make):
    app = make(judge=None)
    for _ in range(5):
        app.lookup(LOOSE)
    hit = app.lookup(HONEY.question)
    # Another process hears of it before this one has saved its history.
    krites.close()
    make(judge=None).feedback(hit.id, helpful=False)
    assert [case.question for case in app.waiting()] == [HONEY.question, LOOSE]
    assert origin(app.lookup(HONEY.question)) == "curated"


def test_feedback_counts_once_and_can_be_changed(krites):
    hit = _promote(krites)
    for helpful in (False, False, True):
        krites.feedback(hit.id, helpful=helpful)
    assert krites.stats().feedback == {"helpful": 1}
    assert list(krites.waiting()) == []
    krites.lookup(LOOSE)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_a_case_waits_until_the_last_thumbs_down_is_changed(krites):
    hits = [krites.lookup(HONEY.question) for _ in range(2)]
    for hit in hits:
        krites.feedback(hit.id, helpful=False)
    for hit in hits:
        assert [case.why for case in krites.waiting()] == ["feedback"]
        krites.feedback(hit.id, helpful=True)
    assert list(krites.waiting()) == []


@pytest.mark.parametrize("ending", ["verdict", "thumbs-up"])
def test_a_thumbs_down_covers_every_form_of_the_question(krites, embedder, ending):
    shouted = embedder.place(LOOSE.upper() + "!", near=HONEY.question, cosine=0.8)
    for tenant in ("north", "south"):
        krites.lookup(shouted, tenant=tenant)
    hit = _promote(krites, "north")
    assert origin(krites.lookup(shouted, tenant="north")) == "promoted"
    krites.feedback(hit.id, helpful=False)
    assert krites.lookup(shouted, tenant="north") is None
    assert origin(krites.lookup(shouted, tenant="south")) == "promoted"
    if ending == "verdict":
        krites.decide(Request(shouted, tenant="north"), "honey")
    else:
        krites.feedback(hit.id, helpful=True)
    assert list(krites.waiting()) == []
    krites.lookup(LOOSE, tenant="north")
    assert [origin(krites.lookup(at, tenant="north")) for at in (LOOSE, shouted)] == [
        "promoted"
    ] * 2


@pytest.mark.parametrize("hit_id", ["", "hit_12", None, "hit_" + "0" * 10_000])
def test_an_id_that_no_hit_has_is_refused(krites, hit_id):
    with pytest.raises(ConfigError, match="not the id of a hit"):
        krites.feedback(hit_id, helpful=False)


def test_an_owner_sees_what_an_entry_answered_and_can_reject_it(krites):
    krites.lookup(HONEY.question)
    hit = _promote(krites, "north")
    krites.feedback(hit.id, helpful=True)
    page = krites.served("honey")
    assert [(row.question, row.origin, row.helpful) for row in page.items] == [
        (LOOSE, "promoted", True),
        (HONEY.question, "curated", None),
    ]
    case_id = krites.decide(hit.id, None)
    assert krites.lookup(LOOSE, tenant="north") is None
    krites.undo(case_id)
    assert krites.drain(30)
    assert origin(krites.lookup(LOOSE, tenant="north")) == "promoted"


def test_forget_erases_history_that_another_process_has_not_saved_yet(krites, make):
    krites.lookup(HONEY.question, tenant="north")
    make(judge=None).forget("north")
    krites.lookup(HONEY.question, tenant="south")
    assert [row.tenant for row in krites.served().items] == ["south"]


def test_history_can_be_turned_off(krites, make):
    app = make(policy=policy(served_capacity=0))
    app.lookup(HONEY.question)
    assert app.served().total == 0


FORMS = ["can my dog have honey", "Can my dog have  honey", "CAN MY DOG HAVE HONEY!"]


@pytest.mark.parametrize(("all_tenants", "elsewhere"), [(False, "curated"), (True, None)])
def test_a_persons_rejection_covers_every_form_of_the_question(
    krites, embedder, all_tenants, elsewhere
):
    for form in FORMS:
        embedder.place(form, near=HONEY.question, cosine=0.97)
    krites.decide(Request(FORMS[0], tenant="north"), None, all_tenants=all_tenants)
    assert [krites.lookup(form, tenant="north") for form in FORMS] == [None] * 3
    assert origin(krites.lookup(FORMS[1], tenant="south")) == elsewhere


def test_a_persons_approval_can_hold_for_all_tenants_until_its_own_is_forgotten(krites):
    krites.decide(Request(LOOSE, tenant="north"), "honey", all_tenants=True)
    assert origin(krites.lookup(LOOSE.upper(), tenant="south")) == "promoted"
    krites.forget("north")
    assert krites.lookup(LOOSE.upper(), tenant="south") is None


def test_a_verdict_for_all_tenants_on_the_owners_own_text_outlasts_forget(krites):
    krites.decide(Request(LOOSE, tenant="north"), "honey", all_tenants=True)
    krites.decide(Request(LOOSE), "honey", all_tenants=True)
    krites.forget("north")
    assert origin(krites.lookup(LOOSE.upper(), tenant="south")) == "promoted"


def test_a_person_can_reject_an_entrys_own_wording_once_it_was_served(krites):
    case_id = krites.decide(krites.lookup(HONEY.question).id, None)
    assert krites.lookup(HONEY.question) is None
    assert origin(krites.lookup(HONEY.question, tenant="south")) == "curated"
    krites.undo(case_id)
    assert origin(krites.lookup(HONEY.question)) == "curated"


def test_a_rejected_question_that_becomes_a_phrasing_is_served(krites):
    krites.decide(Request(LOOSE), None)
    krites.curate([replace(HONEY, phrasings=[LOOSE])])
    assert origin(krites.lookup(LOOSE)) == "curated"


def test_a_new_entry_is_judged_without_undoing_a_persons_rejection(krites, embedder, judge):
    for form in FORMS:
        embedder.place(form, near=HONEY.question, cosine=0.97)
    krites.decide(Request(FORMS[0]), None, all_tenants=True)
    krites.curate([Curated(embedder.place("Sweets?", near=FORMS[0], cosine=0.7), "No.", "sweets")])
    for _ in range(3):
        hit = krites.lookup(FORMS[0])
        assert krites.stats().queue_depth == 0 or hit is None
        assert krites.drain(30)
    assert (hit.curated_id, len(judge.cases)) == ("sweets", 1)
    assert krites.lookup(FORMS[1], tenant="south") is None
