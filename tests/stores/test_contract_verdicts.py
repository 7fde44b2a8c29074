from dataclasses import replace

import pytest

from krites_core.audiences import labels
from krites_core.storage.records import PERSON, Opinion, Sighting, Sizes, Wait, revision
from krites_core.stores.base import COUNTS_KEPT_SECONDS, MAX_SIGHTINGS
from tests.stores.records import (
    NOW,
    POLICY,
    asked,
    case,
    claim,
    curate,
    enqueue,
    entry,
    faq,
    feedback,
    found,
    keys,
    probe,
    put,
    served,
    settle,
    vector,
    verdict,
)


def sighting(tenant="", seen_at=NOW):
    return Sighting(tenant, "q", "a", "curated", 0.95, "id", seen_at)


def verdict_keys(store):
    return keys(one for _, one in store.verdicts_after(0, 1000))


def test_a_promotion_replaces_the_generated_entry_and_ends_the_case(store):
    curate(store, faq("a"))
    put(store, entry("generated"))
    enqueue(store, case("k", replaces="generated"))
    approval, pointer = verdict("k", "a"), entry("k", curated_id="a", topic="t")
    assert settle(store, approval, pointer, claim=claim(store), revisions={"a": revision(faq("a"))})
    seen = probe(store, case="k", generated="generated")
    assert (seen.pointer, seen.generated, seen.verdict, seen.queued) == (
        pointer,
        None,
        approval,
        False,
    )
    assert list(found(store, vector("k"))) == ["k"]


def test_a_rejection_removes_the_pointer_and_keeps_the_generated_entry(store):
    put(store, entry("generated"), entry("k", curated_id="a"))
    enqueue(store, case("k", replaces="generated"))
    assert settle(store, verdict("k"))
    assert keys(store.all_entries(NOW)) == ["generated"]
    assert store.verdict("k") == verdict("k")


def test_a_verdict_that_was_overtaken_writes_nothing(store):
    curate(store, faq("a"), faq("b"))
    events = [
        lambda: claim(store, NOW + 11),
        store.clear,
        lambda: store.forget("north"),
        lambda: curate(store, faq("a", "No.")),
        lambda: curate(store, retire=["b"]),
    ]
    for event in events:
        store.clear()
        enqueue(store, case("k", tenant="north"))
        held, seen = claim(store), {one.id: revision(one) for one in store.all_curated()}
        event()
        pointer = entry("k", curated_id="a")
        assert not settle(store, verdict("k", "a"), pointer, claim=held, revisions=seen)
        assert (store.verdict("k"), list(store.all_entries(NOW))) == (None, [])


def test_verdicts_are_read_in_the_order_written(store):
    for key in [*map(str, range(250)), "0"]:
        settle(store, verdict(key))
    assert verdict_keys(store) == [*map(str, range(1, 250)), "0"]
    assert [(at, one.asked.key) for at, one in store.verdicts_after(248, 2)] == [
        (249, "248"),
        (250, "249"),
    ]
    assert store.verdicts_after(251, 10) == []


def test_a_judge_s_verdicts_are_evicted_before_a_person_s(store):
    policy = replace(POLICY, verdict_capacity=2)
    for key, judge in [("p1", "x"), ("p1", PERSON), ("j1", "x"), ("j2", "x")]:
        settle(store, verdict(key, judge=judge), policy=policy)
    assert verdict_keys(store) == ["p1", "j2"]
    for key in ("p2", "p3"):
        settle(store, verdict(key, judge=PERSON), policy=policy)
    assert verdict_keys(store) == ["p2", "p3"]


def test_a_verdict_comes_back_whole_and_may_queue_a_follow_up(store):
    fields = {"stands_alone": True, "disputed": True, "forecast": "[1]", "form": "f"}
    written = verdict("k", "a", overrules=Opinion("judge", None), audits="b", asks=2, **fields)
    written = replace(written, asked=replace(written.asked, audience=labels({"plan": "pro"})))
    enqueue(store, case("k"))
    settle(store, written, claim=claim(store), follow_up=case("k", why="disagreement"))
    assert (store.verdict("k"), store.queued("k")) == (written, case("k", why="disagreement"))


def test_verdicts_are_paged_from_the_newest(store):
    for key in "abcde":
        settle(store, verdict(key))
    assert [(at, one.asked.key) for at, one in store.verdicts_before(None, 2, 1)] == [
        (4, "d"),
        (3, "c"),
    ]
    assert keys(one for _, one in store.verdicts_before(3, 9)) == ["b", "a"]


