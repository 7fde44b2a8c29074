import threading

import pytest

from krites_core import ConfigError
from krites_core.web.jobs import KEPT_SECONDS, Jobs
from tests.redis_server import wait_until
from tests.support import Clock


@pytest.fixture
def go():
    event = threading.Event()
    yield event
    event.set()


def test_another_worker_sees_the_progress_and_the_result(tmp_path, go):
    def work(folder, progress):
        progress(3, 10)
        go.wait()
        return ["found"]

    job, other = Jobs(tmp_path).start("gaps", work), Jobs(tmp_path)
    wait_until(lambda: other.get("gaps", job).done == 3, "the progress")
    assert other.get("import", job) is None
    go.set()
    wait_until(lambda: other.latest("gaps").state == "done", "the end")
    assert other.result(other.latest("gaps")) == ["found"]


def test_stopping_ends_a_job_at_its_next_step(tmp_path, go):
    def work(folder, progress):
        while not go.wait(0.01):
            progress(1, 2)

    jobs = Jobs(tmp_path)
    job = jobs.start("import", work)
    jobs.stop()
    assert "server stopped" in jobs.get("import", job).problem


def test_a_job_that_has_gone_quiet_has_failed(tmp_path, clock, go):
    job = Jobs(tmp_path, clock).start("gaps", lambda *_: go.wait())
    assert "server stopped" in Jobs(tmp_path, Clock(clock() + 61)).get("gaps", job).problem


@pytest.mark.parametrize(("error", "shown"), [(ConfigError, True), (RuntimeError, False)])
def test_only_krites_own_messages_are_shown(tmp_path, error, shown):
    def work(folder, progress):
        raise error("a secret")

    jobs = Jobs(tmp_path)
    job = jobs.start("gaps", work)
    wait_until(lambda: jobs.get("gaps", job).state == "failed", "the failure")
    assert ("a secret" in jobs.get("gaps", job).problem) == shown


def test_jobs_are_bounded_in_number_and_age(tmp_path, clock, go):
    jobs = Jobs(tmp_path, clock)
    for _ in range(15):
        clock.advance(1)
        jobs.start("gaps", lambda *_: None)
    assert len(jobs.tidy()) == 10
    clock.advance(KEPT_SECONDS + 1)
    assert jobs.latest("gaps") is None
    assert not list(tmp_path.glob("gaps-*"))
    for _ in range(4):
        jobs.start("gaps", lambda *_: go.wait())
    with pytest.raises(ConfigError, match="busy"):
        jobs.start("gaps", lambda *_: None)
