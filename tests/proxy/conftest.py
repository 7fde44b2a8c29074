import itertools
from contextlib import ExitStack

import httpx
import pytest

from krites_core.web.access import Hosts, Tokens
from krites_core.web.app import create_app
from krites_core.web.proxy.upstream import Upstream
from tests.providers.standins import StandIn
from tests.proxy.clients import CLIENTS, KEY
from tests.web.running import running
from tests.web.sample import ADMIN, API, LOCK, bearer


@pytest.fixture
def krites(make):
    return make(":memory:", curated=[LOCK], judge=None)


@pytest.fixture
def api():
    numbers = itertools.count(1)
    with StandIn(default=lambda _: f"Answer number {next(numbers)}.") as api:
        yield api


@pytest.fixture
def serve(api):
    """Starts a real server in front of an upstream, and gives its address."""
    servers = ExitStack()

    def serve(krites, url=api.url, curated_for=None):
        attach = krites if callable(krites) else lambda: krites
        upstream = Upstream(url, KEY, curated_for)
        app = create_app(attach, Tokens(ADMIN, API), Hosts(), {}, upstream=upstream)
        return servers.enter_context(running(app))

    with servers:
        yield serve


@pytest.fixture
def address(serve, krites):
    return serve(krites)


@pytest.fixture(params=CLIENTS)
def connect(request):
    return CLIENTS[request.param]


@pytest.fixture
def client(connect, address):
    return connect(address)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def http(address):
    with httpx.Client(base_url=address, headers=bearer(API), trust_env=False, timeout=60) as client:
        yield client
