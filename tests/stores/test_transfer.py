import pytest

from krites_core import ConfigError, Curated, Krites
from krites_core.errors import StoreError
from krites_core.storage.records import PERSON, Sighting, applied_key
from krites_core.stores import transfer
from tests.stores.records import (
    NOW,
    case,
    curate,
    enqueue,
    entry,
    faq,
    feedback,
    probe,
    put,
    served,
    settle,
    vector,
    verdict,
)
from tests.support import PlacedEmbedder


def fill(store):
    store.put_setting("embedder", "placed", overwrite=False)
    store.put_setting("policy", '{"capacity": 7}', overwrite=True)
    conditions = {"audience": {"plan": ["pro", "team"]}, "valid_until": "2099-01-31", "draft": True}
    curate(store, faq("b", "Old."), faq("gone"), now=NOW, source="faq.csv", applied=["one", "two"])
    curate(store, faq("b", phrasings=["bee"]), faq("a", **conditions), retire=["gone"])
    store.add_served([served("h1"), served("h2")], 9, erasures=store.erasures())
    store.put_feedback(feedback("h1", False, case="rejected"))
    store.put_feedback(feedback("h2", False))
    settle(store, verdict("promoted", "a"), entry("promoted", curated_id="a"))
    settle(store, verdict("rejected", tenant="north", judge=PERSON))
    put(store, entry("old", asks=5, expires_at=NOW + 9), entry("new", tenant="north"))
    enqueue(store, case("promoted"), case("waiting", asks=3, attempts=1, replaces="old"))
    for second in range(2):
        store.add_sighting(Sighting("", "q", "a", "curated", 0.95, "a", NOW + second))
    store.add_counts({(0, "used:a"): 2, (3600, "miss"): 1})
    return store


def fail():
    raise StoreError("gone")


def contents(store):
    entries, cases = list(store.all_entries(NOW)), list(store.all_queued())
    verdicts = [one for _, one in store.verdicts_after(0, 99)]
    return (
        [store.setting(name) for name in ("embedder", "width", "policy")],
        list(store.all_curated()),
        store.nearest_curated(vector("bee"), 2),
        [(one, one.asks, one.asked.vector.tobytes()) for one in entries + cases + verdicts],
        [store.versions(at) for at in ("a", "b", "gone")],
        store.search_curated("", retired=True, offset=0, limit=9),
        store.all_applied(),
        store.served(None, 0, 9),
        list(store.all_feedback()),
        store.sightings(),
        store.counts(),
        store.sizes(NOW),
    )


def test_everything_goes_from_sqlite_to_any_store_and_back_in_a_backup(
    open_store, shared, tmp_path
):
    source, target = fill(open_store(":memory:")), open_store(shared, width=None)
    transfer.copy(source, target, NOW)
    assert contents(target) == contents(source)
    transfer.backup(target, tmp_path / "new" / "backup", NOW)
    assert [file.name for file in (tmp_path / "new" / "backup").iterdir()] == ["krites.sqlite3"]
    assert contents(open_store(tmp_path / "new" / "backup", width=None)) == contents(source)


def test_a_target_that_holds_data_or_other_vectors_is_refused(open_store):
    source, used, foreign = (
        fill(open_store(":memory:")),
        open_store(":memory:"),
        open_store(":memory:"),
    )
    put(used, entry("theirs"))
    foreign.put_setting("embedder", "other", overwrite=False)
    for target in (used, foreign, source):
        before = target.sizes(NOW)
        with pytest.raises(ConfigError, match="copy into a new store"):
            transfer.copy(source, target, NOW)
        assert target.sizes(NOW) == before


def test_a_copy_that_failed_can_be_run_again_but_not_one_that_ended(
    open_store, shared, monkeypatch
):
    source, target = fill(open_store(":memory:")), open_store(shared)
    with monkeypatch.context() as patch:
        patch.setattr(source, "counts", fail)
        with pytest.raises(StoreError, match="gone"):
            transfer.copy(source, target, NOW)
    with pytest.raises(ConfigError, match="already holds data"):
        transfer.copy(fill(open_store(":memory:")), target, NOW)
    transfer.copy(source, target, NOW)
    assert contents(target) == contents(source)
    with pytest.raises(ConfigError, match="already holds data"):
        transfer.copy(source, target, NOW)


