"""`krites serve` as its own process."""

import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from krites_core import Curated
from tests.redis_server import wait_until
from tests.web.sample import ADMIN, API, LOCK, RESET, bearer

pytestmark = pytest.mark.processes

ROOT = Path(__file__).parents[2]
SERVE = ["krites_core", "serve", "--embedder", "tests.support:PlacedEmbedder"]
TOKENS = {"KRITES_ADMIN_TOKEN": ADMIN, "KRITES_API_TOKEN": API}


@pytest.fixture
def start():
    started = []

    def start(*arguments, **variables):
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(ROOT)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.terminate()
        process.wait(60)
        process.stdout.close()


def printed(process, pattern):
    lines = []
    for line in process.stdout:
        if found := re.search(pattern, line):
            return found[0]
        lines.append(line)
    raise AssertionError("".join(lines))


def client(**options):
    """Each request has a connection of its own, so that any worker may get it."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(
        trust_env=False, timeout=60, limits=limits, follow_redirects=True, **options
    )


def test_with_no_token_it_prints_a_link_that_signs_in(start):
    process = start(*SERVE, "--port", 0)
    link = printed(process, r"http://127\.0\.0\.1:\d+/sign-in\S+")
    with client() as browser:
        assert "Start with your vetted answers" in browser.get(link).text
    process.terminate()
    assert link.partition("=")[2] not in process.stdout.read()
    assert process.wait() == 0


def test_workers_share_sessions_and_the_store_with_a_running_app(start, store, make):
    app = make(store, curated=[RESET, LOCK], judge=None)
    process = start(*SERVE, "--store", store, "--port", 0, "--workers", 2, **TOKENS)
    with client(base_url=printed(process, r"http://\S+")) as user:

        def answer(question):
            reply = user.post("/v1/lookup", json={"question": question}, headers=bearer(API))
            return reply.json()["hit"]["answer"]

        app.curate([Curated("Open?", "Always.")])
        with ThreadPoolExecutor(64) as pool:
            assert set(pool.map(answer, ["Open?"] * 128)) == {"Always."}
        assert "Overview" in user.post("/sign-in", data={"token": ADMIN}).text
    process.terminate()
    log = process.stdout.read()
    assert "POST /sign-in 303" in log
    assert ADMIN not in log
    assert API not in log


def workers_of(server):
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    return {int(at) for at in children if b"spawn_main" in Path(f"/proc/{at}/cmdline").read_bytes()}


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_a_worker_killed_during_a_health_check_is_replaced_without_its_timeout(start, store):
    server = start(*SERVE, "--store", store, "--port", 0, "--workers", 2, **TOKENS)
    printed(server, "Serving")
    wait_until(lambda: len(workers_of(server)) == 2, "the workers")
    stuck = min(workers_of(server))
    os.kill(stuck, signal.SIGSTOP)
    try:
        with pytest.raises(subprocess.TimeoutExpired):
            server.wait(2)
    finally:
        os.kill(stuck, signal.SIGKILL)
    wait_until(lambda: len(workers_of(server) - {stuck}) == 2, "a new worker", seconds=45)


def test_workers_free_the_port_when_their_parent_is_killed(start, store):
    server = start(*SERVE, "--store", store, "--port", 0, "--workers", 2, **TOKENS)
    port = httpx.URL(printed(server, r"http://\S+")).port
    server.kill()
    # The workers hold this pipe, so it ends when the last of them does.
    server.communicate(timeout=60)
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.parametrize("workers", [1, 2])
def test_it_starts_while_redis_is_down_and_serves_once_it_is_back(
    start, start_redis, make, workers
):
    redis = start_redis()
    make(redis.url, curated=[RESET], judge=None).close()
    redis.kill()
    server = start(*SERVE, "--store", redis.url, "--port", 0, "--workers", workers, **TOKENS)
    asking = {"question": RESET.question}
    with client(base_url=printed(server, r"http://\S+"), headers=bearer(ADMIN)) as user:
        assert user.post("/v1/lookup", json=asking).json() == {"hit": None}
        assert user.post("/v1/update", json=asking | {"answer": "No."}).status_code == 200
        assert [user.get(path).status_code for path in ("/healthz", "/", "/gaps")] == [503] * 3
        redis.start()
        wait_until(lambda: user.post("/v1/lookup", json=asking).json()["hit"], "the store")


def test_it_judges_when_given_a_judge(start, store, krites, embedder):
    question = embedder.place("Freeze it?", near=LOCK.question, cosine=0.7)
    assert krites.lookup(question) is None
    process = start(*SERVE, "--store", store, "--port", 0, "--judge", "tests.support:ScriptedJudge")
    printed(process, "Serving")
    wait_until(lambda: list(krites.verdicts()), "the verdict")
    found = krites.explain(question)
    assert (found.verdict.judge, found.verdict.match) == ("scripted", LOCK.id), found


def test_a_port_in_use_is_one_line(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process = start(*SERVE, "--port", taken.getsockname()[1])
        [line] = process.stdout
    assert "try another --host or --port" in line
    assert process.wait() == 1


def test_a_bad_price_stops_the_start(start):
    process = start(*SERVE, "--port", 0, "--price", "m=-1,2")
    assert printed(process, "the price of 'm'")
    assert process.wait() == 1


def test_the_demonstration_has_something_on_every_screen(start):
    process = start("examples.console", "--port", 0)
    link = printed(process, r"http://\S+/sign-in\S+")
    with client(base_url=link.partition("/sign-in")[0]) as user:
        assert "Does the judge pay?" in user.get(link).text
        assert "None of these" in user.get("/review").text
        assert "plan: premium" in user.get("/answers").text
        wait_until(lambda: "mortgage" in user.get("/gaps").text, "the gaps")
