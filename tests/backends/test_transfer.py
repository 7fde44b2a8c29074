"""Copies and backups, between every kind of store."""

import pytest

from krites_core import ConfigError, Curated, Krites, Request
from krites_core.errors import StoreError
from krites_core.storage import layout, transfer
from krites_core.storage.contract import Record, RecordKey, walk
from krites_core.storage.records import Drafted
from tests.support import PlacedEmbedder

PAY, OPEN = Curated("How do I pay?", "By card.", "pay"), Curated("Open?", "At nine.", "open")
NOTE = Record(RecordKey("later", "a"), "1", "north", ("t",), None, 4e9, b"\1", 3)


@pytest.fixture
def source(make, embedder, connect, tmp_path):
    """A store that has been used in every way, with a kind that this release does not know."""
    krites = make(tmp_path / "source", curated=[PAY, OPEN])
    near = [embedder.place(f"Settle {word}?", near=PAY.question, cosine=0.7) for word in "abc"]
    krites.lookup(near[0], tenant="north")
    assert krites.drain(30)
    krites.decide(Request(near[1], tenant="north"), None)
    krites.feedback(krites.lookup(PAY.question, tenant="north").id, helpful=False)
    krites.update("Where is the shop?", "Here.", tenant="north")
    krites.retire("open")
    krites.close()
    (backend := connect(tmp_path / "source")).commit([NOTE])
    return backend


def contents(backend):
    records = (one._replace(version=0) for kind in backend.kinds() for one in walk(backend, kind))
    listed = list(records)
    settings = {one.key: one.body for one in listed if one.key.kind == layout.SETTING}
    settings.pop(RecordKey(layout.SETTING, "awaits_copy"), None)
    return [one for one in listed if one.key.kind != layout.SETTING], settings, backend.counters()


def fail():
    raise StoreError("gone")


def test_everything_goes_to_any_store_and_back_in_a_backup(source, connect, shared, tmp_path):
    transfer.copy(source, target := connect(shared))
    assert len(source.kinds()) > 10
    assert contents(target) == contents(source)
    transfer.backup(target, tmp_path / "new" / "backup")
    assert contents(connect(tmp_path / "new" / "backup")) == contents(source)
    target.commit([NOTE._replace(key=RecordKey("later", "b"))])
    assert [one.key.name for one in target.scan("later")] == ["a", "b"]


def test_a_target_that_holds_data_or_other_vectors_is_refused(source, connect, make, tmp_path):
    make(tmp_path / "used").update("Theirs?", "Yes.")
    foreign = connect(":memory:")
    foreign.commit([layout.setting_record("embedder", "other")])
    for target in (connect(tmp_path / "used"), foreign, source):
        before = target.count(layout.ENTRY)
        with pytest.raises(ConfigError, match="copy into a new store"):
            transfer.copy(source, target)
        assert target.count(layout.ENTRY) == before


def test_a_copy_that_failed_can_be_run_again_but_not_one_that_ended(source, connect, monkeypatch):
    target = connect(":memory:")
    with monkeypatch.context() as patch:
        patch.setattr(target, "skip", lambda _: fail())
        with pytest.raises(StoreError, match="gone"):
            transfer.copy(source, target)
    source.commit(delete=[NOTE.key])
    transfer.copy(source, target)
    assert contents(target) == contents(source)
    with pytest.raises(ConfigError, match="already holds data"):
        transfer.copy(source, target)


@pytest.mark.parametrize("edited", [False, True])
def test_a_store_that_an_app_made_again_is_restored_until_people_work_on_it(
    source, connect, make, tmp_path, edited
):
    with make(tmp_path / "again", curated=[PAY, OPEN]) as app:
        if edited:
            app.add_phrasings("pay", ["Ways to pay"])
    if edited:
        with pytest.raises(ConfigError, match="already holds data"):
            transfer.copy(source, connect(tmp_path / "again"))
    else:
        transfer.copy(source, connect(tmp_path / "again"))
        assert list(make(tmp_path / "again", curated=[PAY, OPEN]).curated()) == [PAY]


def test_a_backup_overwrites_nothing_and_leaves_nothing_if_it_fails(source, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    for folder in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(ConfigError, match="back up into"):
            transfer.backup(source, folder)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    monkeypatch.setattr(source, "counters", fail)
    with pytest.raises(StoreError):
        transfer.backup(source, tmp_path / "backup")
    assert not list((tmp_path / "backup").iterdir())


def test_a_commit_during_a_copy_is_not_half_copied(source, connect, monkeypatch):
    scan, [first] = source.scan, source.scan(layout.CURATED)

    def interrupted(kind, **options):
        if kind == layout.VERSION:
            monkeypatch.undo()
            source.commit([NOTE._replace(key=RecordKey("a", "new"))], [first.key])
        return scan(kind, **options)

    monkeypatch.setattr(source, "scan", interrupted)
    transfer.copy(source, target := connect(":memory:"))
    assert (target.count("a"), contents(target)) == (1, contents(source))


def test_a_copy_can_change_the_embedder(source, connect, make, postgres_url, embedder, tmp_path):
    narrow = PlacedEmbedder(width=32, id="narrow")
    drafted = Drafted("pay", "mark", ("Ways to pay",), embedder.embed(["Ways to pay"]))
    source.commit([layout.drafts_record(drafted)])
    with Krites.attach(tmp_path / "source") as old:
        old.copy_to(postgres_url, embedder=narrow)
    [drafts] = connect(postgres_url).scan(layout.DRAFTS)
    assert drafts.vector == narrow.embed(["Ways to pay"]).tobytes()
    new = make(postgres_url, embedder=narrow, judge=None)
    for stored, origin in [("Settle a?", "promoted"), ("Where is the shop?", "generated")]:
        hit = new.lookup(narrow.place(stored.lower(), near=stored, cosine=0.95), tenant="north")
        assert (hit.origin, round(hit.similarity, 3)) == (origin, 0.95)
    assert new.lookup(narrow.place("how do I pay", near=PAY.question, cosine=0.95)).answer
    assert new.stats().faults == {}
    with pytest.raises(ConfigError, match="narrow"):
        Krites(postgres_url, embedder=embedder, judge=None)
