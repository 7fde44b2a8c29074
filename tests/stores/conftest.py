import pytest

from krites_core.storage.store import store_at
from tests.stores.records import WIDTH


@pytest.fixture
def open_store(faults):
    opened = []

    def open_store(location, *, index=None, timeout_seconds=30, width=WIDTH):
        store = store_at(
            location, index=index, timeout_seconds=timeout_seconds, on_fault=faults.append
        )
        opened.append(store)
        store.open()
        if width:
            store.put_setting("width", str(width), overwrite=False)
        return store

    yield open_store
    for store in opened:
        store.close()


def _location(kind, request):
    if kind in ("redis", "postgres"):
        return request.getfixturevalue(f"{kind}_url")
    return str(request.getfixturevalue("tmp_path") / kind)


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def shared(request):
    """The location of an empty store on every backend."""
    return _location(request.param, request)


@pytest.fixture
def store(open_store, shared):
    return open_store(shared)