def test_a_person_s_newest_verdict_is_found_by_its_form_until_withdrawn(store):
    settle(store, verdict("judged"))
    for key, form in [("first", "mine"), ("second", "all"), ("third", "mine")]:
        settle(store, verdict(key, "a", judge=PERSON, form=form), entry(key, curated_id="a"))
    assert probe(store, forms=("theirs", "none")).by_person is probe(store).by_person is None
    for key in ("third", "second", "first"):
        assert probe(store, forms=("mine", "all")).by_person.asked.key == key
        erasures = store.erasures()
        store.withdraw(key)
        assert store.erasures() != erasures
        assert store.verdict(key) is probe(store, case=key).pointer is None
    assert probe(store, forms=("mine", "all")).by_person is None


def test_what_was_derived_does_not_outlive_an_erasure(store):
    before = store.erasures()
    store.put_blob("model", b"\0\xff", erasures=before)
    assert store.blob("model") == b"\0\xff"
    store.forget("north")
    store.put_blob("model", b"late", erasures=before)
    store.add_served([served("late")], 9, erasures=before)
    assert store.blob("model") is store.served_row("late") is None


def fill(store, tenant, count=1):
    for key in (f"{tenant}{n}" for n in range(count)):
        put(store, entry(f"e-{key}", tenant=tenant, curated_id="a"))
        enqueue(store, case(f"c-{key}", tenant=tenant))
        settle(store, verdict(f"v-{key}", tenant=tenant))
        store.add_served([served(f"h-{key}", tenant=tenant)], 999, erasures=store.erasures())
        store.put_feedback(feedback(f"h-{key}", False, case=key, tenant=tenant))
    store.add_sighting(sighting(tenant))


def test_clear_keeps_curated_entries_and_verdicts(store):
    curate(store, faq("a"))
    fill(store, "north")
    before = store.generation()
    store.clear()
    assert store.sizes(NOW) == Sizes(1, 0, 1, 0, None)
    assert store.generation() > before
    assert (found(store, vector("e-north0")), claim(store)) == ({}, Wait("empty"))
    assert store.sightings() == store.pointers_to(["a"]) == []
    fill(store, "north")
    assert list(found(store, vector("e-north0"))) == ["e-north0"]


def test_forget_erases_one_tenant_whole(store):
    fill(store, "north", 300)
    fill(store, "")
    generation, erasures = store.generation(), store.erasures()
    store.forget("north")
    assert store.sizes(NOW) == Sizes(0, 1, 1, 1, NOW, {"near miss": 1})
    left = [*store.pointers_to(["a"]), *store.all_queued(), *store.all_entries(NOW)]
    assert (keys(left), verdict_keys(store)) == (["e-0", "c-0", "e-0"], ["v-0"])
    assert store.sightings() == [sighting()]
    assert [row.hit_id for row in store.served(None, 0, 9).items] == ["h-0"]
    assert [one.hit_id for one, _ in store.all_feedback()] == ["h-0"]
    assert not probe(store, forms=(asked("north0", "north").form,)).complaints
    assert store.generation() > generation
    assert store.erasures() > erasures


def test_only_the_latest_sightings_are_kept(store):
    for second in range(MAX_SIGHTINGS + 2):
        store.add_sighting(sighting(seen_at=second))
    assert [one.seen_at for one in store.sightings()] == list(range(MAX_SIGHTINGS + 1, 1, -1))


@pytest.mark.parametrize("top", [0, 3, 5_000])
def test_counts_can_leave_out_the_less_used_entries(store, top):
    others = {(0, "miss"): 1, (0, "withheld:tools"): 2}
    uses = [((0, f"used:{at}"), at) for at in range(2_500, 0, -1)]
    store.add_counts(others | dict(uses))
    assert store.counts(top) == others | dict(uses[:top])


def test_counts_add_up_and_old_hours_go(store):
    hour = int(NOW // 3600 * 3600)
    for _ in range(2):
        store.add_counts({(0, "spent:a:b"): 0.125, (hour, "hits"): 2})
    store.maintain(NOW)
    assert store.counts() == {(0, "spent:a:b"): 0.25, (hour, "hits"): 4}
    store.maintain(NOW + COUNTS_KEPT_SECONDS + 3600)
    assert store.counts() == {(0, "spent:a:b"): 0.25}
