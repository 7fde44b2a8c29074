from dataclasses import replace

import pytest

from krites_core.audiences import labels
from krites_core.storage.contract import LOT
from krites_core.storage.records import PERSON, Opinion, Sighting, Sizes, Wait, revision
from krites_core.storage.store import COUNTS_KEPT_SECONDS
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
        replace(approval, versions={"a": 1}),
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
        lambda: store.forget("north", NOW),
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
    places = [at for at, _ in store.verdicts_after(0, 1000)]
    assert keys(one for _, one in store.verdicts_after(places[246], 2)) == ["248", "249"]
    assert store.verdicts_after(places[-1], 10) == []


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
    page = store.verdicts_before(None, 2, 1)
    assert keys(one for _, one in page) == ["d", "c"]
    assert keys(one for _, one in store.verdicts_before(page[-1][0], 9)) == ["b", "a"]


def test_only_the_forgotten_tenant_s_late_rows_are_left_out(store):
    before = store.generation()
    store.forget("north", NOW)
    store.add_served([(before, served(tenant, tenant=tenant)) for tenant in ("north", "south")], 9)
    store.add_sighting(sighting("north"), before)
    assert [row.hit_id for row in store.served(None, 0, 9).items] == ["south"]
    assert store.sightings() == []


def fill(store, tenant, count=1):
    for key in (f"{tenant}{n}" for n in range(count)):
        put(store, entry(f"e-{key}", tenant=tenant, curated_id="a"))
        enqueue(store, case(f"c-{key}", tenant=tenant))
        settle(store, verdict(f"v-{key}", tenant=tenant))
        store.add_served([(store.generation(), served(f"h-{key}", tenant=tenant))], 9_999)
        store.put_feedback(feedback(f"h-{key}", False, case=key, tenant=tenant))
    store.add_sighting(sighting(tenant), store.generation())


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
    fill(store, "north", 3)
    put(store, *(entry(str(n), tenant="north") for n in range(LOT)))
    notes = store.table("note", str)
    for tenant in ("north", "", None):
        notes.put(str(tenant), "text", tenant=tenant)
    fill(store, "")
    generation, erasures = store.generation(), store.erasures()
    store.forget("north", NOW)
    assert store.sizes(NOW) == Sizes(0, 1, 1, 1, NOW, {"near miss": 1})
    left = [*store.pointers_to(["a"]), *store.all_queued(), *store.all_entries(NOW)]
    assert (keys(left), verdict_keys(store)) == (["e-0", "c-0", "e-0"], ["v-0"])
    assert store.sightings() == [sighting()]
    assert [row.hit_id for row in store.served(None, 0, 9).items] == ["h-0"]
    assert store.backend.count("feedback") == 1
    assert dict(notes.items()) == {"": "text", "None": "text"}
    assert not probe(store, forms=(asked("north0", "north").form,)).complaints
    assert store.generation() > generation
    assert store.erasures() > erasures


def test_only_the_latest_sightings_are_kept(store, monkeypatch):
    monkeypatch.setattr("krites_core.storage.served.MAX_SIGHTINGS", 3)
    for second in range(5):
        store.add_sighting(sighting(seen_at=second), store.generation())
    assert [one.seen_at for one in store.sightings()] == [4, 3, 2]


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
