import pytest

from krites_core.storage.backends import backend_at

SERVERS = ["postgres", "pooled", "redis", "valkey", "cluster"]


@pytest.fixture
def connect(faults):
    """Opens backends, and closes them after the test."""
    made = []

    def connect(location, *, timeout_seconds=30, opened=True, **options):
        options |= {"timeout_seconds": timeout_seconds, "on_fault": faults.append}
        made.append(backend := backend_at(location, **options))
        if opened:
            backend.open()
        return backend

    yield connect
    for backend in made:
        backend.close()


@pytest.fixture
def place(request, tmp_path):
    """Gives the location of an empty store of one kind."""

    def place(kind):
        if kind in SERVERS:
            return request.getfixturevalue(f"{kind}_url")
        return ":memory:" if kind == "memory" else str(tmp_path / kind)

    return place


@pytest.fixture(params=["sqlite", "memory", *SERVERS])
def backend(request, connect, place):
    return connect(place(request.param))


@pytest.fixture(params=["sqlite", "postgres", "pooled", "redis"])
def shared(request, place):
    """The location of an empty store of each kind that processes can share."""
    return place(request.param)
