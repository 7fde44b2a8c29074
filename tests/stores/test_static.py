import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from krites_core import Curated
from krites_core.text import digest
from tests.stores.records import NOW, curate, faq, near, probe, vector


def nearest(store, text, count):
    return [(n.entry.id, n.wording) for n in store.nearest_curated(vector(text), count)]


def test_a_new_store_is_empty_and_keeps_its_settings(store):
    assert store.nearest_curated(vector("a"), 5) == list(store.all_curated()) == []
    assert store.setting("embedder") is None
    assert store.put_setting("embedder", "first", overwrite=False) == "first"
    assert store.put_setting("embedder", "second", overwrite=False) == "first"
    assert store.put_setting("embedder", "third", overwrite=True) == "third"
    store.open()
    assert store.setting("embedder") == "third"


def test_any_text_comes_back_as_it_went_in(store):
    odd = 'a:b {c}\n\x00 "revision":"x" %s 図書館 🐝 \');--'
    written = Curated(odd, odd, odd.replace("\x00", ""), phrasings=[odd + "?"])
    curate(store, written)
    assert store.curated([written.id, "absent"]) == {written.id: written}
    assert store.curated([written.id + "\x00more"]) == {}
    assert probe(store, odd + "?").curated == written
    assert nearest(store, odd, 1) == [(written.id, odd)]


def test_an_edit_keeps_its_place_and_drops_its_old_wording(store):
    curate(store, faq("b", phrasings=["old"]), faq("a"))
    before = store.generation()
    curate(store, faq("c"), faq("b", "No.", phrasings=["new"]))
    assert [(e.id, e.answer) for e in store.all_curated()] == [
        ("b", "No."),
        ("a", "Yes."),
        ("c", "Yes."),
    ]
    assert probe(store, "old").curated is None
    assert probe(store, "new").generation == store.generation() > before
    assert ("b", "old") not in nearest(store, "old", 5)
    vectors = store.wording_vectors([digest("old"), digest("b")])
    assert list(vectors) == [digest("b")]
    assert np.array_equal(vectors[digest("b")], vector("b"))


def test_retiring_removes_the_entry_its_vector_and_its_counter(store):
    curate(store, faq("a"), faq("b"))
    store.add_counts({(0, "used:a"): 3, (0, "used:b"): 1})
    curate(store, retire=["a", "absent"])
    assert probe(store, "a").curated is None
    assert nearest(store, "a", 5) == [("b", "b")]
    assert store.counts() == {(0, "used:b"): 1}
    assert store.sizes(NOW).curated == 1


def test_a_shared_wording_goes_to_the_entry_written_last_that_is_left(store):
    curate(store, faq("z", phrasings=["both"]), faq("a", phrasings=["both"]))
    assert probe(store, "both").curated.id == "a"
    assert sorted(nearest(store, "both", 2)) == [("a", "both"), ("z", "both")]
    curate(store, retire=["a"])
    assert probe(store, "both").curated.id == "z"
    assert nearest(store, "both", 2) == [("z", "both")]


def test_an_unreadable_wording_is_matched_only_exactly(store):
    store.write_curated([faq("図書館")], {}, ())
    assert probe(store, "図書館").curated.id == "図書館"
    assert nearest(store, "図書館", 1) == []


def test_one_entry_s_phrasings_do_not_crowd_out_the_others(store):
    crowd = {f"way {n}": near("q", 0.95 - n / 1000, str(n)) for n in range(60)}
    vectors = crowd | {"b": near("q", 0.6), "c": near("q", -0.5)}
    curate(store, faq("a", phrasings=list(crowd)), faq("b"), faq("c"), vectors=vectors)
    found = store.nearest_curated(vector("q"), 3)
    assert [(n.entry.id, n.wording) for n in found] == [("a", "way 0"), ("b", "b"), ("c", "c")]
    assert [n.similarity for n in found] == pytest.approx([0.95, 0.6, -0.5], abs=1e-5)


def test_a_write_of_many_entries_is_whole_and_searchable_when_it_returns(store):
    entries = [faq(f"q{n}") for n in range(700)]
    curate(store, *entries)
    assert list(store.all_curated()) == entries
    assert len(store.curated([e.id for e in entries])) == 700
    assert all(nearest(store, e.id, 1) == [(e.id, e.id)] for e in entries[::-50])


def test_every_field_of_an_entry_is_stored(store, open_store, shared):
    conditions = {"audience": {"plan": ["a", "b"]}, "valid_from": "2020-01-01", "draft": True}
    entry = faq("a", valid_until="2040-01-01T12:00Z", not_for=["b"], **conditions)
    curate(store, entry, author="Anna")
    other = open_store(shared)
    assert (list(other.all_curated()), other.versions("a")[0].author) == ([entry], "Anna")


