import shutil
import time
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from krites_core.web.access import Hosts, Tokens
from krites_core.web.app import create_app
from krites_core.web.users import Users
from tests.support import Clock
from tests.web.running import running
from tests.web.sample import ADMIN, API, LOCK, PASSWORD, RESET, bearer, key

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def clock():
    """The server goes by the real time, and the cache's upkeep deletes sessions by this one."""
    return Clock(time.time())


@pytest.fixture
def store(request, tmp_path):
    kind = getattr(request, "param", "sqlite")
    return tmp_path / "store" if kind == "sqlite" else request.getfixturevalue(f"{kind}_url")


@pytest.fixture
def krites(make, store):
    return make(store, curated=[RESET, LOCK], judge=None)


@pytest.fixture
def serve():
    """Starts a real server for a cache, and gives its address."""
    servers = ExitStack()

    def serve(krites, sign_on=None):
        app = create_app(lambda: krites, Tokens(ADMIN, API), Hosts(), {}, sign_on)
        return servers.enter_context(running(app))

    with servers:
        yield serve


@pytest.fixture
def address(serve, krites):
    return serve(krites)


def _client(address, headers):
    with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def anyone(address):
    yield from _client(address, {})


@pytest.fixture
def app(address):
    yield from _client(address, bearer(API))


@pytest.fixture
def admin(address):
    yield from _client(address, bearer(ADMIN))


# By module, as Playwright's event loop would break any async test that ran while it is open.
@pytest.fixture(scope="module")
def browser():
    # The shell has no windows of its own to draw, and takes half the time.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("needs chromium-headless-shell or chromium on PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def visit(browser):
    """Opens a signed-in page. A script error, a dialog or a request elsewhere fails the test."""
    contexts, complaints = [], []

    def visit(address, link=f"/sign-in?token={ADMIN}", **options):
        contexts.append(browser.new_context(base_url=address, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line))
        page.on(
            "request",
            lambda sent: sent.url.startswith((address, "data:")) or complaints.append(sent),
        )
        page.goto(link)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture
def page(visit, address):
    return visit(address)


@pytest.fixture
def users(krites, clock):
    return Users(krites.records, clock)


@pytest.fixture
def member(visit, address, users):
    """Opens a page as a new user, who has followed their link and set a password."""

    def member(name, role, **options):
        page = visit(address, f"/welcome?token={users.add(name, role)}", **options)
        page.get_by_label("Choose a password").fill(PASSWORD)
        key(page, "Enter")
        return page

    return member