@pytest.mark.parametrize("edited", [False, True])
def test_a_store_that_an_app_made_again_is_restored_until_people_work_on_it(open_store, edited):
    source, target = open_store(":memory:"), open_store(":memory:")
    shipped = [faq("a"), faq("b")]
    for store in (source, target):
        curate(store, *shipped, applied=[applied_key(one) for one in shipped])
    curate(source, faq("a", "Mended."), retire=["b"])
    put(target, entry("since"))
    if edited:
        curate(target, faq("a", "Newer."))
        with pytest.raises(ConfigError, match="already holds data"):
            transfer.copy(source, target, NOW)
    else:
        transfer.copy(source, target, NOW)
        assert list(target.all_curated()) == [faq("a", "Mended.")]


def test_a_backup_overwrites_nothing(open_store, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for folder in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(ConfigError, match="back up into"):
            transfer.backup(open_store(":memory:"), folder, NOW)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_backup_that_fails_leaves_nothing(open_store, redis_url, tmp_path, monkeypatch):
    store = fill(open_store(redis_url))
    monkeypatch.setattr(store, "counts", fail)
    with pytest.raises(StoreError):
        transfer.backup(store, tmp_path / "backup", NOW)
    assert not list((tmp_path / "backup").iterdir())


def test_an_import_and_a_verdict_during_a_copy_are_not_half_copied(open_store, monkeypatch):
    source, target = fill(open_store(":memory:")), open_store(":memory:")

    def after_first_call(name, event):
        read = getattr(source, name)

        def interrupted(*arguments):
            monkeypatch.setattr(source, name, read)
            result = list(read(*arguments))
            event()
            return result

        monkeypatch.setattr(source, name, interrupted)

    after_first_call("all_curated", lambda: curate(source, faq("c"), retire=["b"]))
    after_first_call("all_queued", lambda: settle(source, verdict("waiting")))
    transfer.copy(source, target, NOW)
    assert [one.id for one in target.all_curated()] == ["a", "c"]
    assert target.verdict("waiting")


def test_a_copy_can_change_the_embedder(make, shared, embedder, judge):
    old = make(":memory:", curated=[Curated("How do I pay?", "By card.")])
    promoted = embedder.place("Can I settle up?", near="How do I pay?", cosine=0.7)
    old.lookup(promoted)
    assert old.drain(30)
    old.update("Where is the shop?", "Here.")
    narrow = PlacedEmbedder(width=32, id="narrow")
    old.copy_to(shared, embedder=narrow)

    new = make(shared, embedder=narrow)
    for stored, origin in [
        ("How do I pay?", "curated"),
        (promoted, "promoted"),
        ("Where is the shop?", "generated"),
    ]:
        hit = new.lookup(narrow.place(stored.lower(), near=stored, cosine=0.95))
        assert (hit.origin, round(hit.similarity, 3)) == (origin, 0.95)
    with pytest.raises(ConfigError, match="narrow"):
        Krites(shared, embedder=embedder, judge=None)


def test_a_shared_wording_keeps_its_winner_in_a_copy(open_store, shared, tmp_path):
    source, target = open_store(":memory:"), open_store(shared, width=None)
    curate(source, faq("a", phrasings=["fee"]), faq("b", phrasings=["fee"]))
    curate(source, faq("a", "Edited.", phrasings=["fee"]))
    transfer.copy(source, target, NOW)
    transfer.backup(target, tmp_path / "backup", NOW)
    for store in (source, target, open_store(tmp_path / "backup")):
        assert probe(store, "fee").curated.id == "a"
        assert store.nearest_curated(vector("fee"), 5)[0].entry.id == "a"
        assert [one.id for one in store.all_curated()] == ["a", "b"]
