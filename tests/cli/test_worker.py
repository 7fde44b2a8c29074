import json
import signal
import time
from pathlib import Path

import pytest
from filelock import FileLock

from krites_core import Policy
from tests.cli.sample import FAQ, on_every_store
from tests.judges.steps import as_if_tried
from tests.loopback import Hang, Loopback, error
from tests.redis_server import wait_until

FORGOT = "I forgot my password"
APPROVAL = json.dumps({"reason": "same need", "match": 1})


@pytest.fixture
def api(monkeypatch, app):
    as_if_tried(app)
    with Loopback(default=APPROVAL) as api:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "CANARY-4417")
        yield api


@pytest.mark.parametrize(
    ("name", "cause"),
    [("auto", "no judge"), ("gpt", "module:attribute"), ("myapp:embedder", "not a judge")],
)
def test_it_refuses_to_start_without_a_judge(run, app, myapp, name, cause):
    result = run("worker", "--judge", name)
    assert result.code == 1
    assert cause in result.err


@on_every_store
def test_once_promotes_for_an_app_that_has_no_judge(run, app, near_miss, api):
    near_miss(FORGOT)
    assert run("worker", "--once", "--json").json == {"approved": 1, "rejected": 0, "faults": 0}
    assert app.lookup(FORGOT).origin == "promoted"
    assert run("stats", "--json").json["money"]["spent_on_judge"] > 0


def test_refused_credentials_end_it_and_keep_the_case(run, app, near_miss, api, caplog):
    near_miss(FORGOT)
    api.script(error(401, "bad key CANARY-4417"))
    result = run("worker", "--judge", "claude")
    assert result.code == 1
    assert "cannot be used" in result.err
    assert "credentials were refused" in caplog.text
    assert "CANARY" not in result.err + caplog.text
    assert app.stats().queue_depth == 1


def test_a_worker_that_has_judged_outlasts_a_pause(spawn, app, near_miss, api):
    near_miss("One?")
    api.script(APPROVAL, error(402))
    process = spawn("worker")
    wait_until(lambda: app.stats().verdicts == 1, "the first verdict")
    near_miss("Two?")
    wait_until(lambda: app.stats().verdicts == 2, "the second verdict")
    process.terminate()
    assert process.wait(60) == 0
    assert "billing problem" in process.stderr.read()


def test_once_fails_when_the_judge_does(run, app, near_miss, api):
    near_miss(FORGOT)
    api.default = error(529)
    result = run("worker", "--once")
    assert result.code == 1
    assert "cases are left" in result.err


def test_it_keeps_to_the_apps_daily_limit(run, make, near_miss, myapp, judge):
    make(".krites", curated=FAQ, judge=None, clock=time.time, policy=Policy(judge_calls_per_day=1))
    near_miss("One?")
    near_miss("Two?")
    result = run("worker", "--once", "--judge", "myapp:judge")
    assert (result.code, len(judge.cases)) == (1, 1)


def test_sigterm_lets_the_call_under_way_finish(spawn, app, near_miss, api):
    near_miss(FORGOT)
    api.script(call := Hang(APPROVAL))
    process = spawn("worker", "--grace-seconds", "60")
    assert call.reached.wait(60)
    process.terminate()
    assert "Judging" in process.stderr.readline()
    assert "Stopping" in process.stderr.readline()
    call.release()
    assert process.wait(60) == 0
    assert app.lookup(FORGOT).origin == "promoted"


def test_a_call_that_outlasts_the_grace_goes_back_on_the_queue(spawn, run, app, near_miss, api):
    near_miss(FORGOT)
    api.script(call := Hang(APPROVAL))
    process = spawn("worker", "--once", "--grace-seconds", "0")
    assert call.reached.wait(60)
    process.terminate()
    assert process.wait(60) == 0
    assert run("worker", "--once", "--json").json["approved"] == 1


@on_every_store
def test_workers_share_the_queue_and_judge_each_case_once(spawn, app, near_miss):
    Path("shop.py").write_text(
        "from filelock import FileLock\n"
        "from krites_core import Verdict\n"
        "class Judge:\n"
        "    id = 'shop'\n"
        "    def judge(self, case):\n"
        "        with FileLock('gate'): return Verdict(case.candidates[0].id)\n"
    )
    workers = [spawn("worker", "--json", "--judge", "shop:Judge") for _ in range(2)]
    for process in workers:
        assert "Judging" in process.stderr.readline()
    with FileLock("gate"):  # Early verdicts would let the learner answer the later questions.
        for number in range(8):
            near_miss(f"Question {number}?")
    wait_until(lambda: app.stats().verdicts == 8, "the verdicts")
    workers[0].send_signal(signal.SIGTERM)
    workers[1].send_signal(signal.SIGINT)
    assert [process.wait(60) for process in workers] == [0, 0]
    assert sum(json.load(process.stdout)["approved"] for process in workers) == 8
    assert app.stats().judge_calls == {"approved": 8}
