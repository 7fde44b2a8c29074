import json
import os
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from krites_core import ConfigError, Curated, Krites, KritesError, Policy
from tests.core.faq import HONEY, LOOSE, origin
from tests.redis_server import wait_until
from tests.support import PlacedEmbedder


@pytest.fixture
def database(tmp_path):
    return tmp_path / "store" / "krites.sqlite3"


def run_sql(database, sql, *parameters):
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute(sql, parameters)


def broken(texts):
    raise RuntimeError(f"key CANARY-4417 refused for {texts}")


def test_a_failing_embedder_gives_misses_logged_once_without_its_message(
    krites, embedder, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(embedder, "embed", broken)
        assert [krites.lookup("private question") for _ in range(20)] == [None] * 20
        assert origin(krites.lookup(HONEY.question)) == "curated"
    assert krites.stats().faults == {"lookup": 20}
    [line] = caplog.messages
    assert "RuntimeError" in line
    assert "CANARY" not in line
    assert "private" not in line
    krites.update("private question", "a")
    assert krites.lookup("private question").answer == "a"


def test_a_hung_embedder_costs_a_timeout_and_is_replaced(make, embedder, monkeypatch):
    krites, release = make(timeout_seconds=0.5), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(embedder, "embed", lambda texts: release.wait())
        assert krites.lookup("stuck") is None
    assert krites.stats().faults == {"lookup": 1}
    for _ in range(20):
        krites.update("q", "a")
    release.set()
    assert krites.lookup("q").answer == "a"


@pytest.mark.parametrize("hang", [False, True])
def test_an_embedder_that_is_down_at_the_start_delays_matches_by_meaning(make, embedder, hang):
    back, working = threading.Event(), embedder.embed

    def embed(texts):
        return working(texts) if back.wait(None if hang else 0) else broken(texts)

    embedder.embed = embed
    events, near = [], embedder.place("can my dog have honey", near=HONEY.question, cosine=0.97)
    krites = make(curated=[HONEY], timeout_seconds=0.2, on_event=events.append)
    assert events[0].detail.startswith("start")
    if not hang:
        wait_until(lambda: krites.lookup(HONEY.question), "an exact match")
    assert krites.lookup(near) is None
    back.set()
    wait_until(lambda: origin(krites.lookup(near)) == "curated", "a match by meaning")


def test_a_locked_database_skips_writes_and_still_serves(krites, make, database):
    krites.update(LOOSE, "Probably.")
    krites.close()
    krites = make(timeout_seconds=0.2, judge=None)
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        krites.update("q", "skipped")
        assert krites.lookup(LOOSE).answer == "Probably."
        assert krites.stats().faults.keys() >= {"lookup", "update"}
    assert krites.lookup("q") is None


@pytest.mark.parametrize(
    "damage",
    [
        "substr(payload, 1, 40)",
        "CAST(replace(CAST(payload AS TEXT), 'whole', 'other') AS BLOB)",
        "x'ff00fe'",
    ],
)
def test_a_damaged_entry_is_a_miss_that_the_next_write_mends(make, database, damage):
    krites = make()
    krites.update("q", "a whole answer")
    run_sql(database, f"UPDATE records SET payload = {damage} WHERE kind = 'entry'")
    assert krites.lookup("q") is None
    assert krites.stats().faults["store"] >= 1
    krites.update("q", "again")
    assert krites.lookup("q").answer == "again"


def test_odd_arguments_do_not_fail_a_request(make):
    krites = make()
    krites.update("other", "a", scope=None, tenant={})
    assert krites.stats().faults == {"update": 1}


def test_a_damaged_curated_entry_is_not_served_and_is_mended_by_import(promoted, make, database):
    run_sql(database, "UPDATE records SET payload = substr(payload, 1, 60) WHERE kind = 'curated'")
    krites = make()
    assert (krites.lookup(HONEY.question), krites.lookup(LOOSE)) == (None, None)
    krites.curate([HONEY])
    assert krites.lookup(HONEY.question).answer == HONEY.answer


def test_a_store_from_a_newer_version_is_refused_untouched(krites, make, database):
    krites.close()
    run_sql(database, "PRAGMA user_version = 99")
    before = database.read_bytes()
    with pytest.raises(ConfigError, match=r"version 99.*upgrade"):
        make()
    assert database.read_bytes() == before


def test_a_damaged_or_foreign_file_is_refused_untouched(make, database):
    database.parent.mkdir()
    run_sql(database, "CREATE TABLE theirs (x)")
    for content, cause in (
        (database.read_bytes(), "another program"),
        (b"junk" * 999, "not a database"),
    ):
        database.write_bytes(content)
        with pytest.raises(ConfigError, match=cause):
            make()
        assert database.read_bytes() == content


def test_a_read_only_store_is_refused(krites, make, database):
    krites.close()
    database.chmod(0o444)
    user = os.getuid()
    # Permissions do not bind root, so root checks them as another user, from inside the folder.
    os.chdir(database.parent)
    os.setresuid(user or 65534, user, user)
    try:
        with pytest.raises(ConfigError, match="read-only"):
            make()
    finally:
        os.setresuid(user, user, user)


def test_another_embedder_is_refused_by_name_and_nothing_is_lost(krites, make):
    krites.close()
    with pytest.raises(ConfigError, match=r"'placed'.*'other'"):
        make(embedder=PlacedEmbedder(id="other"))
    assert origin(make().lookup(HONEY.question)) == "curated"


def test_vectors_of_another_width_never_enter_the_store(krites, make):
    wider = make(embedder=PlacedEmbedder(width=300))
    wider.update("q", "a")
    assert (wider.stats().dynamic_entries, wider.stats().faults) == (0, {"update": 1})
    with pytest.raises(ConfigError, match=r"300 wide.*256"):
        wider.curate([Curated("new", "a")])


def test_a_vector_with_no_direction_is_matched_exactly(make, embedder):
    embedder.embed = lambda texts: np.full((len(texts), 4), np.nan)
    krites = make()
    krites.update("a", "1")
    assert (krites.lookup("a").answer, krites.lookup("b")) == ("1", None)


@pytest.mark.parametrize(
    "field",
    [
        {"static_threshold": 1.1},
        {"dynamic_threshold": -0.1},
        {"grey_floor": float("nan")},
        {"static_threshold": "0.9"},
        {"shortlist": 0},
        {"capacity": 1.5},
        {"ttl_seconds": 0},
        {"max_error": 1},
        {"judge_calls_per_second": 0},
    ],
    ids=json.dumps,
)
def test_a_policy_out_of_range_is_refused_by_name(field):
    with pytest.raises(ConfigError, match=next(iter(field))):
        Policy(**field)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"judge": "claude"}, "judge"),
        ({"judge": SimpleNamespace(id=None, judge=print)}, "judge's id"),
        ({"embedder": "minilm"}, "embedder"),
        ({"policy": {"capacity": 1}}, "Policy"),
        ({"curated": [("q", "a")]}, "Curated"),
        ({"store": "mysql://user:CANARY@127.0.0.1"}, "mysql"),
        ({"timeout_seconds": 0}, "timeout_seconds"),
    ],
)
def test_bad_configuration_raises_at_construction(make, arguments, named):
    with pytest.raises(ConfigError, match=named) as raised:
        make(**arguments)
    assert "CANARY" not in str(raised.value)


@pytest.mark.parametrize("method", ["forget", "retire", "case"])
@pytest.mark.parametrize("name", ["caf\udce9", None], ids=["undecodable", "none"])
def test_a_name_that_is_not_text_is_refused(krites, method, name):
    with pytest.raises(ConfigError, match=r"not (text|valid Unicode)"):
        getattr(krites, method)(name)


def test_a_closed_cache_misses_and_refuses_other_work(krites):
    krites.close()
    assert krites.lookup(HONEY.question) is None
    with pytest.raises(KritesError, match="closed"):
        krites.curate([HONEY])


def test_a_tool_takes_the_apps_policy_and_needs_no_embedder(make, tmp_path):
    with pytest.raises(ConfigError, match="no Krites store"):
        Krites.attach(tmp_path / "store")
    app = make(curated=[HONEY], policy=Policy(capacity=7))
    with Krites.attach(tmp_path / "store") as tool:
        assert (tool.policy, list(tool.curated())) == (app.policy, [HONEY])
