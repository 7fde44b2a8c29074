from dataclasses import replace

import pytest

from krites_core import Curated, Hit, Policy, Request, Verdict
from tests.core.faq import HONEY, LOOSE, origin, policy
from tests.support import reject


def test_a_near_miss_is_answered_while_the_judge_is_still_out(krites, judge):
    judge.hold()
    assert krites.lookup(LOOSE) is None
    judge.wait_for_call()
    krites.update(LOOSE, "Probably.")
    assert krites.lookup(LOOSE).answer == "Probably."
    judge.resume()
    assert krites.drain(30)
    assert krites.lookup(LOOSE) == Hit(HONEY.answer, "promoted", 1.0, "honey")
    assert (len(judge.cases), krites.stats().dynamic_entries) == (1, 1)


def test_a_rejection_promotes_nothing_and_is_not_paid_for_again(krites, judge, make):
    judge.decide = reject
    for cache in (krites, krites, make()):
        assert cache.lookup(LOOSE) is None
        assert cache.drain(30)
    assert len(judge.cases) == 1


def test_a_question_below_the_grey_floor_is_not_judged(make, embedder, judge):
    krites = make(curated=[HONEY], policy=policy(grey_floor=0.5))
    krites.lookup(embedder.place("far", near=HONEY.question, cosine=0.49))
    assert krites.drain(30)
    assert judge.cases == []


def test_a_dynamic_hit_in_the_grey_zone_is_judged_too(krites):
    krites.update(LOOSE, "Probably.")
    assert origin(krites.lookup(LOOSE)) == "generated"
    krites.drain(30)
    assert origin(krites.lookup(LOOSE)) == "promoted"


def test_the_judge_picks_among_the_shortlist(make, embedder, judge):
    cosines = {"a": 0.6, "b": 0.8, "c": 0.7, "d": 0.55}
    entries = [Curated(embedder.place(q, near=LOOSE, cosine=c), q, q) for q, c in cosines.items()]
    judge.decide = lambda case: Verdict("a")
    krites = make(curated=entries, policy=policy(shortlist=3))
    krites.lookup(LOOSE)
    krites.drain(30)
    assert [[entry.id for entry in case.candidates] for case in judge.cases] == [["b", "c", "a"]]
    assert krites.lookup(LOOSE).curated_id == "a"


def test_a_late_update_does_not_overwrite_the_pointer(promoted):
    promoted.update(LOOSE, "Probably.")
    assert promoted.lookup(LOOSE).answer == HONEY.answer
    assert promoted.stats().dynamic_entries == 1


def test_a_promotion_stays_with_its_tenant_and_serves_all_its_scopes(promoted):
    assert origin(promoted.lookup(LOOSE, scope="another model")) == "promoted"
    assert promoted.lookup(LOOSE, tenant="south") is None


def test_an_edit_is_served_at_once_everywhere_and_judged_again(promoted, make, judge):
    judge.hold()
    judge.decide = reject
    make(judge=None).curate([replace(HONEY, answer="Never.")])
    assert promoted.lookup(LOOSE).answer == "Never."
    judge.resume()
    assert promoted.drain(30)
    assert judge.cases[-1].candidates[0].answer == "Never."
    assert promoted.lookup(LOOSE) is None


def test_an_entry_that_becomes_another_question_loses_its_pointers(promoted, judge):
    judge.decide = reject
    promoted.curate([Curated("When do you open?", "At nine.", "honey")])
    assert promoted.lookup(LOOSE) is None


def test_retiring_an_entry_ends_its_pointers(promoted):
    promoted.retire("honey")
    assert promoted.stats().dynamic_entries == 0
    assert promoted.lookup(LOOSE) is None
    assert promoted.lookup(HONEY.question) is None


def test_a_new_entry_reopens_a_rejected_question_for_that_entry_alone(krites, embedder, judge):
    judge.decide = reject
    krites.lookup(LOOSE)
    krites.drain(30)
    krites.curate(
        [Curated(embedder.place("Puppies and honey?", near=LOOSE, cosine=0.7), "A", "new")]
    )
    krites.lookup(LOOSE)
    krites.drain(30)
    assert [[entry.id for entry in case.candidates] for case in judge.cases] == [["honey"], ["new"]]


@pytest.mark.parametrize("how", ["expiry", "eviction", "clear"])
def test_a_lost_pointer_misses_once_and_comes_back_with_no_call(krites, make, judge, clock, how):
    krites.close()
    krites = make(policy=policy(capacity=1, ttl_seconds=60))
    krites.lookup(LOOSE)
    krites.drain(30)
    lose = {
        "expiry": lambda: clock.advance(61),
        "eviction": lambda: krites.update("other", "answer"),
        "clear": krites.clear,
    }
    lose[how]()
    assert [origin(krites.lookup(LOOSE)) for _ in range(2)] == [None, "promoted"]
    krites.drain(30)
    assert len(judge.cases) == 1


