import shutil
import threading
import time
from pathlib import Path

import pytest

from tests.cli.sample import FAQ, RESET, on_every_store
from tests.support import PlacedEmbedder

FORGOT = "I forgot my password"
SIZES = {"curated_entries": 2, "dynamic_entries": 2, "verdicts": 1, "waiting_cases": 1}


def other_embedder():
    return PlacedEmbedder(width=64, id="other")


@pytest.fixture
def filled(app, near_miss):
    app.decide(near_miss(FORGOT), "reset")
    near_miss("Still waiting?")
    app.update("Mortgages?", "No.")
    return app


def assert_whole(krites):
    assert list(krites.curated()) == FAQ
    assert krites.lookup(FORGOT).origin == "promoted"
    assert krites.lookup("Mortgages?").answer == "No."
    assert [case.question for case in krites.waiting()] == ["Still waiting?"]


@on_every_store
def test_forget_erases_one_tenant_under_a_running_app(run, app, near_miss):
    for tenant in ("north", "south"):
        app.update("My invoice?", f"For {tenant}.", tenant=tenant)
        app.decide(near_miss(FORGOT, tenant=tenant), "reset")
    assert run("forget", "north", "--json").json == {"tenant": "north", "generated_answers": 1}
    assert [case.tenant for case in app.verdicts()] == ["south"]
    assert app.lookup("My invoice?", tenant="north") is None
    assert app.lookup(FORGOT, tenant="north") is None
    assert app.lookup("My invoice?", tenant="south").answer == "For south."
    assert app.lookup(RESET.question, tenant="north").origin == "curated"


def test_forget_refuses_an_empty_tenant_and_doubts_an_unknown_one(run, filled):
    assert run("forget", "").code == 2
    assert "must match exactly" in run("forget", "nroth").err
    assert_whole(filled)


@on_every_store
def test_a_backup_opens_as_a_store(run, make, filled):
    assert run("backup", "backups/monday", "--json").json == {"store": "backups/monday"} | SIZES
    assert_whole(make("backups/monday", judge=None, clock=time.time))


def test_a_lost_store_is_restored_from_its_backup(run, make, filled):
    run("backup", "monday")
    filled.close()
    shutil.rmtree(".krites")
    assert run("copy", ".krites", "--store", "monday").code == 0
    assert_whole(make(".krites", judge=None, clock=time.time))


def test_a_backup_under_writes_holds_one_moment(run, make, app):
    stop, written = threading.Event(), []

    def write():
        while not stop.is_set():
            app.update(f"Question {len(written)}?", str(len(written)))
            written.append(None)

    writer = threading.Thread(target=write)
    app.update("Question -1?", "-1")
    writer.start()
    try:
        acknowledged = len(written)
        assert run("backup", "live").code == 0
    finally:
        stop.set()
        writer.join()
    kept = sorted(int(row.answer) for row in make("live", judge=None, clock=time.time).traffic())
    assert kept == list(range(-1, len(kept) - 1))
    assert len(kept) > acknowledged


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["backup", "."], "not empty"),
        (["backup", "redis://127.0.0.1:1"], "krites copy"),
        (["copy", ".krites"], "already holds data"),
        (["copy", ":memory:"], "in memory"),
    ],
)
def test_a_bad_target_is_refused_and_nothing_is_lost(run, filled, command, cause):
    result = run(*command)
    assert result.code == 1
    assert cause in result.err
    assert [path.name for path in Path().iterdir()] == [".krites"]
    assert_whole(filled)


@pytest.mark.parametrize("server", ["Redis", "Postgres"])
def test_a_store_moves_to_a_server_and_is_edited_there(
    run, make, filled, request, monkeypatch, server
):
    monkeypatch.setenv("KRITES_TARGET", url := request.getfixturevalue(f"{server.lower()}_url"))
    name = "PostgreSQL" if server == "Postgres" else server
    assert run("copy", "--json").json == {"store": f"{name} at 127.0.0.1"} | SIZES
    assert_whole(moved := make(url, judge=None, clock=time.time))
    monkeypatch.setenv("KRITES_STORE", url)
    assert run("export", "-o", "faq.csv").code == 0
    moved.retire("lock")
    assert run("import", "faq.csv", "--embedder", "tests.support:PlacedEmbedder").code == 0
    assert_whole(moved)


def test_a_copy_can_take_another_embedder(run, make, filled):
    assert run("copy", "new", "--re-embed", "tests.cli.test_upkeep:other_embedder").code == 0
    moved = make("new", embedder=other_embedder(), judge=None, clock=time.time)
    assert_whole(moved)
    assert moved.explain(RESET.question).static[0].similarity == pytest.approx(1, abs=0.01)
