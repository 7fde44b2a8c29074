"""Marks the tests that `make test` leaves to `make test-slow`, by what they need."""

import gc

import pytest

_SERVER_FIXTURES = {"redis_installed", "postgres_installed", "valkey_server", "server"}
# A fixture that takes one of these as its parameter starts that server.
_SERVER_KINDS = ("postgres", "pooled", "redis", "valkey", "cluster", "server")
_CONTRACT = "tests/backends/test_contract.py"


def pytest_itemcollected(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    on_a_server = _SERVER_FIXTURES.intersection(item.fixturenames) or any(
        isinstance(each, str) and each in _SERVER_KINDS for each in parameters
    )
    if on_a_server and not item.nodeid.startswith(_CONTRACT):
        item.add_marker("servers")
    if "browser" in item.fixturenames:
        item.add_marker("browser")
    if "spawn" in item.fixturenames:
        item.add_marker("processes")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing the frameworks makes a million objects, which the collector need not revisit."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
