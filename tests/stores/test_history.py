"""Versions of entries, what was served, and feedback."""

from dataclasses import replace

import pytest

from krites_core.errors import StaleEditError
from krites_core.storage.records import PERSON
from krites_core.storage.static import MAX_VERSIONS
from krites_core.types import Page, Version
from tests.stores.records import (
    NOW,
    asked,
    case,
    curate,
    enqueue,
    faq,
    feedback,
    probe,
    served,
    settle,
    verdict,
)


def search(store, text="", *, retired=False, offset=0, limit=9):
    page = store.search_curated(text, retired=retired, offset=offset, limit=limit)
    return [version.entry.id for version in page.items], page.total


def test_each_real_change_is_a_version(store):
    curate(store, faq("a"), now=NOW, source='fäq "1".csv')
    curate(store, faq("a"), now=NOW + 1)
    curate(store, retire=["a", "absent"], now=NOW + 2, source="console")
    curate(store, retire=["a"], now=NOW + 3)
    curate(store, faq("a"), now=NOW + 4)
    assert store.versions("a") == [
        Version(3, faq("a"), False, NOW + 4, ""),
        Version(2, faq("a"), True, NOW + 2, "console"),
        Version(1, faq("a"), False, NOW, 'fäq "1".csv'),
    ]
    assert (store.versions("absent"), search(store, retired=True)) == ([], ([], 0))


def test_only_the_latest_versions_are_kept(store):
    for number in range(1, MAX_VERSIONS + 3):
        curate(store, faq("a", str(number)))
    assert [one.number for one in store.versions("a")] == list(range(MAX_VERSIONS + 2, 2, -1))


def test_the_oldest_retired_entries_lose_their_history(open_store, shared, monkeypatch):
    monkeypatch.setattr("krites_core.storage.static.MAX_RETIRED", 3)
    store, idle = open_store(shared), open_store(shared)
    curate(store, faq("first"), faq("kept"))
    assert probe(idle, "first").curated
    ids = [str(n) for n in range(3)]
    store.write_curated([faq(at) for at in ids], {}, ["first"])
    curate(store, retire=ids)
    assert (store.versions("first"), len(store.versions("0"))) == ([], 2)
    idle.maintain(NOW)
    assert (probe(idle, "first").curated, probe(idle, "kept").curated) == (None, faq("kept"))


def test_a_stale_edit_is_refused_whole(store):
    curate(store, faq("a"), bases={"a": 0})
    curate(store, faq("a", "Second."), bases={"a": 1})
    generation = store.generation()
    for base in (0, 1, 3):
        with pytest.raises(StaleEditError, match="'a' is at version 2"):
            curate(store, faq("b"), faq("a", "Late."), bases={"a": base}, applied=["key"])
    assert list(store.all_curated()) == [faq("a", "Second.")]
    assert (store.generation(), store.applied(["key"])) == (generation, set())


def test_what_was_applied_outlives_its_entry(store):
    many = [str(n) for n in range(500)]
    curate(store, faq("a"), applied=["one"])
    curate(store, retire=["a"], applied=many)
    assert store.applied(["one", "499", "other"]) == {"one", "499"}


def test_entries_are_searched_in_any_case_and_paged(store):
    curate(store, faq("z", "Die STRASSE."), faq("Straße"), faq("p", phrasings=["straße?"]))
    curate(store, faq("100%"), faq("gone", "Straße"), faq("z", "Die STRASSE!"))
    curate(store, retire=["gone"])
    assert search(store, "straße") == (["z", "Straße", "p"], 3)
    assert search(store, offset=1, limit=2) == (["Straße", "p"], 4)
    assert search(store, "strasse DIE") == (["z"], 1)
    assert search(store, "%") == (["100%"], 1)
    assert search(store, "straße", retired=True) == (["gone"], 1)
    curate(store, faq("z", "Der Weg."), faq("100%", "Straße"), faq("gone", "Straße"), retire=["p"])
    assert search(store, "straße") == (["Straße", "100%", "gone"], 3)


def test_the_latest_served_answers_are_paged_with_their_feedback(store):
    rows = [served(f"h{n}", "ab"[n % 2]) for n in range(450)]
    store.put_feedback(feedback("h448", False))
    store.put_feedback(feedback("h449", True))
    assert store.add_served([(store.generation(), row) for row in rows], 5) == ["h448"]
    assert store.served(None, 0, 1) == Page([replace(rows[449], helpful=True)], 5)
    assert store.served("b", 1, 9) == Page([rows[447], rows[445]], 3)
    assert (store.served_row("h448").helpful, store.served_row("h444")) == (False, None)
    store.add_served([], 0)
    assert store.served(None, 0, 9) == Page([], 0)


def test_a_thumbs_down_is_a_complaint_until_it_is_changed_or_a_person_decides(store):
    def complaints():
        return probe(store, forms=(asked("k").form, "all")).complaints

    given = [feedback("h1", False), feedback("h2", False), feedback("h3", False, entry="cd")]
    assert [store.put_feedback(one) for one in given] == [None] * 3
    settle(store, verdict("k"))
    assert (complaints(), probe(store, forms=("other", "all")).complaints) == ({"ab", "cd"}, set())
    assert store.put_feedback(feedback("h3", True, entry="cd")) is False
    assert complaints() == {"ab"}
    settle(store, verdict("k", judge=PERSON))
    assert store.put_feedback(given[0]) is False
    assert complaints() == set()
    assert store.put_feedback(given[2]) is True
    assert complaints() == {"cd"}


def test_a_case_for_a_thumbs_down_can_be_dropped_once_no_complaint_is_left(store):
    enqueue(store, case("k", why="feedback"), case("other", why="disagreement"))
    store.put_feedback(feedback("h1", False))
    store.end_review(asked("k").form)
    assert store.queued("k")
    store.put_feedback(feedback("h1", True))
    for key in ("k", "other"):
        store.end_review(asked(key).form)
    assert store.sizes(NOW).queued_by_why == {"disagreement": 1}