@pytest.mark.parametrize(("commits", "published"), [(2, False), (6, True)])
def test_a_large_import_that_is_cut_short_is_all_or_nothing(
    store, open_store, shared, monkeypatch, commits, published
):
    curate(store, faq("old"))
    app, commit, left = open_store(shared), store.backend.commit, iter(range(commits))
    assert probe(app, "old").curated

    def dying(*arguments, **options):
        next(left)
        return commit(*arguments, **options)

    entries = [faq(f"q{n}") for n in range(300)]
    monkeypatch.setattr(store.backend, "commit", dying)
    with pytest.raises(StopIteration):
        curate(store, *entries, retire=["old"])
    assert (probe(app, "old").curated, probe(app, "q0").curated) == (faq("old"), None)
    app.maintain(NOW)
    assert list(app.all_curated()) == (entries if published else [faq("old")])
    assert app.backend.count("staged") == 0


def test_a_lookup_is_one_read_and_a_similar_answer_one_more(make, embedder, monkeypatch):
    krites = make(curated=[Curated("How do I pay?", "By card.")], judge=None)
    krites.update("Is the ferry running?", "Yes.")
    backend, reads, me = krites._runtime.store.backend, [], threading.get_ident()
    read = backend.read

    def counted(*arguments, **options):
        reads.append(threading.get_ident())
        return read(*arguments, **options)

    monkeypatch.setattr(backend, "read", counted)
    for question, trips in [
        ("How do I pay?", 1),
        (embedder.place("how do I pay", near="How do I pay?", cosine=0.97), 1),
        ("Is the ferry running?", 1),
        (embedder.place("is the ferry running", near="Is the ferry running?", cosine=0.97), 2),
    ]:
        reads.clear()
        assert (bool(krites.lookup(question)), reads.count(me)) == (True, trips)


def test_lookups_go_on_while_a_large_change_is_taken_in(make, tmp_path, monkeypatch):
    monkeypatch.setattr("krites_core.storage.follower._CHANGES_PER_REQUEST", 1)
    monkeypatch.setattr("krites_core.runtime._UPKEEP_SECONDS", 3600)
    names = "kept", "rewritten", "edited", "retired", "narrowed", "added"
    old = [Curated(f"Is it {name}?", "Old.", id=name) for name in names[:-1]]
    app, tool = (make(store=tmp_path, judge=None) for _ in range(2))
    app.curate(old)
    app.update("Is the ferry running?", "Yes.")
    new = [Curated(f"Is it {name}?", "New.", id=name) for name in ("edited", "added")]
    new.append(Curated("Is it narrowed?", "New.", id="pro", audience={"plan": "pro"}))
    tool._runtime.store.write_curated([old[1], *new], {}, ["retired"])

    def answers():
        hits = [app.lookup(f"Is it {name}?", audience={"plan": "pro"}) for name in names]
        return [hit and hit.answer for hit in (*hits, app.lookup("Is the ferry running?"))]

    seen, snapshot = [answers()], app._runtime.store.snapshot
    swap = snapshot._applied

    def ask_meanwhile():
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(answers).result())
        swap()

    monkeypatch.setattr(snapshot, "_applied", ask_meanwhile)
    app._runtime.store.maintain(NOW)
    assert seen == [["Old.", "Old.", None, None, None, None, "Yes."]] * 2
    assert answers() == ["Old.", "Old.", "New.", None, "New.", "New.", "Yes."]


def test_readers_share_the_snapshot_and_an_edit_waits_for_them(store):
    curate(store, faq("a"))
    with ThreadPoolExecutor(1) as pool:
        with store.snapshot.current():
            assert pool.submit(probe, store, "a").result().curated == faq("a")
            editing = pool.submit(curate, store, faq("b"))
            while not (store.snapshot._running or editing.done()):
                wait([editing], 0.01)
            assert list(store.snapshot._served.entries) == ["a"]
        editing.result()
    assert probe(store, "b").curated == faq("b")


def test_two_apps_whose_files_have_one_name_keep_their_own_rows(make, tmp_path, monkeypatch):
    def start(folder, ids, host="one"):
        monkeypatch.setattr("socket.gethostname", lambda: host)
        (file := tmp_path / folder / "faq.csv").parent.mkdir(exist_ok=True)
        file.write_text("id,question,answer\n" + "".join(f"{at},{at}?,Yes\n" for at in ids))
        return "".join(sorted(entry.id for entry in make(curated=file).curated()))

    assert start("shop", "abcs") == "abcs"
    assert start("bank", "xyzs") == start("shop", "abcs") == "abcsxyz"
    assert start("next release of the bank", "xys") == "abcsxy"
    assert start("next release of the shop", "abs") == "absxy"
    assert start("next release of the bank", "w") == "absw"
    assert start("shop", "pqr", host="another app's container") == "abpqrsw"
    assert start("shop", "pt", host="its next container") == "abpstw"
