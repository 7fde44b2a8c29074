from dataclasses import replace

import numpy as np
import pytest

from krites_core import Usage
from krites_core.storage.records import Asked, Entry
from tests.stores.records import NOW, POLICY, entry, found, keys, near, probe, put, vector


def test_an_entry_comes_back_whole(store):
    asked = Asked("k", "nörth\n\ud800", "why\n\x00?", "", vector("k"))
    usage = Usage("m", 3, 2, cached_tokens=1, provider="groq")
    written = Entry(asked, "p", NOW + 0.123456, "So.\n", '{"a": 1}', usage, asks=3)
    put(store, written)
    read = probe(store, generated="k").generated
    assert (read, read.asks) == (written, 3)
    assert np.array_equal(read.asked.vector, asked.vector)


def test_the_threshold_is_a_true_cosine(store):
    cosines = {"0.89": 0.89, "0.8999": 0.8999, "0.9001": 0.9001, "0.91": 0.91}
    put(store, *(entry(key, at=near("q", cosine, key)) for key, cosine in cosines.items()))
    expected = {"0.9001": 0.9001, "0.91": 0.91}
    assert found(store, vector("q")) == pytest.approx(expected, abs=1e-5)
    put(store, entry("q"))
    assert found(store, vector("q"), floor=1.0) == {"q": 1.0}


def test_each_partition_is_searched_apart(store):
    for partition in "abc":
        put(store, entry(f"{partition}1", partition=partition, at=near("q", 0.99)))
        put(store, entry(f"{partition}2", partition=partition, at=near("q", 0.95)))
    assert set(found(store, vector("q"), count=1, partitions=["a", "b", "none"])) == {"a1", "b1"}


def test_an_entry_without_a_vector_is_matched_only_exactly(store):
    put(store, entry("k"), Entry(Asked("k", "", "k?"), "p", None, "exact"))
    assert probe(store, generated="k").generated.answer == "exact"
    assert found(store, vector("k")) == {}


def test_expired_entries_are_not_served_and_do_not_hide_a_live_one(store):
    stale = [entry(f"s{n}", at=near("q", 0.99, str(n)), expires_at=NOW + 60) for n in range(40)]
    put(store, *stale, entry("live", at=near("q", 0.92)))
    assert probe(store, generated="s1", now=NOW + 59.999).generated
    later = NOW + 60
    assert probe(store, generated="s1", now=later).generated is None
    assert list(found(store, vector("q"), count=1, now=later)) == ["live"]
    assert (keys(store.all_entries(later)), store.sizes(later).dynamic) == (["live"], 1)
    store.maintain(later)
    assert keys(store.all_entries(NOW)) == ["live"]


def test_a_live_pointer_blocks_a_late_answer(store):
    put(store, entry("pointer", curated_id="a", expires_at=NOW + 5))
    assert not store.put_entry(entry("k"), POLICY, NOW, unless="pointer")
    assert probe(store, generated="k").generated is None
    assert store.put_entry(entry("k"), POLICY, NOW + 5, unless="pointer")


def test_asks_add_up_over_touches_and_rewrites(store):
    put(store, entry("k"))
    for key in ("k", "k", "absent"):
        store.touch(key)
    put(store, entry("k", answer="newer"))
    assert [(e.answer, e.asks) for e in store.all_entries(NOW)] == [("newer", 4)]


def test_eviction_takes_the_expired_then_the_least_recently_used(store):
    policy = replace(POLICY, capacity=3)
    put(store, entry("a"), entry("b"), entry("brief", expires_at=NOW + 1), policy=policy)
    put(store, entry("c"), policy=policy, now=NOW + 2)
    store.touch("a")
    put(store, entry("d"), policy=policy, now=NOW + 2)
    assert keys(store.all_entries(NOW)) == ["c", "a", "d"]
    put(store, entry("e"), policy=replace(POLICY, capacity=1))
    assert keys(store.all_entries(NOW)) == ["e"]


def test_uses_count_in_the_order_they_came(store):
    put(store, *map(entry, "abcd"))
    for key in ("d", "c", "absent", "a"):
        store.touch(key)
    put(store, entry("e"))
    assert keys(store.all_entries(NOW)) == ["b", "d", "c", "a", "e"]


def test_of_equal_tenants_the_entry_used_longest_ago_gives_way(store):
    put(store, *(entry(key, tenant=key[0]) for key in ("a1", "a2", "b1", "b2")))
    for key in ("a2", "b1", "b2", "a1"):
        store.touch(key)
    put(store, entry("c1", tenant="c"), policy=replace(POLICY, capacity=4))
    assert sorted(keys(store.all_entries(NOW))) == ["a1", "b1", "b2", "c1"]


def test_pointers_are_listed_by_target_until_removed(store):
    put(store, *(entry(key, curated_id=key[0]) for key in ("a1", "a2", "a3", "b1")), entry("g"))
    assert store.remove_entries(["a2", "absent"]) == 1
    put(store, entry("a3"))
    assert keys(store.pointers_to(["a", "c"])) == ["a1"]
    assert found(store, vector("a2")) == {}


def test_a_question_s_answers_are_removed_from_all_of_one_tenant_s_scopes(store):
    def answer(key, tenant="north", question="x" * 50, **fields):
        return Entry(Asked(key, tenant, question), key, None, "Yes.", **fields)

    put(store, answer("one"), answer("two"), answer("pointer", curated_id="a"))
    put(store, answer("theirs", "south"), answer("other", question="y" + "x" * 49))
    assert store.remove_answers("north", "x" * 50) == 2
    assert keys(store.all_entries(NOW)) == ["pointer", "theirs", "other"]


def test_a_large_tier_goes_a_tenth_over_at_most_and_upkeep_trims_it(open_store):
    store = open_store(":memory:")
    put(store, *(entry(f"k{n}") for n in range(1700)), policy=replace(POLICY, capacity=1200))
    assert 1200 < store.sizes(NOW).dynamic <= 1320
    store.maintain(NOW)
    live = keys(store.all_entries(NOW))
    assert live == [f"k{n}" for n in range(500, 1700)]
    assert all(key in found(store, near(key, 0.93)) for key in live[::12])
    assert found(store, vector("k7")) == {}


@pytest.mark.parametrize("loaded", [True, False])
def test_answers_near_an_edit_go_and_an_app_finds_them_without_a_scan(open_store, tmp_path, loaded):
    store, writer = open_store(tmp_path), open_store(tmp_path)
    if loaded:
        store.load()
        store.backend.scan = None
    put(writer, entry("far", at=near("q", 0.59)), entry("pointer", at=vector("q"), curated_id="a"))
    put(writer, *(entry(at, at=near(at, 0.61), partition=at, tenant=at) for at in "qr"))
    store.remove_answers_near([vector("q"), vector("r")], 0.6)
    assert keys(writer.all_entries(NOW)) == ["far", "pointer"]


def test_two_writers_that_make_room_at_once_evict_no_more_than_one_would(open_store, tmp_path):
    store, other = open_store(tmp_path), open_store(tmp_path)
    put(store, *map(entry, "abcde"))
    holders = store.backend.holders
    store.backend.holders = lambda kind: other.evict(kind, 3) and holders(kind)
    store.evict("entry", 3)
    assert keys(store.all_entries(NOW)) == ["c", "d", "e"]
