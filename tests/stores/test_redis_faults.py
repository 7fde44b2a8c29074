import threading

import pytest

from krites_core import Curated
from krites_core.errors import StoreError, UnavailableError
from krites_core.stores.redis.link import Link
from tests.redis_server import cluster, wait_until
from tests.stores.records import (
    NOW,
    case,
    claim,
    curate,
    enqueue,
    entry,
    faq,
    found,
    keys,
    probe,
    put,
    settle,
    vector,
    verdict,
)


class KilledError(BaseException):
    pass


def recovered(store):
    try:
        store.maintain(NOW)
    except UnavailableError:
        return False
    return True


def test_after_a_timeout_requests_fail_without_asking_until_upkeep_gets_through(
    open_store, start_redis
):
    server = start_redis()
    store = open_store(server.url, timeout_seconds=2)
    put(store, entry("k"))
    with server.hung(), pytest.raises(UnavailableError):
        probe(store, generated="k")
    with pytest.raises(UnavailableError):
        probe(store, generated="k")
    store.maintain(NOW)
    assert probe(store, generated="k").generated


def test_everything_survives_a_killed_server(open_store, start_redis):
    server = start_redis("--appendfsync", "always")
    store = open_store(server.url)
    curate(store, faq("a"))
    enqueue(store, case("waiting"))
    settle(store, verdict("k", "a"), entry("k", curated_id="a"))
    server.kill()
    assert not recovered(store)
    server.start()
    wait_until(lambda: recovered(store), "recovery")
    assert store.nearest_curated(vector("a"), 1)[0].entry == faq("a")
    assert (claim(store).case, store.verdict("k")) == (case("waiting"), verdict("k", "a"))
    assert list(found(store, vector("k"))) == ["k"]


def test_a_full_server_refuses_writes_whole_and_still_reads_and_erases(open_store, start_redis):
    server = start_redis()
    store = open_store(server.url)
    put(store, entry("k"))
    enqueue(store, case("c"))
    server.admin.config_set("maxmemory", 1)
    before = set(server.admin.keys())
    for write in (
        lambda: put(store, entry("j")),
        lambda: curate(store, faq("a")),
        lambda: claim(store),
    ):
        with pytest.raises(StoreError, match="out of memory"):
            write()
    assert set(server.admin.keys()) - before <= {"{krites}:budget"}
    assert list(found(open_store(server.url), vector("k"))) == ["k"]
    store.maintain(NOW)
    store.clear()
    server.admin.config_set("maxmemory", 0)
    put(store, entry("j"))
    assert keys(store.all_entries(NOW)) == ["j"]


def test_counters_still_rise_when_another_process_has_remade_a_lost_store(
    open_store, start_redis, faults
):
    server = start_redis()
    store = open_store(server.url)
    curate(store, faq("a"))
    settle(store, verdict("old"))
    generation, erasures = store.generation(), store.erasures()
    server.admin.flushall()
    settle(open_store(server.url), verdict("new"))
    with pytest.raises(UnavailableError):
        put(store, entry("k"))
    store.maintain(NOW)
    assert "persistence" in str(faults.pop())
    assert store.setting("width") is None
    store.open()
    assert store.generation() > generation
    assert store.erasures() > erasures
    assert [one for _, one in store.verdicts_after(0, 9)] == [verdict("new")]


def test_an_app_that_starts_before_redis_or_outlives_its_data_recovers(make, start_redis):
    server = start_redis()
    server.kill()
    krites = make(server.url, curated=[Curated("Open?", "Yes.")])
    for _ in range(2):
        assert krites.lookup("Open?") is None
        server.start()
        wait_until(lambda: krites.lookup("Open?"), "the curated answer")
        server.kill(lose_data=True)


