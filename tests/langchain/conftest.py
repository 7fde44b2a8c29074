import logging

import pytest
from langchain_core.globals import set_llm_cache

from krites_core import Curated, Policy
from krites_langchain import KritesCache
from tests.langchain.support import CURATED, FAQ, Async, Sync, claude
from tests.loopback import Loopback


@pytest.fixture(autouse=True)
def _no_global_cache():
    yield
    set_llm_cache(None)


@pytest.fixture
def policy():
    """Tests that are not about the race would otherwise depend on who is quicker."""
    return Policy(first_ask="background", judge_calls_per_second=None)


@pytest.fixture
def krites(make, policy):
    return make(curated=[Curated(FAQ, CURATED, "lock")], policy=policy)


@pytest.fixture
def installed(krites):
    cache = KritesCache(krites)
    set_llm_cache(cache)
    return cache


@pytest.fixture
def api():
    with Loopback() as api:
        api.default = lambda _: f"Answer number {len(api.requests)}."
        yield api


@pytest.fixture
def model(api):
    return claude(api)


@pytest.fixture(params=[Sync, Async], ids=["sync", "async"])
def run(request):
    """Calls a Runnable through its sync methods, and again through its async ones."""
    with request.param() as driver:
        yield driver


@pytest.fixture
def warned(caplog):
    def warned():
        return [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]

    return warned