@pytest.mark.parametrize("overtake", ["clear", "forget", "retire", "edit"])
def test_a_verdict_that_was_overtaken_writes_nothing(krites, make, judge, overtake):
    judge.hold()
    judge.decide = lambda case: Verdict("honey" if case.candidates[0] == HONEY else None)
    krites.lookup(LOOSE, tenant="north")
    judge.wait_for_call()
    other = make(judge=None)
    {
        "clear": other.clear,
        "forget": lambda: other.forget("north"),
        "retire": lambda: other.retire("honey"),
        "edit": lambda: other.curate([replace(HONEY, answer="Never.")]),
    }[overtake]()
    judge.resume()
    assert krites.drain(30)
    stats = krites.stats()
    assert (stats.dynamic_entries, stats.judge_calls["late"]) == (0, 1)
    assert [review.verdict.match for review in krites.verdicts()] == [None] * (overtake == "edit")


def test_a_lookup_that_forget_overtakes_queues_nothing(krites, make, embedder, judge):
    other, working = make(judge=None), embedder.embed
    embedder.embed = lambda texts: other.forget("north") or working(texts)
    krites.lookup(LOOSE, tenant="north")
    assert krites.drain(30)
    assert judge.cases == []


def test_forget_leaves_no_trace_of_the_tenant_on_disk(krites, embedder, tmp_path):
    secret = embedder.place("Is honey fine for SECRET-PET?", near=HONEY.question, cosine=0.8)
    krites.update("SECRET-PET's invoice", "SECRET-PET owes 4", tenant="north")
    krites.update("kept", "answer", tenant="south")
    krites.lookup(secret, tenant="north")
    krites.drain(30)
    krites.forget("north")
    assert not any(b"SECRET-PET" in path.read_bytes() for path in (tmp_path / "store").iterdir())
    assert krites.lookup("kept", tenant="south").answer == "answer"


def test_a_doubted_curated_match_goes_to_the_judge(make, embedder, judge):
    lock = Curated("How do I lock my card?", "In the app.")
    unlock = embedder.place("How do I unlock my card?", near=lock.question, cosine=0.97)
    judge.decide = reject
    krites = make(curated=[lock])
    assert krites.lookup(unlock) is None
    krites.drain(30)
    assert [case.question for case in judge.cases] == [unlock]
    assert origin(make(policy=Policy.paper(0.9)).lookup(unlock)) == "curated"


def test_a_rejected_question_is_not_served_through_a_neighbours_pointer(
    krites, embedder, judge, make
):
    twin = embedder.place(LOOSE.lower(), near=LOOSE, cosine=0.99)
    judge.decide = lambda case: Verdict("honey" if case.question == LOOSE else None)
    for question in (twin, LOOSE):
        krites.lookup(question)
        krites.drain(30)
    assert krites.lookup(twin) is None
    assert origin(krites.lookup(embedder.place(LOOSE[:-1], near=LOOSE, cosine=0.99))) == "promoted"
    assert origin(make(policy=Policy.paper(0.9)).lookup(twin)) == "promoted"


def test_approved_wordings_vouch_for_a_word_that_they_use(make, embedder):
    stored = "Is honey safe for my pup?"
    embedder.place(stored, near=HONEY.question, cosine=0.7)
    added, negated = "Is raw honey safe for my pup?", "Is honey not safe for my pup?"
    krites = make(curated=[HONEY], policy=policy(max_error=None))

    def promote(question, cosine):
        embedder.place(question, near=stored, cosine=cosine)
        krites.decide(Request(question), HONEY.id)

    krites.lookup(stored)
    krites.drain(30)
    for question in (added, negated):
        embedder.place(question, near=stored, cosine=0.99)
    assert krites.explain(added).hit is None
    promote("May puppies eat raw honey?", 0.88)
    assert origin(krites.explain(added).hit) == "promoted"
    assert krites.explain(negated).hit is None


def test_a_person_overturns_the_judge_for_good(promoted, judge):
    [review] = promoted.verdicts()
    promoted.decide(review.id, None)
    promoted.curate([replace(HONEY, answer="In small amounts only.")])
    assert promoted.lookup(LOOSE) is None
    promoted.drain(30)
    assert len(judge.cases) == 1
    promoted.decide(review.id, "honey")
    assert promoted.lookup(LOOSE).answer == "In small amounts only."


def test_a_person_outranks_a_judge_call_under_way(krites, judge):
    judge.hold()
    krites.lookup(LOOSE)
    judge.wait_for_call()
    krites.decide(next(krites.waiting()).id, None)
    judge.resume()
    krites.drain(30)
    assert krites.lookup(LOOSE) is None


def test_without_credentials_cases_wait_for_review_most_asked_first(make, embedder):
    krites = make(curated=[HONEY], judge="auto")
    for question, cosine, asks in (("rare", 0.85, 1), ("common", 0.6, 3)):
        for _ in range(asks):
            krites.lookup(embedder.place(question, near=HONEY.question, cosine=cosine))
    assert krites.drain(0)
    assert [(case.question, case.asks) for case in krites.waiting()] == [("common", 3), ("rare", 1)]
