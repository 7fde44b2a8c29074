"""Audiences, dates and drafts on every read of the static tier."""

import random
from datetime import UTC, datetime

import pytest

from krites_core import Curated
from krites_core.audiences import Viewer, labels, may_see
from krites_core.text import digest
from tests.stores.records import NOW, curate, faq, near, probe, vector

SOON = datetime.fromtimestamp(NOW + 60, UTC)


def asking(curated_id, **conditions):
    return Curated("q", "Yes.", curated_id, **conditions)


def seen(store, audience=None, now=NOW, count=5):
    """The exact match for "q", and the entries nearest to it."""
    exact = probe(store, "q", now=now, audience=audience).curated
    nearest = store.nearest_curated(vector("q"), count, Viewer(labels(audience), now))
    return exact and exact.id, [one.entry.id for one in nearest]


def test_the_entry_that_names_most_matching_keys_wins(store):
    both = asking("both", audience={"locale": "de", "plan": ["pro", "team"]})
    curate(store, both, asking("de", audience={"locale": "de"}), asking("all"))
    assert store.curated(["both"]) == {"both": both}
    assert seen(store) == seen(store, {"plan": "pro"}) == ("all", ["all"])
    assert seen(store, {"locale": "DE", "plan": "free"}) == ("de", ["de", "all"])
    wide = {"locale": ["de", "en"], "plan": ["pro", "team"], "other": "x"}
    assert seen(store, wide) == ("both", ["both", "de", "all"])
    curate(store, asking("de", audience={"country": "de"}), retire=["both"])
    assert seen(store, wide) == ("all", ["all"])
    assert seen(store, {"country": "de"}) == ("de", ["de", "all"])


def test_dates_take_effect_with_no_write_and_a_draft_never_does(store):
    curate(store, asking("old", valid_until=SOON), asking("new", valid_from=SOON))
    curate(store, asking("draft", draft=True))
    assert seen(store, now=NOW + 59) == ("old", ["old"])
    assert seen(store, now=NOW + 60) == ("new", ["new"])
    assert len(store.nearest_curated(vector("q"), 5)) == 3
    curate(store, retire=["old", "new"])
    assert list(store.wording_vectors([digest("q")])) == [digest("q")]


@pytest.mark.parametrize(
    "hidden",
    [
        {"draft": True},
        {"valid_until": "2020-01-01"},
        {"audience": {"plan": "pro"}},
        {"audience": {"plan": [f"plan {n}" for n in range(50)]}},
    ],
    ids=["drafts", "expired", "others'", "many others'"],
)
def test_entries_that_may_not_be_seen_crowd_out_none_that_may(store, hidden):
    crowd = {f"near {n}": near("q", 0.99, str(n)) for n in range(150)}
    entries = [faq(name, **hidden) for name in crowd]
    vectors = crowd | {"mine": near("q", 0.5), "all": near("q", 0.4)}
    curate(store, *entries, faq("mine", audience={"plan": "free"}), faq("all"), vectors=vectors)
    assert seen(store, {"plan": "free"}, count=2) == (None, ["mine", "all"])


def test_each_audience_gets_just_what_it_may_see(store):
    chance = random.Random(0)

    def audience():
        keys = chance.sample("abc", chance.randint(0, 3))
        return {key: chance.sample(range(12), chance.choice([1, 1, 3, 11])) for key in keys}

    entries = [asking(str(n), audience=audience()) for n in range(40)]
    curate(store, *entries)
    for asker in (Curated("q", "a", audience=audience()).audience for _ in range(15)):
        visible = [one for one in entries[::-1] if may_see(one, Viewer(labels(asker), NOW))]
        expected = [one.id for one in sorted(visible, key=lambda one: -len(one.audience))]
        assert seen(store, asker, count=50) == (expected[0], expected)


def test_entries_with_hundreds_of_close_phrasings_are_each_found(store):
    cosines = {"a": 0.95, "b": 0.8, "c": 0.6}
    ways = {at: [f"{at} {n}" for n in range(400)] for at in cosines}
    vectors = {way: near("q", cosines[at], way) for at in ways for way in ways[at]}
    curate(store, *(faq(at, phrasings=ways[at]) for at in ways), vectors=vectors)
    assert seen(store) == (None, ["a", "b", "c"])


def test_of_two_entries_for_the_audience_every_wording_gets_the_one_written_last(make):
    question, asker = "How long is the warranty?", {"plan": "pro", "region": "eu"}
    krites = make(curated=[Curated(question, "One year.", phrasings=["Warranty?"])], judge=None)
    for key in ("plan", "region"):
        krites.curate([Curated(question, "Longer.", key, audience={key: asker[key]})])
        hits = [krites.lookup(text, audience=asker) for text in (question, "Warranty?")]
        assert [hit.curated_id for hit in hits] == [key, key]
