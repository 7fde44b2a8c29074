"""The SQLite store's index follows the record without holding searches up."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from krites_core.stores.sqlite.database import Database
from tests.stores.records import entry, found, put, vector


def test_a_search_that_waits_for_the_database_holds_up_no_other(open_store, tmp_path, monkeypatch):
    store = open_store(str(tmp_path))
    put(store, entry("kept"))
    expected = found(store, vector("kept"))
    waiting, go_on, read = Event(), Event(), Database.read

    def first_read_waits(*arguments):
        if not waiting.is_set():
            waiting.set()
            go_on.wait()
        return read(*arguments)

    monkeypatch.setattr(Database, "read", first_read_waits)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(found, store, vector("kept"))
        waiting.wait()
        try:
            assert found(store, vector("kept")) == expected == {"kept": 1.0}
        finally:
            go_on.set()
        assert slow.result() == expected
