import pytest

from krites_core.search.indexes.chroma import ChromaIndex
from krites_core.stores import store_at
from tests.stores.records import WIDTH


@pytest.fixture
def faults():
    """What stores reported. A test that expects a fault takes it out."""
    reported = []
    yield reported
    assert not reported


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
    if kind in ("redis", "cluster"):
        return request.getfixturevalue(f"{kind}_url")
    return ":memory:" if kind == "memory" else str(request.getfixturevalue("tmp_path") / kind)


@pytest.fixture(params=["sqlite", "memory", "chroma", "redis", "cluster"])
def store(request, open_store, tmp_path):
    """An empty store of every kind."""
    index = ChromaIndex(tmp_path / "index") if request.param == "chroma" else None
    return open_store(_location(request.param, request), index=index)


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def shared(request):
    """The location of an empty store of every kind that processes can share."""
    return _location(request.param, request)