@pytest.mark.parametrize(
    ("script", "calls"), [("stage", 1), ("commit", 0), ("fold", 0), ("fold", 1)]
)
def test_an_import_cut_short_is_whole_or_absent(
    open_store, redis_server, redis_url, monkeypatch, script, calls
):
    writer, reader = open_store(redis_url), open_store(redis_url)
    old = [faq("edited", phrasings=["was"]), faq("retired"), faq("kept")]
    new = [*(faq(f"q{n}") for n in range(700)), faq("edited", "No.")]
    curate(writer, *old)
    run, allowed = Link.run, iter(range(calls))

    def run_until_killed(link, name, *arguments, **options):
        if name == script and next(allowed, None) is None:
            raise KilledError
        return run(link, name, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Link, "run", run_until_killed)
        with pytest.raises(KilledError):
            curate(writer, *new, retire=["retired"])

    expected = {one.id: one for one in ([*new, faq("kept")] if script == "fold" else old)}
    for _ in ("before upkeep", "after it"):
        assert reader.curated([one.id for one in old + new]) == expected
        assert reader.sizes(NOW).curated == len(expected)
        for name in ("q0", "q699", "edited", "retired", "kept"):
            assert probe(reader, name).curated == expected.get(name)
        assert bool(probe(reader, "was").curated) == (script != "fold")
        assert all(
            n.entry == expected[n.entry.id] for n in reader.nearest_curated(vector("was"), 3)
        )
        wait_until(
            lambda: reader.maintain(NOW) or not redis_server.admin.keys("*:pending*"), "upkeep"
        )
    for name in list(expected)[-9:]:
        assert reader.nearest_curated(vector(name), 1)[0].entry.id == name
    curate(reader, faq("later"))
    assert len(list(reader.all_curated())) == len(expected) + 1


def test_a_process_that_lags_behind_a_large_import_matches_all_of_it_exactly(open_store, redis_url):
    writer, reader = open_store(redis_url), open_store(redis_url)
    curate(writer, faq("edited", phrasings=["was"]))
    assert probe(reader, "was").curated
    new = [faq(f"q{n}", audience={"plan": "pro"}) for n in range(2500)]
    curate(writer, *new, faq("edited", "No."))
    for _ in ("before upkeep", "after it"):
        assert probe(reader, "was").curated is probe(reader, "q0").curated is None
        assert probe(reader, "edited").curated.answer == "No."
        assert probe(reader, "q2499", audience={"plan": "pro"}).curated == new[-1]
        reader.maintain(NOW)
    assert reader.nearest_curated(vector("q2499"), 1)[0].entry == new[-1]


def test_deleted_vector_sets_are_rebuilt_from_the_records(open_store, start_redis, faults):
    server = start_redis()
    store = open_store(server.url)
    curate(store, faq("a"))
    put(store, *(entry(f"k{n}") for n in range(200)))
    server.admin.delete(*server.admin.scan_iter(_type="vectorset"))
    assert found(store, vector("k0")) == {}
    store.maintain(NOW)
    assert "lost vectors" in str(faults.pop())
    assert all(found(store, vector(f"k{n}")) for n in range(200))
    assert store.nearest_curated(vector("a"), 1)


def test_a_lookup_takes_one_round_trip_if_exact_and_three_if_not(make, redis_url, monkeypatch):
    krites = make(redis_url, curated=[Curated("Open?", "Yes.")], judge=None)
    krites.update("Where?", "Here.")
    run, scripts, me = Link.run, [], threading.current_thread()

    def record(link, name, *arguments, **options):
        scripts.extend([name] * (threading.current_thread() is me))
        return run(link, name, *arguments, **options)

    monkeypatch.setattr(Link, "run", record)
    for question, trips in (("Open?", 1), ("Why?", 3)):
        krites.lookup(question)
        scripts.clear()
        krites.lookup(question)
        assert len(scripts) == trips


def test_a_cluster_failover_needs_no_restart(open_store, redis_installed, tmp_path):
    with cluster(tmp_path, spares=1) as (*nodes, spare):
        put(open_store(nodes[0].url), entry("k"))
        [owner] = [node for node in nodes if node.admin.dbsize()]
        store = open_store(owner.url)
        leader = owner.admin.execute_command("CLUSTER", "MYID")
        owner.admin.config_set("repl-diskless-sync-delay", 0)
        spare.admin.execute_command("CLUSTER", "REPLICATE", leader)
        wait_until(lambda: spare.admin.info().get("master_link_status") == "up", "the replica")
        owner.kill()
        assert not recovered(store)
        spare.admin.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
        wait_until(lambda: recovered(store), "recovery")
        put(store, entry("j"))
        assert keys(store.all_entries(NOW)) == ["k", "j"]
