"""No thread keeps a SQLite connection for longer than others can wait, even in a busy app."""

import functools
import sqlite3
from collections import Counter

import pytest

from tests.stores.records import NOW, case, enqueue, entry, probe, put, served


@pytest.fixture
def work(monkeypatch):
    """Counts SQLite's steps, and the calls for which Python lets go of the interpreter."""
    done = Counter()

    class Counting(sqlite3.Connection):
        def execute(self, *arguments):
            self.set_progress_handler(lambda: done.update(["steps"]), 1)
            done["calls"] += 1
            return super().execute(*arguments)

        def executemany(self, statement, rows):
            for row in rows:
                self.execute(statement, row)

    monkeypatch.setattr(sqlite3, "connect", functools.partial(sqlite3.connect, factory=Counting))
    return done


@pytest.fixture
def store(work, open_store, tmp_path):
    return open_store(str(tmp_path), timeout_seconds=1)


def fill(store, names):
    put(store, *map(entry, names))
    enqueue(store, *map(case, names))


def repeat(store, names):
    for name in names:
        store.touch(name)
        store.bump(name)
    store.maintain(NOW)


def test_a_read_under_way_holds_up_no_other(store):
    put(store, entry("kept"))
    with store._database._reader.lock:
        assert probe(store, generated="kept").generated.answer == "kept!"
        put(store, entry("kept", answer="newer"))
        assert {probe(store, generated="kept").generated.answer for _ in range(20)} == {"newer"}


def test_queueing_a_new_case_is_one_statement(store, work):
    work.clear()
    assert enqueue(store, case("new")) == ["queued"]
    assert work["calls"] == 1


@pytest.mark.parametrize(
    "save",
    [
        repeat,
        lambda store, names: store.add_counts({(0, name): 1 for name in names}),
        lambda store, names: store.add_served([*map(served, names)], 1_000, erasures=0),
    ],
    ids=["repeats", "counts", "history"],
)
def test_saving_traffic_takes_few_statements(store, work, save):
    names = [f"q{number}" for number in range(255)]
    fill(store, names)
    work.clear()
    save(store, names)
    assert 0 < work["calls"] < 20


def test_saving_a_repeat_does_not_pass_over_the_tables(store, work):
    steps = []
    for size in (2, 300):
        fill(store, [f"q{size}-{number}" for number in range(size)])
        store.maintain(NOW)
        work.clear()
        repeat(store, ["q2-0"])
        steps.append(work["steps"])
    assert 0 < steps[1] < steps[0] + 100
